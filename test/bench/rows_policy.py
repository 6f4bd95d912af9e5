"""What a policy and its audit log cost."""

from functools import partial

from bench.row import Cost, Timed
from bench.rows_programs import time_program
from harness import host
from harness.audit import read_log
from harness.oci import Runtime
from harness.policy import write_policy

FILES = {
    "read": ["/usr", "/etc", "/opt", "/proc", "/sys", "/tmp"],
    "write": ["/opt/work", "/tmp"],
    "exec": ["/usr", "/opt"],
    "deny": ["/etc/shadow", "/opt/work/.env"],
    "deny_write": ["/opt/work/.git/hooks"],
}


def time_governed(runtime: Runtime) -> Cost:
    with host.scratch() as folder:
        audit = {"file": f"{folder}/audit.jsonl", "capture_code": True}
        path = write_policy(folder / "p.json", files=FILES, syscalls={"deny": ["ptrace"]}, audit=audit)
        cost = time_program("compile", runtime.with_flags("--policy", str(path)))
        assert any(line["path"].endswith("/cc1") for line in read_log(folder / "audit.jsonl", "exec"))
        return cost


ROWS = [
    Timed(
        "policy",
        "the compile row with rules on files and calls, an audit log and captured code, once hashes are cached",
        1.1,
        time_governed,
        beside=("no policy", partial(time_program, "compile")),
    )
]
