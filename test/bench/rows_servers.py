"""A server in the container, and its client outside."""

from functools import partial

from bench.row import Cost, Timed
from harness import load
from harness.oci import Runtime

TARGET = 1.43  # 0.7 of runc's rate
SERVERS = {
    "redis-net": "a Redis request from outside",
    "nginx": "a small static page for a client outside",
    "bulk-tcp": "a GiB of iperf3, each way",
}


def time_server(row: str, runtime: Runtime) -> Cost:
    return Cost(*load.measure(load.LOADS[row], runtime))


ROWS = [Timed(row, work, TARGET, partial(time_server, row)) for row, work in SERVERS.items()]
