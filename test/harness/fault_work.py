"""What the Sentry does while its calls are failed. Any step may fail, but none may hang.

Each piece of work is tried until it meets no failure, so it need only get as far as it can.
"""

import json
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness import host, network, oci, pod, proc
from harness.faulty import Log
from harness.host import Completed, Word
from harness.internet import internet
from harness.kept_snapshots import FLAGS, VERSION_1, kept_bundle
from harness.oci import Config, Container, Runtime
from harness.results import PASS, RESULT_LINE, SKIP
from harness.suites import PROGRAMS, Selection
from harness.terminal import on_terminal

PATIENCE, SILENCE = 120, 5
TEST_SECONDS = "2"  # A test that has lost a child may wait for it in vain.
COMPILE = "gcc -Os -static -nostdlib -mgeneral-regs-only -fno-stack-protector -e start -s -Wl,-N"


def ended(completed: Completed) -> Completed:
    assert completed.status != -1, "a command hangs"
    return completed


def persist(runtime: Runtime, log: Log, *args: Word, stdin: str = "") -> bool:
    """Repeats a command until it meets no failure, and says whether it then worked."""
    while True:
        before = len(log.chains("fails"))
        status = ended(runtime(*args, stdin=stdin, timeout=PATIENCE)).status
        if len(log.chains("fails")) == before:
            return status == 0


@dataclass
class SystemCalls:
    """The tests of one program in one place. One that has passed is not run again."""

    tests: Selection
    place: str
    passed: set[str] = field(default_factory=set)

    def remaining(self) -> list[str]:
        kinds = "FS_TEST" if self.place in ("host", "layer") else "TEST|FS_TEST"
        names = re.findall(rf"^(?:{kinds})\((\w+)\)", self.tests.source.read_text(), re.M)
        return [name for name in names if name not in self.passed]

    def command(self, *flags: str) -> list[str]:
        program = f"{PROGRAMS}/{self.tests.source.stem}"
        return [program, "--seconds", TEST_SECONDS, *flags, *self.remaining()]

    def run(self, runtime: Runtime, folder: Path) -> Completed:
        mounts = [oci.bind(self.tests.program.parent, PROGRAMS), oci.bind(folder, "/opt/host", "rw")]
        if self.place == "layer":
            flags = ["--rootfs", str(host.debian_root()), "--ro", f"{self.tests.program.parent}:{PROGRAMS}"]
            return runtime("do", "--memory=2g", "--pids=2048", *flags, "--", *self.command("--dir", "/var/lib"))
        config = oci.make_config(self.command("--dir", "/opt/host" if self.place == "host" else "/tmp"), mounts)
        if self.place != "network":
            return runtime.run(config)
        with network.network() as (inside, _):
            return runtime.run(inside.join(config))

    def __call__(self, runtime: Runtime, log: Log) -> None:
        if not self.remaining():
            return
        with host.scratch() as folder:
            results = RESULT_LINE.findall(ended(self.run(runtime, folder)).stdout)
        self.passed |= {name for verdict, name, _ in results if verdict in (PASS, SKIP)}


def first_line(run: "subprocess.Popen[bytes]", log: Log) -> bytes:
    """Nothing if the guest is silent after a failure, since it may wait for a process that it lost."""
    assert run.stdout
    for _ in range(PATIENCE // SILENCE):
        if select.select([run.stdout], [], [], SILENCE)[0]:
            return run.stdout.readline()
        if log.chains("fails"):
            return b""
    raise AssertionError("the sandbox hangs")


@contextmanager
def running(runtime: Runtime, log: Log, made: Container, *verb: Word) -> Iterator[bytes]:
    """Gives a program's first line, and then the end of its input. It must at least be killable."""
    argv, pipe = [*runtime.argv, *verb, "--bundle", made.bundle, made.id], subprocess.PIPE
    stdin = subprocess.DEVNULL if "restore" in verb else pipe
    with subprocess.Popen(argv, stdin=stdin, stdout=pipe, stderr=subprocess.DEVNULL) as run:
        try:
            yield first_line(run, log)
            with suppress(subprocess.TimeoutExpired):
                run.communicate(timeout=SILENCE)
            for _ in range(PATIENCE // SILENCE):
                if run.poll() is None:
                    persist(runtime, log, "kill", made.id, "KILL")
                with suppress(subprocess.TimeoutExpired):
                    run.wait(SILENCE)
            assert run.poll() is not None, "the sandbox cannot be killed"
        finally:
            run.kill()


def checkpoint(runtime: Runtime, log: Log) -> None:
    """Of the program that has an object of nearly every type."""
    with kept_bundle(runtime) as (made, root):
        host.run([*COMPILE.split(), "-o", root / "tmp/program", VERSION_1.parent / "program.c"]).ok()
        with running(runtime, log, made, "run", *FLAGS) as ready:
            if ready:
                persist(runtime, log, "checkpoint", "--leave-running", "--image-path", made.bundle / "image", made.id)


def restore(runtime: Runtime, log: Log) -> None:
    with kept_bundle(runtime) as (made, _):
        with running(runtime, log, made, "restore", "--image-path", VERSION_1, *FLAGS):
            pass


# It holds what the kept program lacks.
TRAVELLER = """
import ctypes, fcntl, mmap, os, socket, sys
listings = [os.scandir(path) for path in ("/usr/bin", "/opt/tests")]
for listing in listings: next(listing)
lower, leased, sparse = open("/etc/passwd"), open("/tmp/leased", "w"), open("/tmp/sparse", "w")
fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
for offset in 0, 1 << 20: os.pwrite(sparse.fileno(), b"x", offset)
listener = socket.create_server(("", 7))
listener.setsockopt(socket.SOL_TCP, socket.TCP_NODELAY, 1)
connection = socket.create_connection(("127.0.0.1", 7))
memory = mmap.mmap(-1, 1 << 16, mmap.MAP_PRIVATE)
memory.write(b"x" * len(memory))
os.rename("/etc/group", "/etc/moved")
generation, large = open("/proc/sys/kernel/random/generation"), os.memfd_create("large")
os.pwrite(large, b"x", 1 << 24)
shared, libc = mmap.mmap(large, 0, mmap.MAP_PRIVATE), ctypes.CDLL(None)
assert libc.unshare(0x10020000) == 0
with open("/proc/self/uid_map", "w") as ids: ids.write("0 0 1")
assert libc.syscall(431, libc.syscall(430, b"tmpfs", 0), 1, b"source", b"x", 0) == 0
print("ready", flush=True), sys.stdin.read()
os.wait() if os.fork() else os._exit(0)
memory.madvise(mmap.MADV_DONTNEED, 4096, 4096), memory.resize(1 << 24)
print("done")
"""


def round_trip(runtime: Runtime, log: Log) -> None:
    """A checkpoint and a restore of an interpreter with a network."""
    config = oci.make_config(["python3", "-S", "-c", TRAVELLER], [oci.bind(VERSION_1, PROGRAMS)])
    config["root"]["readonly"] = False
    with network.network() as (inside, _), runtime.bundle(inside.join(config)) as made:
        image = ("--image-path", made.bundle / "image")
        with running(runtime, log, made, "run", *FLAGS) as ready:
            saved = ready and persist(runtime, log, "checkpoint", "--leave-running", *image, made.id)
        while saved:
            before = len(log.chains("fails"))
            runtime("delete", "--force", made.id)
            with running(runtime, log, made, "restore", *image, *FLAGS):
                pass
            if len(log.chains("fails")) == before:
                return


def awaiting_input(config: Config) -> Config:
    config["process"]["args"] = ["sh", "-c", "echo ready; read line"]
    return config


def commands(runtime: Runtime, log: Log) -> None:
    """What the runtime can ask of a running sandbox."""
    config = awaiting_input(oci.make_config([]))
    config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["acct"], "action": "SCMP_ACT_ERRNO"}]}
    config["root"]["readonly"] = False
    with runtime.bundle(config) as made, running(runtime, log, made, "run", *FLAGS) as ready:
        if not ready:
            return
        (made.bundle / "tree/folder").mkdir(parents=True)
        (made.bundle / "tree/folder/file").write_text("text")
        (made.bundle / "tree/link").symlink_to("folder")
        persist(runtime, log, "exec", made.id, "true")
        persist(runtime, log, "exec", "--timeout", "1m", made.id, "true")
        persist(runtime, log, "cp", made.bundle / "tree", f"{made.id}:/var/lib")
        persist(runtime, log, "cp", f"{made.id}:/var/lib/tree", made.bundle / "copy")
        persist(runtime, log, "diff", made.id)
        persist(runtime, log, "update", "--pids-limit", "100", made.id)
        persist(runtime, log, "kill", made.id, "CONT")
        if sentry := json.loads(runtime("state", made.id).stdout or "{}").get("pid"):
            with suppress(ProcessLookupError):
                os.kill(sentry, signal.SIGWINCH)


def members(runtime: Runtime, log: Log) -> None:
    """A pod's sandbox outlives each member that fails to join."""
    with runtime.bundle(awaiting_input(pod.sandbox_config())) as sandbox, host.scratch() as volume:
        for name in ("data", "shm"):
            (volume / name).mkdir()
        with running(runtime, log, sandbox, "run") as ready, ExitStack() as unused:
            if not ready:
                return
            try:
                config = pod.Pod(runtime, sandbox, volume, pod.CONTAINERD, unused).config(f"echo >{pod.VOLUME}/file")
            except AssertionError:
                if log.chains("fails"):  # One has ended the sandbox, which then has no state.
                    return
                raise
            with runtime.bundle(config) as member:
                persist(runtime, log, "run", "--bundle", member.bundle, member.id)


GOVERNED = """
exec 3<>/dev/tcp/api.example.com/7 4<>/dev/udp/api.example.com/7
echo >&3; echo >&4; read -t2 <&3; read -t2 -n1 <&4
perl -e 'shutdown STDIN, 1' <&3
echo true | sh
"""


def governed(runtime: Runtime, log: Log) -> None:
    """Under a policy, with a broker and a recorder."""
    with internet() as net:
        policy = net.policy(
            egress={"allow": ["api.example.com"]},
            files={"deny": ["/etc/shadow"]},
            syscalls={"deny": ["ptrace"]},
            audit={"file": str(net.folder / "audit"), "capture_code": True},
        )
        flags = ("--policy", policy, "--rootfs", str(host.debian_root()), "--publish", "7000:7")
        persist(net.host_of(runtime), log, "do", "--timeout", "20s", *flags, "--", "bash", "-c", GOVERNED)


def terminal(runtime: Runtime, log: Log) -> None:
    """One of the guest's own, one that is relayed, and the host's, which `create` passes on."""
    program = ["bash", "-c", "stty -echo size; read -t2"]
    do = ("--rootfs", str(host.debian_root()), "--", *program)
    with runtime.bundle(oci.make_config(program)) as made:
        start = '"$@" create --bundle "$0" $ID && "$@" start $ID && "$@" wait $ID'
        for argv in (
            [*runtime.argv, "do", "--tty", *do],
            [*runtime.argv, "do", "--no-tty", *do],
            ["env", f"ID={made.id}", "sh", "-c", start, str(made.bundle), *runtime.argv],
        ):
            with on_terminal(argv) as (keyboard, process):
                keyboard.type("\n")
                process.wait(PATIENCE)


# Its input is a pipe of the host's, and its output a file.
RARE_CALLS = """
import ctypes, fcntl, glob, os, socket, termios
libc, (one, other) = ctypes.CDLL(None), socket.socketpair()
fcntl.ioctl(0, termios.FIONREAD, bytes(4)), os.splice(0, os.memfd_create("spliced"), 1)
os.writev(1, [b"x"] * 9), os.fsync(1), os.ftruncate(1, 0), libc.fallocate(1, 0, ctypes.c_long(0), ctypes.c_long(1))
one.sendmsg([b"x"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, bytes(4))] * 2)
libc.shmat(libc.shmget(0, 1, 0o600), None, 0), open("/proc/sysvipc/shm").read(), open("/proc/sys/kernel/random/generation").read()
queue, message = libc.msgget(0, 0o600), ctypes.create_string_buffer(b"x", 16)
libc.msgsnd(queue, message, 1, 0), libc.msgrcv(queue, message, 1, 0, 0o44000)
libc.setxattr(b"/etc/passwd", b"user.a", b"x", 1, 0)
held = [os.open(path, os.O_PATH) for path in glob.glob("/usr/lib/*/*") + glob.glob("/usr/bin/*")]
for _ in range(20000): os.stat("/usr/lib/x86_64-linux-gnu")
"""


def rare_calls(runtime: Runtime, log: Log) -> None:
    with host.scratch() as folder:
        to_file = Runtime(runtime.name, ("sh", "-c", 'exec "$@" >"$0"', str(folder / "output"), *runtime.argv))
        do = ("do", "--memory=2g", "--pids=64", "--rootfs", str(host.debian_root()), "--")
        assert persist(to_file, log, *do, "python3", "-S", "-c", RARE_CALLS, stdin="x"), "it fails by itself"
        assert persist(runtime, log, "--strace", *do, "true"), "it fails by itself"


def run_script(runtime: Runtime, log: Log, config: Config, script: str) -> None:
    config["process"]["args"] = ["python3", "-S", "-c", script]
    with runtime.bundle(config) as made:
        assert persist(runtime, log, "run", "--bundle", made.bundle, made.id), "it fails by itself"


HOST_FILES = """
import ctypes, os
for folder in "/opt/local", "/opt/remote":
    os.close(os.open(f"{folder}/{os.urandom(8).hex()}", os.O_CREAT | os.O_WRONLY))
    for name in os.listdir(folder): os.fstat(fd := os.open(f"{folder}/{name}", os.O_RDONLY)), os.close(fd)
os.mknod(node := f"/opt/local/{os.urandom(8).hex()}"), open(node).close()
with open("/opt/local/large", "wb") as large: large.write(bytes(1 << 21))
os.unlink(large.name), os.statvfs("/opt/local")
ctypes.CDLL(None).syncfs(os.open("/opt/file", os.O_RDONLY))
"""


def host_files(runtime: Runtime, log: Log) -> None:
    """The gofer does not know ramfs, and so takes it to have a server."""
    with host.scratch() as local, host.scratch() as remote:
        (local / "file").touch()
        mount = ("unshare", "--mount", "sh", "-c", 'mount -t ramfs remote "$0" && : >"$0/file" && exec "$@"')
        places = {"/opt/local": local, "/opt/remote": remote, "/opt/file": local / "file"}
        config = oci.make_config([], [oci.bind(source, target, "rw") for target, source in places.items()])
        run_script(Runtime(runtime.name, (*mount, str(remote), *runtime.argv)), log, config, HOST_FILES)


def remapped(runtime: Runtime, log: Log) -> None:
    """In a user namespace, with a device of the config's, and a file that the gofer cannot read at first."""
    script = "import os; os.chmod('/opt/file', 0o400), open('/opt/file').close(), os.chmod('/opt/file', 0)"
    ids = [{"containerID": 0, "hostID": 0, "size": 1000}]  # The Sentry must still open the ledger.
    with host.scratch() as folder:
        (folder / "file").touch(mode=0)
        os.chown(folder / "file", 0, 1000)
        config = oci.make_config([], [oci.bind(folder / "file", "/opt/file", "rw")])
        config["linux"]["namespaces"].append({"type": "user"})
        config["linux"] |= {"uidMappings": ids, "gidMappings": ids, "devices": [{"path": "/dev/a/fifo", "type": "p"}]}
        run_script(runtime, log, config, script)


UNREACHED = f"""
printf '\\0\\7\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0\\1a\\0' >/dev/udp/127.0.0.1/53
! : >/dev/tcp/{network.OUTSIDE}/7
"""


def unplugged(runtime: Runtime, log: Log) -> None:
    """With a published port and no way out, the Sentry notes what the guest could not reach."""
    with network.network() as (inside, _):
        apart = Runtime(runtime.name, (*map(str, inside.enter()), *runtime.argv))
        do = ("do", "--publish", "7000:7", "--rootfs", str(host.debian_root()), "--")
        assert persist(apart, log, *do, "bash", "-c", UNREACHED), "it fails by itself"


# What a killed fallocate() has taken is given back, and pids are marked after so many forks.
LONG_CALLS = """
import os
for _ in range(8):
    fd = os.memfd_create("large")
    if not (pid := os.fork()): os.posix_fallocate(fd, 0, 1 << 28), os._exit(0)
    while not os.fstat(fd).st_blocks and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT): pass
    os.kill(pid, 9), os.wait(), os.close(fd)
os.execlp("bash", "bash", "-c", "for ((i = 0; i < 1100; i++)); do (:); done")
"""


def long_calls(runtime: Runtime, log: Log) -> None:
    run_script(runtime, log, oci.make_config([]), LONG_CALLS)


def piped_log(runtime: Runtime, log: Log) -> None:
    """Lines for a FIFO go through the Sentry's queue and its writer."""
    with host.scratch() as folder, log.path.open("a") as copy:
        os.mkfifo(fifo := folder / "log")
        with subprocess.Popen(["cat", fifo], stdout=copy), fifo.open("w"):
            do = ("do", "--rootfs", str(host.debian_root()), "--", "true")
            ended(runtime("--log", fifo, "--strace", *do, timeout=PATIENCE))


# The child's stub is pinned by the read, so the Sentry sweeps for whatever else has died.
PINNED_STUB = """
import os, signal, threading, time
if not (pid := os.fork()): time.sleep(10), os._exit(0)
reader = threading.Thread(target=os.read, args=(os.open(f"/proc/{pid}/statm", os.O_RDONLY), 100))
print(), input()
reader.start(), time.sleep(0.5), os.kill(pid, signal.SIGKILL), time.sleep(1), print()
"""


def stalled_gofer(runtime: Runtime, log: Log) -> None:
    """The guest also has to wait for its input, and must be woken whatever has failed."""
    with ExitStack() as stack:
        made = stack.enter_context(runtime.bundle(oci.make_config(["python3", "-Suc", PINNED_STUB])))
        argv, pipe = [*runtime.argv, "run", "--bundle", str(made.bundle), made.id], subprocess.PIPE
        run = stack.enter_context(subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0))
        stack.callback(runtime, "delete", "--force", made.id)
        assert run.stdin and run.stdout and select.select([run.stdout], [], [], PATIENCE)[0], "it never starts"
        if run.stdout.readline():
            with suppress(StopIteration, FileNotFoundError, ProcessLookupError):  # It may have failed since.
                gofer = int(proc.gofer_of(run.pid).name)
                os.kill(gofer, signal.SIGSTOP)
                time.sleep(0.2)
                with suppress(BrokenPipeError):
                    run.stdin.write(b"\n")
                select.select([run.stdout], [], [], SILENCE)
                os.kill(gofer, signal.SIGCONT)
        run.wait(PATIENCE)


OTHER_WORK = (
    *(restore, checkpoint, commands, members, governed, terminal, round_trip),
    *(rare_calls, host_files, remapped, unplugged, long_calls, piped_log, stalled_gofer),
)
