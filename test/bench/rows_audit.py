"""What a policy and an audit log cost a program that starts many others."""

from bench.measure import time_guest, workload
from bench.row import Cost, Timed
from harness import host
from harness.audit import read_log, write_policy
from harness.oci import Runtime

FILES = {
    "read": ["/"],
    "write": ["/tmp", "/opt/work", "/dev"],
    "exec": ["/usr", "/opt", "/tmp"],
    "deny": ["/etc/shadow"],
}


def plain(redoubt: Runtime) -> Cost:
    return time_guest(redoubt, workload("compile"))


def governed(redoubt: Runtime) -> Cost:
    with host.scratch() as folder:
        policy = write_policy(
            folder,
            files=FILES,
            syscalls={"deny": ["ptrace", "mount"]},
            limits={"ttl": "1h"},
            audit={"file": str(folder / "log"), "capture_code": True},
        )
        cost = plain(redoubt.with_flags("--policy", str(policy)))
        assert any(line["path"].endswith("/cc1") for line in read_log(folder / "log", "exec"))
        return cost


ROWS = [
    Timed(
        "compile-audited",
        "the compile row under a policy, with an audit log and captured code",
        1.1,
        governed,
        beside=("no policy", plain),
    )
]
