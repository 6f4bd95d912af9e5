"""A pod under the operator's rules on destinations."""

import json

from harness.checks import check_contains, check_equal
from harness.cluster import IDLE, container, pod_spec, shared_cluster
from harness.containerd import HostProcess

SERVE = f"echo hello >/tmp/index.html; httpd -p 8080 -h /tmp; httpd -p 8081 -h /tmp; {IDLE}"
SERVER = container("server", SERVE, readinessProbe={"httpGet": {"port": 8081}, "periodSeconds": 1})


def is_broker(process: HostProcess) -> bool:
    return process.command.startswith("redoubt-broker ")


def test_a_pod_reaches_itself_and_what_is_allowed() -> None:
    cluster = shared_cluster()
    policy = cluster.box.folder / "home/egress.json"
    policy.write_text(json.dumps({"version": 1, "egress": {"allow": ["0.0.0.0/0:8080"]}}))
    with (
        cluster.runtime_class(policy=str(policy)) as governed,
        cluster.pod(pod_spec([SERVER])) as neighbour,
        cluster.pod(pod_spec([SERVER, container("client")], governed)) as pod,
    ):
        other, own = (each.ready().get()["status"]["podIP"] for each in (neighbour, pod))
        for place in "localhost:8081", f"{own}:8081", f"{other}:8080":
            check_equal(pod.shell("client", f"wget -qO- {place}").ok(), "hello\n")
        check_contains(pod.shell("client", f"wget {other}:8081").stderr, "Permission denied")
        check_contains(pod.shell("client", "echo >>/etc/resolv.conf").stderr, "Read-only")
        check_equal(neighbour.shell("server", f"wget -qO- {own}:8081").ok(), "hello\n")
        check_equal(sum(map(is_broker, pod.processes())), 1)
