"""What befalls a node: many pods, a restart of containerd, and the death of our own processes."""

import json
import os
import signal

from harness.checks import check_equal, wait_until
from harness.cluster import PATIENCE, container, pod_spec, resource, shared_cluster
from harness.containerd import SHIM, unique, wait_until_none
from kubernetes.pods import await_end, await_log, sentries

PODS = 50


def test_pods_survive_a_restart_of_containerd() -> None:
    cluster = shared_cluster()
    talker = container("talker", "echo before; until [ -e /tmp/go ]; do sleep .2; done; echo after; exit 6")
    with cluster.alone(), cluster.pod(pod_spec([talker, container("other")])) as pod:
        await_log(pod.ready(), "talker", "before")
        before = sentries(pod)
        cluster.box.restart_containerd()
        pod.until(lambda: pod.shell("other", "true").status == 0, "the kubelet is back in touch")
        pod.shell("talker", "touch /tmp/go")
        check_equal(await_end(pod, "talker"), (6, "Error"))
        check_equal(pod.logs("talker"), "before\nafter\n")
        check_equal((sentries(pod), list(pod.member("other")["state"])), (before, ["running"]))


def check_killed(victim: str) -> None:
    cluster = shared_cluster()
    with cluster.pod(pod_spec([container("one"), container("two")])) as pod:
        sentry, uid = sentries(pod.ready())[0], pod.get()["metadata"]["uid"]
        ids = {p.cgroups.split(uid + "/")[1][:64] for p in pod.processes()}
        shims = [shim.pid for name in ids for shim in cluster.box.shims(name)]
        check_equal(len(shims), 1)
        os.kill(shims[0] if victim == SHIM else sentry, signal.SIGKILL)
        # containerd says 255 if it notices the loss of a shim before it has cleaned up after it.
        for member in "one", "two":
            assert await_end(pod, member)[0] in ((137, 255) if victim == SHIM else (137,))
    wait_until_none(cluster.box, [uid, *ids])


def test_a_killed_shim_ends_its_pod() -> None:
    check_killed(SHIM)


def test_a_killed_sentry_ends_its_pod() -> None:
    check_killed("the Sentry")


def test_a_job_leaves_nothing_behind() -> None:
    cluster, name = shared_cluster(), unique("job")
    template = {"spec": pod_spec([container("main", "uname -r | grep redoubt")])}
    spec = {"completions": PODS, "parallelism": 10, "backoffLimit": 0, "template": template}
    with cluster.alone():
        # With no pod there, whatever is of a pod was left by an earlier test.
        wait_until_none(cluster.box, [SHIM, "/kubepods/besteffort/pod", "/kubepods/burstable/pod", "state: ", "/run/netns/"])
        before = cluster.box.footprint()
        cluster.apply(resource("Job", name, "batch/v1", spec=spec))
        try:
            # The conditions that come before these do so while pods are still being counted.
            kinds_of = ["get", "job", name, "-o", "jsonpath={.status.conditions[*].type}"]
            wait_until(lambda: {"Complete", "Failed"} & set(cluster.kubectl(*kinds_of).stdout.split()), "it has ended", 3 * PATIENCE, 2)
            status = json.loads(cluster.kubectl("get", "job", name, "-o", "json").ok())["status"]
            check_equal((status.get("succeeded"), status.get("failed")), (PODS, None))
        finally:
            cluster.kubectl("delete", "job", name).ok()
        # The first pod of a node makes /run/netns a mount.
        kinds = [SHIM, "redoubt-sentry", "redoubt --root", "/kubepods", "mount: ", "cgroup: ", "state: "]
        # It also makes the parents of all pods' cgroups, in the one hierarchy that the kubelet skips.
        parent = f"cgroup: /sys/fs/cgroup/devices/box-{cluster.box.folder.name}/kubepods"
        wait_until_none(cluster.box, kinds, but=before | {"mount: /run/netns", parent, f"{parent}/besteffort"})
