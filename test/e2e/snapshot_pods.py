"""A member of a pod is saved beside another, and a second pod names the snapshot."""

from harness import host, pod
from harness.checks import check_contains, check_equal, wait_until
from harness.oci import Config, Runtime

NAMESPACE = {"io.kubernetes.cri.sandbox-namespace": "team"}
SIDECAR = """import socket, time
listeners = socket.create_server(("127.0.0.1", 80)), socket.create_server("\\0side", family=socket.AF_UNIX)
ready()
held = [listener.accept() for listener in listeners]
time.sleep(600)"""
# It waits for the sidecar, which says nothing. In a copy that wait ends.
MAIN = """import ctypes, socket
libc = ctypes.CDLL(None)
tcp, unix = socket.create_connection(("127.0.0.1", 80)), socket.socket(socket.AF_UNIX)
unix.connect("\\0side")
semaphores = libc.semget(7, 1, 0o1600)
libc.semctl(semaphores, 0, 16, 5)
ready()
try:
    tcp.recv(1)
except ConnectionResetError:
    print(unix.recv(1), libc.semctl(semaphores, 0, 12), file=open("/tmp/said", "w"), flush=True)"""


def annotated(config: Config, more: dict[str, str]) -> Config:
    return config | {"annotations": config["annotations"] | NAMESPACE | more}


def test_a_member_is_saved_without_the_others(redoubt: Runtime) -> None:
    named = {"dev.redoubt.restore": "warm"}
    with host.scratch() as folder:
        runtime = redoubt.with_flags("--snapshot-dir", str(folder))
        save = ["checkpoint", "--image-path", str(folder / "team/warm")]
        with pod.started(runtime) as first:
            sidecar, main = first.add(), first.add()
            first.background(sidecar, SIDECAR)
            first.background(main, MAIN)
            runtime(*save, main.id).ok()
            first.sh(sidecar, "pgrep python3")
            check_contains(runtime(*save, first.sandbox.id).stderr, "cannot save a pod's sandbox")
            sharer = first.add(pod.join(first.config(), "pid", first.pid(sidecar)))
            for member in (sharer, sidecar):
                check_contains(runtime(*save, member.id).stderr, "shares its pid")
        with pod.started(runtime, annotated(pod.sandbox_config(), named)) as second:
            copy = second.add(annotated(second.config("exit 1"), named))
            wait_until(lambda: "\n" in second.sh(copy, "cat /tmp/said || :"), "the copy goes on")
            check_equal(second.sh(copy, "cat /tmp/said"), "b'' 5\n")
            absent = annotated(second.config(), {"dev.redoubt.restore": "cold"})
            check_contains(runtime.run(absent).stderr, "the namespace team has no")
