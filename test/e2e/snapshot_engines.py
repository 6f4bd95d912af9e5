"""A counter that Docker, and then ctr, saves and restores."""

from collections.abc import Callable

from harness.checks import check_contains, check_equal, wait_until
from harness.containerd import RUNTIME_TYPE, shared_containerd, task, unique
from harness.docker import docker_with
from harness.oci import Runtime

# A fresh start would draw another name, and count from 1.
COUNTER = """name=$(cat /proc/sys/kernel/random/uuid); n=0
    while :; do n=$((n + 1)); echo $name $n >>/dev/shm/count; echo $name $n; sleep .05; done"""


def check_counts_on(read: Callable[[], str], before: str) -> None:
    """`read` gives all that the counter has said, of which `before` came before the snapshot."""
    start = len(read().splitlines())
    wait_until(lambda: len(read().splitlines()) > start + 2, "it counts on", pause=0.2)
    lines, name = read().splitlines()[:-1], before.split()[0]
    check_equal(lines, [f"{name} {n + 1}" for n in range(len(lines))])


def test_docker(redoubt: Runtime) -> None:
    docker = docker_with(redoubt)
    with docker.detached([], "sh", "-c", COUNTER) as name:
        wait_until(lambda: docker("logs", name).ok(), "it counts", pause=0.2)
        docker("checkpoint", "create", name, "saved").ok()
        wait_until(lambda: docker.inspect(name, ".State.Status") == "exited", "it has ended", pause=0.2)
        before = docker("logs", name).ok()
        elsewhere = docker("start", "--checkpoint", "saved", "--checkpoint-dir", "/tmp", name)
        check_contains(elsewhere.stderr, "custom checkpointdir is not supported")
        docker("start", "--checkpoint", "saved", name).ok()
        check_counts_on(lambda: docker("logs", name).ok(), before)


def test_ctr() -> None:
    box, copy, saved = shared_containerd(), unique("task"), unique("localhost/saved")

    def count(name: str) -> str:
        return box.ctr("task", "exec", "--exec-id", unique("cat"), name, "cat", "/dev/shm/count").stdout

    quiet = f"exec >/dev/null; {COUNTER}"
    with task(box, ["--runtime", RUNTIME_TYPE], "sh", "-c", quiet) as name:
        wait_until(lambda: count(name), "it counts", pause=0.2)
        before = count(name)
        box.ctr("container", "checkpoint", "--rw", "--task", name, saved).ok()
    try:
        box.ctr("container", "restore", "--rw", "--live", copy, saved).ok()
        check_counts_on(lambda: count(copy), before)
    finally:
        box.ctr("task", "delete", "--force", copy)
        box.ctr("container", "delete", copy)
