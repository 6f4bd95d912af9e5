"""What the rules on destinations add to a connection that carries no secret."""

from functools import partial

from bench.measure import GROUP
from bench.row import Figure
from harness.internet import Internet, internet
from harness.network import OUTSIDE
from harness.oci import RUNC, Runtime

# Each prints the median of its milliseconds.
GUEST = """
import socket, ssl, statistics, sys, time
name, secure = "api.example.com", sys.argv[1] == "443"
address = socket.gethostbyname(name), int(sys.argv[1])
context = ssl._create_unverified_context()
def once():
    start = time.perf_counter()
    with socket.create_connection(address) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with context.wrap_socket(plain, server_hostname=name) if secure else plain as connection:
            connection.sendall(f"GET / HTTP/1.1\\r\\nHost: {name}\\r\\n\\r\\n".encode())
            assert b" 200 " in connection.recv(4096)
    return (time.perf_counter() - start) * 1e3
print(statistics.median(once() for _ in range(300)))
"""


def milliseconds(net: Internet, runtime: Runtime, port: int) -> float:
    config = net.config(["python3", "-c", GUEST, str(port)])
    config["linux"]["cgroupsPath"] = f"{GROUP}/container"
    return float(runtime.run(config).ok())


def added(port: int, redoubt: Runtime) -> float:
    """Best against best: the least of several differences would reward a slow turn of runc's."""
    with internet({"api.example.com": [OUTSIDE]}) as net:
        audit = {"file": str(net.folder / "audit.jsonl")}
        policy = net.policy(egress={"allow": ["api.example.com"]}, audit=audit)
        runtimes = redoubt.with_flags("--policy", policy), RUNC
        turns = [[milliseconds(net, runtime, port) for runtime in runtimes] for _ in range(3)]
        return min(ours for ours, _ in turns) - min(theirs for _, theirs in turns)


ROWS = [
    Figure(
        f"egress-{protocol}",
        f"added to runc's time for a new {protocol.upper()} connection and one request, "
        "under a name rule with an audit log",
        1,
        "ms",
        partial(added, port),
        ours_alone=True,
        once=True,
    )
    for protocol, port in (("http", 80), ("https", 443))
]
