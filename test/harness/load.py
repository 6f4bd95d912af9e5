"""Benchmarks of a server in a container, whose clients run under runc across a veth pair."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from harness import cgroup, host, oci
from harness.network import INSIDE, network, nginx
from harness.oci import RUNC, Runtime

REQUESTS = 50000
GIB = 1 << 30


@dataclass(frozen=True)
class Load:
    server: list[str]
    port: int
    client: str
    # From the client's output: how many operations there were, and the seconds that they took.
    read: Callable[[str], tuple[float, float]]


def read_redis(output: str) -> tuple[float, float]:
    rates = [float(rate) for rate in re.findall(r"([\d.]+) requests per second", output)]
    return REQUESTS * len(rates), sum(REQUESTS / rate for rate in rates)


def read_wrk(output: str) -> tuple[float, float]:
    found = re.search(r"(\d+) requests in ([\d.]+)s", output)
    assert found and "Socket errors" not in output and "Non-2xx" not in output, output
    return float(found[1]), float(found[2])


def read_iperf(output: str) -> tuple[float, float]:
    """An operation is a GiB."""
    sums = [json.loads(part)["end"]["sum_received"] for part in output.split("\0")]
    return sum(each["bytes"] for each in sums) / GIB, sum(each["seconds"] for each in sums)


LOADS = {
    "redis-net": Load(
        ["redis-server", "--protected-mode", "no", "--save", ""],
        6379,
        f"redis-benchmark -h {INSIDE} -q -n {REQUESTS} -t set,get",
        read_redis,
    ),
    "nginx": Load(
        nginx("listen 80; root /var/www/html;", workers=1),
        80,
        f"wrk -t 1 -c 50 -d 2 http://{INSIDE}/index.nginx-debian.html",
        read_wrk,
    ),
    "bulk-tcp": Load(
        ["iperf3", "--server"],
        5201,
        rf"iperf3 -Jc {INSIDE} -t 1; printf '\0'; sleep 0.2; iperf3 -Jc {INSIDE} -t 1 --reverse",
        read_iperf,
    ),
}


def measure(load: Load, runtime: Runtime) -> tuple[float, float]:
    """The seconds of one operation: on the clock, and of the server's cgroup."""
    root = host.debian_root("network")
    with network() as (inside, outside):
        with runtime.started(inside.join(oci.make_config(load.server, root=root))) as server:
            inside.wait_for_listener(load.port)
            before = cgroup.cpu_seconds(f"/{server.id}")
            client = outside.join(oci.make_config(oci.shell(load.client), root=root))
            operations, seconds = load.read(RUNC.run(client).ok())
            cpu = cgroup.cpu_seconds(f"/{server.id}") - before
    return seconds / operations, cpu / operations
