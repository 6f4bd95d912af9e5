"""The operator's policy, and the one that a pod names."""

from harness import host
from harness.checks import check_contains, check_equal, wait_until
from harness.cluster import INLINE, PATIENCE, container, pod_spec, shared_cluster
from harness.policy import GUARDED, PROBE, PROBE_DENIALS, PROBED, denying_keys, write_policy

NAMED = "dev.redoubt.policy"


def test_a_pod_passes_both_policies_and_borrows_none() -> None:
    cluster = shared_cluster()
    own, other = cluster.new_namespace(), cluster.new_namespace()
    with host.scratch() as folder:
        log = folder / "audit.jsonl"
        first = write_policy(folder / "p.json", files=GUARDED["files"], audit={"file": str(log)})
        write_policy(folder / own / "strict.json", syscalls=GUARDED["syscalls"], files={"exec": ["/"]})
        with cluster.runtime_class(policy=str(first), policy_dir=str(folder)) as name:
            spec = pod_spec([container("one"), container("two")], name)
            forged = {NAMED: "strict", "io.kubernetes.cri.sandbox-namespace": own}
            with (
                cluster.pod(spec, {NAMED: "strict"}, own) as named,
                cluster.pod(spec, forged, other) as borrower,
            ):
                for member in ("one", "two"):
                    check_equal(named.ready().shell(member, PROBE).ok(), PROBED)
                wait_until(lambda: denying_keys(log) >= PROBE_DENIALS, "each denial is logged", PATIENCE)
                borrower.until(lambda: "has no" in borrower.explain(), "the pod is refused")
                check_contains(borrower.explain(), f"the namespace {other} has no")


def test_no_pod_starts_without_a_policy_that_containerd_has_dropped() -> None:
    with shared_cluster().pod(pod_spec([container("main")], INLINE)) as pod:
        pod.until(lambda: "ConfigPath" in pod.explain(), "it is refused")
        check_equal(pod.get()["status"]["phase"], "Pending")
