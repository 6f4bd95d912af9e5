"""A pod under the operator's rules on destinations."""

import json
from contextlib import ExitStack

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
    allow = ["0.0.0.0/0:8080", "aliased.test:8081"]
    policy.write_text(json.dumps({"version": 1, "egress": {"allow": allow}}))
    with ExitStack() as stack:
        governed = stack.enter_context(cluster.runtime_class(policy=str(policy)))
        neighbour = stack.enter_context(cluster.pod(pod_spec([SERVER])))
        other = neighbour.ready().get()["status"]["podIP"]
        spec = pod_spec([SERVER, container("client")], governed, dnsPolicy="None")
        spec["hostAliases"] = [{"ip": other, "hostnames": ["aliased.test"]}]
        spec["dnsConfig"] = {"nameservers": [other]}
        pod = stack.enter_context(cluster.pod(spec))
        own = pod.ready().get()["status"]["podIP"]
        for place in "localhost:8081", f"{own}:8081", f"{other}:8080":
            check_equal(pod.shell("client", f"wget -qO- {place}").ok(), "hello\n")
        for place in f"{other}:8081", "aliased.test:8081":
            check_contains(pod.shell("client", f"wget {place}").stderr, "Permission denied")
        check_contains(pod.shell("client", "echo >>/etc/resolv.conf").stderr, "Read-only")
        check_equal(neighbour.shell("server", f"wget -qO- {own}:8081").ok(), "hello\n")
        check_equal(sum(map(is_broker, pod.processes())), 1)
