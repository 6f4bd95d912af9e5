"""The memory that an idle shim and an idle pod take, in MiB: under runc, then under Redoubt."""

import json
import re
import time
from pathlib import Path

from harness.cluster import OURS, container, pod_spec, resource, shared_cluster
from harness.containerd import RUNTIME_TYPE, memory_in, own_containerd, task

MIB = 1 << 20
SETTLING_SECONDS = 1


def shim_pss(runtime_type: str) -> float:
    """It is the only shim, so it shares no page. It has served an exec, and been asked for statistics."""
    with own_containerd() as box, task(box, ["--runtime", runtime_type], "sleep", "3600") as name:
        box.ctr("task", "exec", "--exec-id", "once", name, "echo", "hello").ok()
        box.ctr("task", "metrics", name).ok()
        time.sleep(SETTLING_SECONDS)
        (shim,) = (p for p in box.processes() if "containerd-shim" in p.command.partition(" ")[0])
        rollup = Path(f"/proc/{shim.pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Pss: +(\d+)", rollup, re.M)[0]) / 1024


def idle_shim() -> list[float]:
    return [shim_pss("io.containerd.runc.v2"), shim_pss(RUNTIME_TYPE)]


def pod_usage(runtime_class: str) -> float:
    """What the cgroups of a pod of two idle containers are charged with, kernel memory included."""
    cluster = shared_cluster()
    ctr = ["--namespace", "k8s.io"]
    with cluster.pod(pod_spec([container("one"), container("two")], runtime_class)) as pod:
        label = f'labels."io.kubernetes.pod.name"=={pod.ready().name}'
        time.sleep(SETTLING_SECONDS)
        tasks = cluster.box.ctr(*ctr, "container", "list", "--quiet", label).ok().split()
        texts = [cluster.box.ctr(*ctr, "task", "metrics", "--format", "json", t).ok() for t in tasks]
    return sum(memory_in(json.loads(text))[0] for text in texts) / MIB


def idle_pod() -> list[float]:
    """The lesser of two, since the first pod is charged for the files that it reads."""
    shared_cluster().apply(resource("RuntimeClass", "runc", "node.k8s.io/v1", handler="runc"))
    return [min(pod_usage(name) for _ in range(2)) for name in ("runc", OURS)]
