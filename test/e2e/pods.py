"""A pod's containers in one Sentry: how they come and go, and what each is held to."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import cgroup, host, oci, pod, proc, sanitizers
from harness.checks import check_contains, check_equal, wait_until
from harness.oci import Config, Container, Runtime
from harness.pod import VOLUME, Pod
from harness.terminal import check_interactive, console_socket, on_terminal

# What an engine's shim does: it adopts the process in the pid file, and reports how that ends.
SHIM = """
import ctypes, os, subprocess, sys
pid_file, *create = sys.argv[1:]
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
subprocess.run(create, check=True, stdout=subprocess.DEVNULL)
print(open(pid_file).read(), flush=True)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(int(open(pid_file).read()), 0)[1]) & 255)
"""
KILLED = 128 + signal.SIGKILL


@contextmanager
def watched(p: Pod, config: Config) -> Iterator[tuple[Container, subprocess.Popen[str]]]:
    """A running member, and a process that exits with its status."""
    with p.runtime.bundle(config) as made:
        pid_file = made.bundle / "pid"
        create = [*p.runtime.argv, "create", "-b", made.bundle, "--pid-file", pid_file, made.id]
        argv = [sys.executable, "-c", SHIM, pid_file, *create]
        with subprocess.Popen(list(map(str, argv)), stdout=subprocess.PIPE, text=True) as shim:
            try:
                assert shim.stdout
                check_equal(int(shim.stdout.readline()), p.pid(made))
                p.runtime("start", made.id).ok()
                yield made, shim
            finally:
                p.runtime("delete", "--force", made.id)


def names(container: Container) -> list[str]:
    """A broker that has no network leaves after the start."""
    return sorted(filter(None, map(proc.name_of, pod.processes(container))))


def named(container: Container, name: str) -> int:
    return next(pid for pid in pod.processes(container) if proc.name_of(pid) == name)


def children(pid: int) -> set[int]:
    return set(map(int, host.run(["pgrep", "-P", str(pid)]).stdout.split()))


def descriptors(p: Pod) -> int:
    """The Sentry's, but for its channels to the sandbox's gofer, which has a thread for each."""
    threads = os.listdir(f"/proc/{named(p.sandbox, 'redoubt-gofer')}/task")
    return len(os.listdir(f"/proc/{p.pid()}/fd")) - len(threads)


def limited(config: Config, **resources: object) -> Config:
    config["linux"]["resources"] |= resources
    return config


def refusal(runtime: Runtime, config: Config) -> str:
    with runtime.bundle(config) as made:
        result = runtime("create", "-b", made.bundle, made.id)
        check_equal((result.status, cgroup.folders(made.id)), (1, []))
        check_contains(runtime("state", made.id).stderr, "does not exist")
        return result.stderr


def test_members_have_one_sentry_and_their_own_cgroups(runtime: Runtime) -> None:
    with pod.started(runtime) as p:
        first, second = p.add(), p.add()
        assert "redoubt-sentry" in names(p.sandbox)
        for member in (first, second):
            check_equal(set(names(member)), {"redoubt-gofer", "redoubt-standin", "redoubt-stub"})
            check_equal(named(member, "redoubt-standin"), p.pid(member))
            (stub,) = p.stubs(member)
            assert stub in children(p.pid())
            for controller in ("memory", "cpu", "pids", "freezer"):
                check_equal(cgroup.of_process(controller, stub), f"/{member.id}")
            for kind in ("net", "ipc", "uts"):
                links = [os.readlink(f"/proc/{pid}/ns/{kind}") for pid in (p.pid(), p.pid(member))]
                check_equal(*links)
        check_equal(len(p.stubs(p.sandbox)), 1)
        assert {first.id, second.id, p.sandbox.id} <= set(runtime("list", "-q").ok().split())
        standing = Path(f"/proc/{p.pid(first)}")
        check_contains((standing / "status").read_text(), "Seccomp:\t2\n")
        check_contains((standing / "status").read_text(), "CapPrm:\t0000000000000000\n")
        check_equal(os.listdir(standing / "root"), [])


def test_cri_o_makes_pods_and_podman_does_not(runtime: Runtime) -> None:
    with pod.started(runtime, dialect=pod.CRI_O) as p:
        assert "redoubt-sentry" not in names(p.add())
        podmans, without_sandbox = p.config(), p.config()
        podmans["annotations"]["io.container.manager"] = "libpod"
        without_sandbox["annotations"][pod.CRI_O[1]] = "dropped"
        for config in (podmans, without_sandbox):
            assert "redoubt-sentry" in names(p.add(config))


def test_each_has_its_own_identity_root_and_profile(runtime: Runtime) -> None:
    with pod.started(runtime) as p, host.scratch() as own:
        (own / "mine").write_text("mine")
        config = p.config(mounts=[oci.bind(own, "/opt/own")])
        config["process"]["user"] = {"uid": 7, "gid": 8}
        rule = {"names": ["mkdir"], "action": "SCMP_ACT_ERRNO"}
        config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}
        strict, plain = p.add(config), p.add()
        script = "id -u; cat /opt/own/mine || :; mkdir /tmp/d && echo made || :; ls /tmp; hostname"
        check_equal(p.sh(plain, script), "0\nmade\nd\nthe-pod\n")
        check_equal(p.sh(strict, script), "7\nminethe-pod\n")


def test_status_signals_and_streams(runtime: Runtime) -> None:
    with pod.started(runtime) as p:
        ran = runtime.run(p.config("cat; echo err >&2; exit 3"), stdin="in")
        check_equal((ran.status, ran.stdout, ran.stderr), (3, "in", "err\n"))
        script = f"trap 'exit 9' TERM; trap 'exit 8' USR1; touch {VOLUME}/$0; sleep infinity & wait"
        ready = p.volume / "data/bash"
        for by_command, status in ((True, 9), (False, 8)):
            with watched(p, p.config(script)) as (member, shim):
                wait_until(ready.exists, "it handles signals")
                ready.unlink()
                if by_command:
                    runtime("kill", member.id, "TERM").ok()
                else:
                    os.kill(p.pid(member), signal.SIGUSR1)
                check_equal(shim.wait(60), status)
                check_contains(runtime("kill", member.id).stderr, "container not running")
                runtime("kill", "--all", member.id, "9").ok()
                runtime("delete", member.id).ok()
        check_equal(p.status(p.sandbox), "running")


def test_kill_all_reaches_one_member(runtime: Runtime) -> None:
    with pod.started(runtime) as p:
        target, other = p.add(), p.add()
        for member in (target, other):
            runtime("exec", "-d", member.id, "sleep", "infinity").ok()
        runtime("kill", "--all", target.id, "TERM").ok()
        wait_until(lambda: len(p.stubs(target)) == 1, "only its init is left")
        check_equal(len(p.stubs(other)), 2)


def test_terminals(runtime: Runtime) -> None:
    with pod.started(runtime) as p:
        config = p.config()
        config["process"].update(terminal=True, args=["bash", "--norc"])
        with runtime.bundle(config) as made, console_socket() as socket:
            runtime("run", "-d", "--console-socket", socket.path, "-b", made.bundle, made.id).ok()
            with socket.receive() as first:
                argv = [*runtime.argv, "exec", "-t", made.id, "bash", "--norc"]
                with on_terminal(argv) as (second, caller):
                    second.expect("# ")
                    check_interactive(second, "/dev/pts/1")
                    check_equal(caller.wait(60), 7)
                check_interactive(first, "/dev/pts/0")
                p.await_stop(made)


def test_pause_holds_one_member(runtime: Runtime) -> None:
    with pod.started(runtime) as p:
        ticks = p.volume / "data/ticks"
        paused = p.add(p.config(f"while :; do echo >>{VOLUME}/ticks; sleep .02; done"))
        other = p.add()
        wait_until(ticks.exists, "it ticks")
        runtime("pause", paused.id).ok()
        check_equal((p.status(paused), p.status(other)), ("paused", "running"))
        before = ticks.stat().st_size
        check_equal(p.sh(other, "sync; sleep .3; echo on"), "on\n")
        # The Sentry may still finish a write that it had begun.
        assert ticks.stat().st_size <= before + 1
        runtime("resume", paused.id).ok()
        wait_until(lambda: ticks.stat().st_size > before + 1, "it ticks again")
        runtime("pause", paused.id).ok()
        runtime("delete", "--force", paused.id).ok()
        check_equal(cgroup.folders(paused.id), [])


def test_limits_are_each_members_own(runtime: Runtime) -> None:
    hog = "exec python3 -c 'bytes([1]) * (1 << 30)'"
    forks = """
import os, signal
try:
    for count in range(100):
        os.fork() or signal.pause()
except BlockingIOError:
    open('/opt/volume/count', 'w').write(str(count))
ready()
signal.pause()
"""
    with pod.started(runtime) as p:
        other, crowded = p.add(), p.add(limited(p.config(), pids={"limit": 8}))
        p.background(crowded, forks)
        check_equal((p.volume / "data/count").read_text(), "6")
        memory = {"limit": 48 << 20, "swap": 48 << 20}
        with watched(p, limited(p.config(hog), memory=memory)) as (member, shim):
            check_equal(shim.wait(60), KILLED)
            assert oom_kills(member) > 0
        check_equal((oom_kills(other), oom_kills(p.sandbox)), (0, 0))
        runtime("update", "--memory", "96m", "--pids-limit", "50", other.id).ok()
        shown = p.sh(other, "cd /sys/fs/cgroup; cat memory.max pids.max | cat")
        check_equal(shown, f"{96 << 20}\n50\n")
        stats = json.loads(runtime("events", "--stats", other.id).ok())["data"]
        check_equal(stats["memory"]["usage"]["limit"], 96 << 20)


def oom_kills(container: Container) -> int:
    file = "memory.events" if cgroup.UNIFIED else "memory.oom_control"
    words = (cgroup.folder("memory", container.id) / file).read_text().split()
    return int(words[words.index("oom_kill") + 1])


def test_files_in_memory_count_in_the_members_cgroup(runtime: Runtime) -> None:
    """The Sentry writes their pages, from another cgroup."""
    fill = """
import os, signal
named = [os.open(f'/opt/memory/{n}', os.O_WRONLY | os.O_CREAT | (n == 1) * os.O_APPEND) for n in range(3)]
nameless = [os.memfd_create('fill') for _ in range(2)]
for fd in named.pop(), nameless.pop():
    os.posix_fallocate(fd, 0, 4 << 20)
for fd in named + nameless:
    for size in [1024] * 1024 + [1 << 20] * 3:
        os.write(fd, bytes(size))
ready()
signal.pause()
"""
    with pod.started(runtime) as p, TemporaryDirectory(dir="/dev/shm") as volume:
        config = p.config(mounts=[oci.bind(Path(volume), "/opt/memory", "rw")])
        config["process"]["oomScoreAdj"] = 0  # Its stubs then go before its gofer.
        member = p.add(limited(config, memory=dict.fromkeys(("limit", "swap"), sanitizers.with_room(64 << 20))))
        p.background(member, fill)
        check_equal({file.stat().st_size for file in Path(volume).iterdir()}, {4 << 20})
        wait_until(lambda: shared_memory(member) >= 19 << 20, "the member has paid")
        assert shared_memory(p.sandbox) < 2 << 20
        hog = "import os\nfd = os.memfd_create('hog')\nfor _ in range(256): os.write(fd, bytes(1 << 20))"
        check_equal(runtime("exec", member.id, "python3", "-c", hog).status, KILLED)
        assert oom_kills(member) > 0
        check_equal(p.sh(p.sandbox, "echo on"), "on\n")


def shared_memory(container: Container) -> int:
    words = (cgroup.folder("memory", container.id) / "memory.stat").read_text().split()
    return int(words[words.index("shmem") + 1])


def test_a_member_leaves_descriptors_to_the_others(runtime: Runtime) -> None:
    hoard = """
import errno, mmap, signal
flag, held = open('/opt/volume/count', 'w'), []
try:
    while len(held) < 2000:
        held.append(mmap.mmap(-1, 4096))
except OSError:
    print(len(held), file=flag, flush=True)
signal.pause()
"""
    with pod.started(Runtime(runtime.name, ("prlimit", "--nofile=1024", *runtime.argv))) as p:
        greedy, other = p.add(), p.add()
        count = p.volume / "data/count"
        runtime("exec", "--detach", greedy.id, "python3", "-c", hoard).ok()
        wait_until(lambda: count.exists() and count.read_text(), "it has all that it can get")
        assert 400 < int(count.read_text()) < 750, count.read_text()
        for member in other, p.add():
            check_equal(p.sh(member, "echo on | cat"), "on\n")


def test_a_dead_gofer_ends_only_its_member(runtime: Runtime) -> None:
    with pod.started(runtime) as p, watched(p, p.config()) as (member, shim):
        other = p.add()
        os.kill(named(member, "redoubt-gofer"), signal.SIGKILL)
        check_equal(shim.wait(60), KILLED)
        wait_until(lambda: not pod.processes(member), "its processes have gone")
        check_equal(p.sh(other, "echo on"), "on\n")


def test_a_killed_sentry_is_an_exit_of_every_member(runtime: Runtime) -> None:
    with pod.started(runtime) as p:
        with watched(p, p.config()) as (first, one), watched(p, p.config()) as (second, two):
            late = p.config()
            os.kill(p.pid(), signal.SIGKILL)
            check_equal((one.wait(60), two.wait(60)), (KILLED, KILLED))
            p.await_stop(p.sandbox)
            check_contains(refusal(runtime, late), "it is stopped")
            for container in (first, p.sandbox, second):
                runtime("delete", container.id).ok()
                check_equal(cgroup.folders(container.id), [])
                check_contains(runtime("state", container.id).stderr, "does not exist")


def test_a_member_that_cannot_start_leaves_the_pod_as_it_was(runtime: Runtime) -> None:
    with pod.created(runtime) as p:
        before = descriptors(p)
        no_program, no_source, bad_option, bad_hook = (p.config() for _ in range(4))
        no_program["process"]["args"] = ["nowhere"]
        no_source["mounts"].append(oci.bind(Path("/no/such/folder"), "/opt/x"))
        bad_option["mounts"].append(oci.mount("/opt/x", "tmpfs", "mode=bad"))
        bad_hook["hooks"] = {"createRuntime": [{"path": "/bin/false"}]}
        check_contains(refusal(runtime, no_program), "executable file not found")
        check_contains(refusal(runtime, no_source), "/no/such/folder")
        check_contains(refusal(runtime, bad_option), "mode=bad")
        check_contains(refusal(runtime, bad_hook), "createRuntime")
        wait_until(lambda: descriptors(p) <= before, "all is closed")
        hooked = p.config("echo on") | {"hooks": {"createContainer": [{"path": "/bin/true"}]}}
        check_equal(runtime.run(hooked).ok(), "on\n")


def test_restarts_leave_nothing_in_the_sentry(runtime: Runtime) -> None:
    work = f"ls -R /etc /proc/1/ | wc; flock {VOLUME}/lock cat /proc/meminfo >/tmp/small; "
    work += "head -c 1M /dev/zero >/tmp/big; getent hosts localhost || :"

    def restart() -> str:
        with runtime.started(p.config()) as member:
            p.sh(member, work)
            runtime("exec", "-d", member.id, "sleep", "infinity").ok()
            return member.id

    def is_freed(member: str) -> bool:
        """Whether every byte that it was charged for is back. The next to join looks."""
        runtime.run(p.config("true")).ok()
        return f"container {member} is freed" in (folder / "log").read_text()

    with host.scratch() as folder:
        with pod.created(runtime.with_flags("--debug", f"--log={folder}/log")) as p:
            before = descriptors(p)
            # The first to use a shared namespace pays for what that holds.
            restart()
            for member in [restart() for _ in range(3)]:
                wait_until(partial(is_freed, member), f"{member} is freed")
            wait_until(lambda: descriptors(p) <= before, "all is closed")
            wait_until(lambda: len(children(p.pid())) == 2, "one stub and one template are left")


def test_sockets_that_hold_each_other_go_with_their_member(runtime: Runtime) -> None:
    """Closing any Unix socket would collect them, and a shell does that as it starts."""
    cycle = "import os, socket; a, b = socket.socketpair(); fifo = os.open('fifo', os.O_WRONLY)\n"
    cycle += "socket.send_fds(a, [b'x'], [a.fileno(), b.fileno(), fifo]); os._exit(0)"
    with pod.started(runtime) as p:
        os.mkfifo(p.volume / "data/fifo")
        reader, writer = p.config(), p.config()
        reader["process"] |= {"cwd": VOLUME, "args": ["cat", "fifo"]}
        writer["process"] |= {"cwd": VOLUME, "args": ["python3", "-IS", "-c", cycle]}
        reading = p.add(reader)
        runtime.run(writer).ok()
        p.await_stop(reading)


def test_an_annotation_alone_admits_nobody(runtime: Runtime) -> None:
    with pod.started(runtime) as p, pod.started(runtime) as other:
        stranger = oci.make_config(["true"]) | {"annotations": p.config()["annotations"]}
        check_contains(refusal(runtime, stranger), "in none of that pod's")
        neighbour = other.config() | {"annotations": p.config()["annotations"]}
        check_contains(refusal(runtime, neighbour), "in none of that pod's")
        foreign = p.config()
        foreign["annotations"]["io.kubernetes.cri.sandbox-namespace"] = "theirs"
        check_contains(refusal(runtime, foreign), "another io.kubernetes.cri.sandbox-namespace")
        prying = pod.join(p.config(), "pid", other.pid(other.add()))
        check_contains(refusal(runtime, prying), "not that of a container of this pod")
        with runtime.started(oci.make_config(["sleep", "infinity"])) as plain:
            for target, reason in (
                (plain.id, "not a pod's sandbox"),
                (p.add().id, "not a pod's sandbox"),
                ("../elsewhere", "invalid id"),
                ("nothing", "does not exist"),
            ):
                config = p.config()
                config["annotations"][pod.CONTAINERD[1]] = target
                check_contains(refusal(runtime, config), reason)


def test_what_cannot_be_honoured_is_refused_by_name(runtime: Runtime) -> None:
    check_contains(refusal(runtime, pod.leave(pod.sandbox_config(), "pid")), "hostPID")
    check_contains(refusal(runtime, pod.leave(pod.sandbox_config(), "ipc")), "hostIPC")
    with pod.started(runtime) as p:
        check_contains(refusal(runtime, pod.leave(p.config(), "pid")), "hostPID")
        apart = pod.leave(p.config(), "network", {"type": "network"})
        check_contains(refusal(runtime, apart), "must be in its network namespace")


def test_a_member_is_held_to_its_pods_policy(runtime: Runtime) -> None:
    with host.scratch() as folder:
        rules = {"version": 1, "files": {"deny": ["/etc/shells"]}, "syscalls": {"deny": ["mkdir"]}}
        (folder / "policy.json").write_text(json.dumps(rules))
        with pod.started(runtime.with_flags(f"--policy={folder}/policy.json")) as p:
            script = "cat /etc/shells || mkdir /tmp/d || head -c 4 /etc/passwd"
            ran = runtime.run(p.config(script))
            check_equal(ran.ok(), "root")
            check_contains(ran.stderr, "Permission denied")
            check_contains(ran.stderr, "Operation not permitted")
