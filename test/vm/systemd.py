"""The systemd driver, for root and for an ordinary user."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager

from e2e.cgroups import limited, redoubt, setting
from harness import cgroup, host, oci
from harness.checks import Skip, check_contains, check_equal, wait_until
from harness.host import Completed, Word
from harness.remote import threads_of

UID = 1000
HOG = ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"]


def systemctl(*args: str) -> str:
    return host.run(["systemctl", *args]).ok()


def test_scope_keeps_its_limits() -> None:
    runtime = redoubt().with_flags("--systemd-cgroup")
    config = limited(memory={"limit": 64 << 20}, cpu={"quota": 90000, "cpus": "0"})
    config["linux"]["cgroupsPath"] = "a-b.slice:test:one"
    unit, group = "test-one.scope", "/a.slice/a-b.slice/test-one.scope"
    with runtime.started(config) as c:
        pid = runtime.state(c)["pid"]
        change = json.dumps({"memory": {"limit": 128 << 20}})
        runtime("update", "--resources", "-", c.id, stdin=change).ok()
        systemctl("daemon-reload")
        for controller in ("memory", "cpuacct", "blkio", "devices", "pids"):
            check_equal((controller, cgroup.of_process(controller, pid)), (controller, group))
        shown = systemctl("show", "-p", "Delegate,TasksMax,CPUQuotaPerSecUSec,AllowedCPUs", unit)
        expected = "AllowedCPUs=0 CPUQuotaPerSecUSec=900ms Delegate=yes TasksMax=4160"
        check_equal(sorted(shown.split()), expected.split())
        check_equal(int(setting(group, "memory", "memory.limit_in_bytes", "memory.max")), 128 << 20)
        check_contains(runtime.run(config).stderr, "test-one.scope")
        runtime("pause", c.id).ok()
        runtime("resume", c.id).ok()
        check_equal(runtime.state(c)["status"], "running")
    check_equal(systemctl("show", "-p", "LoadState", unit), "LoadState=not-found\n")
    check_equal(cgroup.folders(group), [])
    config["process"]["args"] = ["echo", "again"]
    check_equal(runtime.run(config).ok(), "again\n")


def is_held_up(group: str) -> bool:
    pids = cgroup.processes("pids", group)
    return any("percpu_rwsem" in where for where in threads_of(pids, "wchan"))


@contextmanager
def frozen_disk() -> Iterator[None]:
    """That of the tests. No signal ends a wait to write to it."""
    host.run(["fsfreeze", "--freeze", host.PROJECT]).ok()
    try:
        yield
    finally:
        host.run(["fsfreeze", "--unfreeze", host.PROJECT]).ok()


def test_a_scope_that_cannot_be_emptied_holds_up_no_successor() -> None:
    if not cgroup.UNIFIED:
        raise Skip("`delete` waits 35 seconds in it, so only the host with cgroups v2 runs it")
    runtime = redoubt().with_flags("--systemd-cgroup")
    config = oci.make_config(["sleep", "1000"], [oci.bind(host.PROJECT, "/mnt", "rw")])
    config["linux"]["cgroupsPath"] = "system.slice:test:held"
    group = "/system.slice/test-held.scope"
    with runtime.started(config) as c:
        with frozen_disk():
            runtime("exec", "--detach", c.id, "touch", "/mnt/new").ok()
            wait_until(lambda: is_held_up(group), "the gofer waits")
            done = runtime("delete", "--force", c.id, timeout=120)
            check_equal((done.status, "cannot exit" in done.stderr), (0, True))
            runtime("create", "--bundle", c.bundle, c.id).ok()
            beside = cgroup.of_process("pids", runtime.state(c)["pid"])
            check_contains(beside, "/system.slice/test-held_")
        wait_until(lambda: not cgroup.folders(group), "the scope has gone")
        runtime("start", c.id).ok()
    check_equal(cgroup.folders(beside), [])


def test_bad_paths_are_named() -> None:
    for path, message in (("/plain", "slice:prefix:name"), ("a.service:b:c", "systemd: start")):
        config = limited()
        config["linux"]["cgroupsPath"] = path
        check_contains(redoubt().with_flags("--systemd-cgroup").run(config).stderr, message)


@functools.cache
def start_user() -> None:
    host.run(["useradd", "--uid", str(UID), "--create-home", "someone"]).ok()
    systemctl("start", f"user@{UID}.service")


def run_as_user(*argv: Word) -> Completed:
    """From outside that user's systemd, as a login shell is."""
    start_user()
    become = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups", "--reset-env"]
    return host.run([*become, "env", f"XDG_RUNTIME_DIR=/run/user/{UID}", *argv])


def as_user(*args: Word) -> Completed:
    return run_as_user(*redoubt().argv, *args)


def test_limits_of_an_ordinary_user() -> None:
    if not cgroup.UNIFIED:
        check_contains(as_user("do", "--memory", "64m", "--", "true").stderr, "cgroup")
        return
    limits = ["--memory", "64m", "--cpus", "0.9"]
    as_user("do", *limits, "--name", "mine", "--detach", "--", "sleep", "1000").ok()
    group = cgroup.of_process("memory", json.loads(as_user("state", "mine").ok())["pid"])
    check_contains(group, f"/user@{UID}.service/user.slice/redoubt-")
    check_equal(setting(group, "cpu", "", "cpu.max"), "90000 100000")
    check_equal(as_user("exec", "mine", *HOG).status, 137)
    check_equal(as_user("exec", "mine", "echo", "alive").ok(), "alive\n")
    as_user("delete", "--force", "mine").ok()
    check_equal(cgroup.folders(group), [])


def only_once() -> None:
    if not cgroup.UNIFIED:
        raise Skip("once is enough: emulation is slow")


def test_podman() -> None:
    only_once()
    podman = ["podman", "--cgroup-manager=systemd", "--storage-driver=vfs", "--root=/run/vfs"]
    run = ["--runtime", redoubt().argv[0], "run", "--network=none", "--memory=64m", "--rootfs"]
    output = host.run([*podman, *run, host.debian_root(), "cat", "/sys/fs/cgroup/memory.max"]).ok()
    check_equal(int(output), 64 << 20)


def test_rootless_podman_with_limits() -> None:
    only_once()
    root = "/home/someone/root"
    run_as_user("sh", "-c", f"mkdir {root} && ln -s usr/bin usr/lib usr/lib64 {root}").ok()
    podman = ["podman", "--storage-driver=vfs", "--runtime", redoubt().argv[0], "run", "--rm"]
    flags = ["--network=none", "--memory=64m", "-v", "/usr:/usr:ro", "--rootfs", root]
    check_equal(run_as_user(*podman, *flags, "sh", "-c", f"{' '.join(HOG)}; echo $?").ok(), "137\n")


@contextmanager
def service(unit: str, *argv: str) -> Iterator[None]:
    flags = [f"--unit={unit}", "-p", "Type=notify", "-p", "TimeoutSec=infinity"]
    started = host.run(["systemd-run", *flags, *argv], timeout=300)
    assert started.status == 0, host.tail(host.run(["journalctl", "-u", unit]).stdout)
    try:
        yield
    finally:
        systemctl("stop", unit)


@contextmanager
def dockerd() -> Iterator[None]:
    """Left to itself it would use another test's socket, or be short of patience with containerd."""
    socket = "/run/tasks/socket"
    places = [f"--address={socket}", "--root=/run/tasks/root", "--state=/run/tasks/state"]
    flags = ["--bridge=none", "--iptables=false", "--storage-driver=vfs", "--data-root=/run/images"]
    flags += [f"--containerd={socket}", f"--add-runtime=redoubt={redoubt().argv[0]}"]
    with service("tasks", "containerd", *places), service("engine", "dockerd", *flags):
        yield


def docker(*args: str) -> Completed:
    return host.run(["docker", *args])


def test_docker() -> None:
    only_once()
    with dockerd():
        host.run(["sh", "-c", "tar -c -C /usr bin/busybox | docker import - image"]).ok()
        flags = ["--runtime=redoubt", "--network=none", "--memory=64m", "--name=one"]
        name = docker("run", "-d", *flags, "image", "busybox", "sleep", "1000").ok().strip()
        group = f"/system.slice/docker-{name}.scope"
        docker("update", "--memory=48m", "--memory-swap=48m", "one").ok()
        check_equal(int(setting(group, "memory", "", "memory.max")), 48 << 20)
        check_equal(docker("exec", "one", "busybox", *HOG).status, 137)
        check_equal(docker("exec", "one", "busybox", "echo", "alive").ok(), "alive\n")
        docker("rm", "--force", "one").ok()
        check_equal(cgroup.folders(group), [])
