"""A pod's containers use a secret of the operator's policy."""

from e2e.secrets import python
from harness import host
from harness.api import ADDRESS, Api, serving
from harness.checks import check_equal
from harness.cluster import container, debian_volume, mounts, pod_spec, shared_cluster


def test_each_container_reaches_the_service() -> None:
    cluster = shared_cluster()
    members = [container(name, volumeMounts=mounts(debian="/usr")) for name in ("one", "two")]
    request = python(f"print(ask(secure('{ADDRESS}')))")
    with host.scratch() as folder:
        api = Api(folder)
        api.furnish()
        policy = api.policy({"hosts": [ADDRESS]}, allow=[ADDRESS])
        cluster.box.inside("ip", "address", "replace", f"{ADDRESS}/32", "dev", "lo").ok()
        with (
            serving(*cluster.box.argv(*api.server())),
            cluster.runtime_class(policy=policy) as governed,
            cluster.pod(pod_spec(members, governed, volumes=[debian_volume()])) as pod,
        ):
            pod.ready()
            for name in ("one", "two"):
                done = pod.kubectl("exec", pod.name, "-c", name, "--", *request)
                check_equal(done.ok(), f"200 {api.stars}\n")
        check_equal(api.seen(), [(ADDRESS, api.key)] * 2)
        api.check_files_lack_key()
