"""A policy's audit log and time limits, in a pod."""

from harness.audit import read_log
from harness.checks import check_contains, check_equal, wait_until
from harness.cluster import container, pod_spec, shared_cluster
from harness.containerd import unique
from harness.policy import write_policy


def test_a_pod_is_audited_and_its_commands_time_out() -> None:
    cluster = shared_cluster()
    folder = cluster.box.folder / "home" / unique("audit")
    folder.mkdir()
    log = folder / "log"
    policy = write_policy(folder / "p.json", audit={"file": str(log)}, limits={"exec_timeout": "1s"})
    with cluster.runtime_class(policy=str(policy)) as name:
        with cluster.pod(pod_spec([container("a"), container("b")], name)) as pod:
            pod.ready()
            done = pod.kubectl("exec", pod.name, "-c", "b", "--", "sleep", "601")
            check_equal(done.status, 124)
            status = pod.get()["status"]["containerStatuses"][1]
            wait_until(lambda: read_log(log, "timeout"), "the timeout is logged", 300)
            (line,) = read_log(log, "timeout")
            check_contains(status["containerID"], line["container"])
        wait_until(lambda: log.read_text().count('"event":"stop"') == 3, "all have stopped", 300)
