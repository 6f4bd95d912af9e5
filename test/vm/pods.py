"""A pod whose cgroups are systemd's scopes, and may be of version 2."""

from e2e.cgroups import redoubt
from e2e.pods import KILLED, limited
from harness import cgroup, pod
from harness.checks import check_equal
from harness.oci import Config
from vm.systemd import HOG, systemctl


def in_scope(config: Config, name: str) -> Config:
    config["linux"]["cgroupsPath"] = f"pod.slice:cri:{name}"
    return config


def test_each_member_has_a_scope() -> None:
    runtime, group = redoubt().with_flags("--systemd-cgroup"), "/pod.slice/cri-one.scope"
    with pod.started(runtime, in_scope(pod.sandbox_config(), "pause")) as p:
        memory = {"limit": 48 << 20, "swap": 48 << 20}
        one = p.add(in_scope(limited(p.config(), memory=memory), "one"))
        two = p.add(in_scope(p.config(), "two"))
        systemctl("daemon-reload")
        (stub,) = p.stubs(one)
        for controller in ("memory", "pids"):
            check_equal({cgroup.of_process(controller, pid) for pid in (stub, p.pid(one))}, {group})
        check_equal(runtime("exec", one.id, *HOG).status, KILLED)
        runtime("pause", one.id).ok()
        check_equal((p.status(one), p.sh(two, "echo on")), ("paused", "on\n"))
        runtime("delete", "--force", one.id).ok()
        check_equal((cgroup.folders(group), p.sh(two, "echo on")), ([], "on\n"))
    check_equal(systemctl("list-units", "--no-legend", "cri-*"), "")
