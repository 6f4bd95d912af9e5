"""Policies for tests."""

import json
from pathlib import Path

from harness import host
from harness.audit import read_log

EXAMPLES = host.PROJECT / "examples/policies"


def write_policy(path: Path, **sections: object) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"version": 1, **sections}, indent=1))
    return path


# For any engine: the rules, a script for any shell, and what it prints and leaves in the log.
GUARDED = {
    "files": {"write": ["/tmp"], "exec": ["/usr", "/bin"], "deny": ["/etc/passwd"]},
    "syscalls": {"deny": ["mkdir", "mkdirat"]},
}
PROBE = """for step in 'cp /bin/sh /tmp/sh' '/tmp/sh -c :' 'cat /etc/passwd' 'true >/new' 'mkdir /tmp/d'
    do (eval "$step") >/dev/null 2>&1 && printf y || printf n; done"""
PROBED = "ynnnn"
PROBE_DENIALS = {"files.exec", "files.deny", "files.write", "syscalls.deny"}


def denying_keys(log: Path) -> set[str]:
    return {line["rule"].split()[0] for line in read_log(log) if "rule" in line}
