"""Pods that start from the snapshot of another."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import host
from harness.checks import check_equal
from harness.cluster import PATIENCE, Pod, container, pod_spec, resource, shared_cluster
from harness.containerd import unique
from harness.host import Completed

RESTORE = "dev.redoubt.restore"
PODS = 20
# Only its memory has the note. A copy tells it, and where it finds itself.
WARM = """note=$(cat /proc/sys/kernel/random/uuid); echo $note
    until [ "$(cat /proc/sys/kernel/random/generation)" != 0 ]; do sleep 1; done
    echo $note $(hostname) $(hostname -i) $(cat /sys/fs/cgroup/memory.max)"""


def checkpoint(pod: Pod, member: str, image: Path) -> Completed:
    """As docs/pools.md says."""
    name = pod.member(member)["containerID"].removeprefix("containerd://")
    command = ["redoubt", "--root", "/run/containerd/redoubt/k8s.io", "checkpoint"]
    return pod.box.inside(*command, "--leave-running", "--image-path", image, name)


@contextmanager
def shelf() -> Iterator[tuple[str, Path]]:
    """A RuntimeClass, and its folder of snapshots."""
    with host.scratch() as folder, shared_cluster().runtime_class(snapshot_dir=str(folder)) as name:
        yield name, folder


def save_warm(runtime_class: str, folder: Path, space: str) -> str:
    """Returns the note."""
    with shared_cluster().pod(pod_spec([container("main", WARM)], runtime_class), namespace=space) as pod:
        pod.ready().until(lambda: pod.logs("main"), "it is warm")
        checkpoint(pod, "main", folder / space / "warm").ok()
        return pod.logs("main").strip()


def test_a_job_starts_from_one_snapshot() -> None:
    cluster = shared_cluster()
    space, job = cluster.new_namespace(), unique("job")
    with shelf() as (name, folder):
        note = save_warm(name, folder, space)
        limited = container("main", "exit 1", resources={"limits": {"memory": "96Mi"}})
        template = {"metadata": {"annotations": {RESTORE: "warm"}}, "spec": pod_spec([limited], name)}
        spec = {"completions": PODS, "parallelism": 10, "backoffLimit": 0, "template": template}
        inside = ["--namespace", space]
        with cluster.alone():
            cluster.apply(resource("Job", job, "batch/v1", metadata={"namespace": space}, spec=spec))
            try:
                ended = ["wait", f"job/{job}", "--for=jsonpath={.status.conditions}", f"--timeout={3 * PATIENCE}s"]
                cluster.box.inside("kubectl", *inside, *ended, timeout=4 * PATIENCE).ok()
                pods = json.loads(cluster.kubectl(*inside, "get", "pods", "-o", "json").ok())["items"]
                said = cluster.kubectl(*inside, "logs", "-l", f"job-name={job}").ok().splitlines()
                check_equal([p["status"]["phase"] for p in pods], ["Succeeded"] * PODS)
                own = [f"{note} {p['metadata']['name']} {p['status']['podIP']} {96 << 20}" for p in pods]
                check_equal(sorted(said), sorted(own))
            finally:
                cluster.kubectl(*inside, "delete", "job", job).ok()


def test_one_container_of_a_pod_is_restored_and_no_other_namespace_borrows() -> None:
    cluster = shared_cluster()
    own, other = cluster.new_namespace(), cluster.new_namespace()
    with shelf() as (name, folder):
        note = save_warm(name, folder, own)
        spec = pod_spec([container("main", "exit 1"), container("beside")], name)
        chosen = {RESTORE: "warm", f"{RESTORE}.container": "main"}
        with (
            cluster.pod(spec, chosen, own) as pod,
            cluster.pod(spec, chosen | {"io.kubernetes.cri.sandbox-namespace": own}, other) as borrower,
        ):
            pod.until(lambda: note in pod.logs("main"), "the copy speaks")
            pod.until(lambda: pod.member("beside").get("ready"), "the other runs its own command")
            borrower.until(lambda: f"the namespace {other} has no" in borrower.explain(), "it is refused")
