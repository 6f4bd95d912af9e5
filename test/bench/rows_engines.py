"""What a pod takes beside its programs: the shim, and the overhead that the RuntimeClass reserves."""

import re
import time
from pathlib import Path

from bench.row import Figure, Row
from harness import cgroup, pod
from harness.containerd import RUNTIME_TYPE, own_containerd, task
from harness.oci import Runtime

SETTLING_SECONDS = 1


def shim_mib(runtime: Runtime) -> float:
    """It is the only shim, so it shares no page. Any other runtime would have runc's shim."""
    ours = Path(runtime.argv[0]).name == "redoubt"
    flags = ["--runtime", RUNTIME_TYPE if ours else "io.containerd.runc.v2"]
    with own_containerd() as box, task(box, flags, "sleep", "3600") as name:
        box.ctr("task", "exec", "--exec-id", "once", name, "echo", "hello").ok()
        box.ctr("task", "metrics", name).ok()
        time.sleep(SETTLING_SECONDS)
        (shim,) = (p for p in box.processes() if "containerd-shim" in p.command.partition(" ")[0])
        rollup = Path(f"/proc/{shim.pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Pss: +(\d+)", rollup, re.M)[0]) / 1024


def pod_mib(runtime: Runtime) -> float:
    usage = "memory.current" if cgroup.UNIFIED else "memory.usage_in_bytes"
    with pod.started(runtime) as made:
        containers = [made.sandbox, made.add(), made.add()]
        time.sleep(SETTLING_SECONDS)
        return sum(int((cgroup.folder("memory", c.id) / usage).read_text()) for c in containers) / 2**20


ROWS: list[Row] = [
    Figure("shim", "PSS of an idle shim that has served a few calls", 1, "MiB", shim_mib, once=True),
    Figure("pod", "charged to the cgroups of an idle pod of two containers", 4, "MiB", pod_mib),
]
