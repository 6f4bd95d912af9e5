"""Sandboxes of `redoubt do` that have a name or limits, and `attach` and `wait`."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import cgroup, host, sanitizers
from harness.checks import Skip, check_contains, check_equal, wait_until
from harness.host import Completed, Word
from harness.oci import Runtime


@contextmanager
def own_root(redoubt: Runtime) -> Iterator[Runtime]:
    with host.scratch() as folder:
        runtime = redoubt.with_flags("--root", str(folder))
        try:
            yield runtime
        finally:
            for name in runtime("list", "-q").ok().split():
                runtime("delete", "--force", name).ok()
        check_equal([path.name for path in folder.iterdir() if path.name != "@hashes"], [])


@contextmanager
def detached(redoubt: Runtime, *words: Word) -> Iterator[Runtime]:
    """The sandbox is called `box`. The caller's pipes must end although it goes on."""
    with own_root(redoubt) as runtime:
        argv = [*runtime.argv, "do", "--name", "box", "--detach", *words]
        done = subprocess.run(argv, capture_output=True, timeout=host.TIME_LIMIT, check=False)
        check_equal((done.returncode, done.stdout, done.stderr), (0, b"box\n", b""))
        yield runtime


def state(runtime: Runtime, key: str) -> object:
    return json.loads(runtime("state", "box").ok())[key]


def keeper_of(runtime: Runtime) -> int:
    return int(Path(f"/proc/{state(runtime, 'pid')}/stat").read_text().split()[3])


def test_many_calls_share_one_sandbox(redoubt: Runtime) -> None:
    with detached(redoubt, "--env", "A=b", "sleep", "600") as runtime:
        runtime("exec", "box", "sh", "-c", "echo $A >/kept").ok()
        check_equal(runtime("exec", "box", "cat", "/kept").ok(), "b\n")
        check_equal((state(runtime, "status"), runtime("list", "-q").ok()), ("running", "box\n"))
        taken = runtime("do", "--name", "box", "true")
        check_equal(taken, Completed(125, "", "redoubt: container with id exists: box\n"))
        for command in ("ps", "pause", "resume", "kill"):
            runtime(command, "box").ok()
        check_equal([runtime("wait", "box").status for _ in range(2)], [143, 143])
        check_equal(state(runtime, "status"), "stopped")
        runtime("do", "--name", "box", "test", "!", "-e", "/kept").ok()
        check_equal(runtime("list", "-q").ok(), "")


def test_the_cgroup_of_a_killed_caller_is_swept_up(redoubt: Runtime) -> None:
    with own_root(redoubt) as runtime:
        argv = [*runtime.argv, "do", "--pids", "9", "sh", "-c", "echo; exec sleep 600"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as caller:
            assert caller.stdout and caller.stdout.readline()
            (listed,) = json.loads(runtime("list", "-f", "json").ok())
            group = cgroup.of_process("pids", listed["pid"])
            caller.kill()
        os.utime(Path(runtime.argv[-1], listed["id"], "redoubt.ending"), (0, 0))
        runtime("do", "--name", "box", "true").ok()
        check_equal((runtime("list", "-q").ok(), cgroup.folders(group)), ("", []))


def test_a_detached_sandbox_always_ends(redoubt: Runtime) -> None:
    with detached(redoubt, "--ttl", "200ms", "sleep", "600") as runtime:
        check_equal((runtime("wait", "box").status, state(runtime, "status")), (124, "stopped"))
        os.utime(Path(runtime.argv[-1], "box/redoubt.ending"), (0, 0))
        name = runtime("do", "--detach", "sleep", "600").ok()
        check_equal(runtime("list", "-q").ok(), name)
    with detached(redoubt, "sleep", "600") as runtime:
        os.kill(keeper_of(runtime), signal.SIGKILL)
        check_equal(runtime("wait", "box").status, 137)
        wait_until(lambda: state(runtime, "status") == "stopped", "the sandbox has gone")


def test_a_paused_sandbox_ends_too(redoubt: Runtime) -> None:
    with detached(redoubt, "--ttl", "1s", "sleep", "600") as runtime:
        if runtime("pause", "box").status != 0:
            raise Skip("the sandbox ended before it could be paused")
        check_equal((runtime("wait", "box").status, state(runtime, "status")), (124, "stopped"))


def test_the_keeper_is_confined(redoubt: Runtime) -> None:
    with detached(redoubt, "sleep", "600") as runtime:
        keeper = Path(f"/proc/{keeper_of(runtime)}")
        for line in ("Name:\tredoubt-keeper\n", "Seccomp:\t2\n", f"CapPrm:\t{0:016}\n"):
            check_contains((keeper / "status").read_text(), line)
        check_equal(list((keeper / "root").iterdir()), [])


def test_a_named_sandbox_can_stay_with_its_caller(redoubt: Runtime) -> None:
    with own_root(redoubt) as runtime:
        argv = [*runtime.argv, "do", "--name", "box", "sh", "-c", "echo; read status; exit $status"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
            assert caller.stdout and caller.stdout.readline()
            check_contains(runtime("attach", "box").stderr, "--detach")
            runtime("exec", "box", "true").ok()
            caller.communicate(b"9\n")
        check_equal((caller.returncode, runtime("list", "-q").ok()), (9, ""))


def test_attach_reaches_a_warm_interpreter(redoubt: Runtime) -> None:
    with detached(redoubt, "sh") as runtime:
        runtime("attach", "--linger", "1ms", "box", stdin="x=41\n").ok()
        argv = [*runtime.argv, "attach", "box"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as first:
            assert first.stdin and first.stdout and first.stdin.write(b"echo $((x += 1))\n")
            check_equal(first.stdout.readline(), b"42\n")
            check_equal(runtime("attach", "box").stderr, "redoubt: another process is attached\n")
            first.kill()
        last = runtime("attach", "--linger", "2m", "box", stdin="echo $x >&2; exit 3\n")
        check_equal(last, Completed(3, "", "42\n"))


def test_output_waits_for_attach_and_never_holds_the_guest_up(redoubt: Runtime) -> None:
    with detached(redoubt, "sh", "-c", "seq 500000; echo err >&2; exit 4") as runtime:
        check_equal(runtime("wait", "box").status, 4)
        result = runtime("attach", "box")
        check_equal((result.status, result.stderr), (4, "err\n"))
        assert "".join(f"{n}\n" for n in range(1, 500001)).endswith(result.stdout)
        assert 1 << 20 <= len(result.stdout) < 2 << 20
        check_equal(runtime("attach", "box"), Completed(4, "", ""))


def test_bad_requests_leave_nothing(redoubt: Runtime) -> None:
    bad = "--name=../x --ttl=0 --ttl=soon --memory=1k --memory=-1 --memory=9999999t --cpus=0.001"
    with own_root(redoubt) as runtime:
        for flag in (*bad.split(), "--cpus=1e3", "--pids=0", "--pids=1.5"):
            result = runtime("do", "--detach", flag, "true")
            check_equal((result.status, result.stdout), (125, ""))
            check_contains(result.stderr, flag.split("=")[0] + ": ")
        check_equal(runtime("do", "--ttl", "1m", "true").status, 125)
        check_equal(runtime("do", "--detach", "nonesuch").status, 127)
        for command in ("wait", "attach"):
            check_equal(runtime(command, "box"), Completed(125, "", "redoubt: container does not exist\n"))
        check_equal(runtime("list", "-q").ok(), "")


def test_a_read_that_meets_the_memory_limit_kills_only_the_reader(redoubt: Runtime) -> None:
    hog = ("dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1")
    with detached(redoubt, "--memory", str(sanitizers.with_room(48 << 20)), "sleep", "600") as runtime:
        for _ in range(10):
            check_equal(runtime("exec", "box", *hog).status, 137)
        check_equal(runtime("exec", "box", "echo", "alive").ok(), "alive\n")


def test_limits_are_enforced(redoubt: Runtime) -> None:
    limits = ("--memory", str(sanitizers.with_room(48 << 20)), "--cpus", "0.5", "--pids", "8")
    forks = "for i in $(seq 20); do sleep 600 & echo; done"
    with detached(redoubt, *limits, "sleep", "600") as runtime:
        group = cgroup.of_process("cpu", int(str(state(runtime, "pid"))))
        quota = cgroup.folder("cpu", group) / ("cpu.max" if cgroup.UNIFIED else "cpu.cfs_quota_us")
        check_equal(quota.read_text().split()[0], "50000")
        hog = runtime("exec", "box", "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1")
        check_equal(hog.status, 137)
        result = runtime("exec", "box", "sh", "-c", forks)
        check_equal(result.stdout.count("\n"), 6)
        check_contains(result.stderr, "fork")
    assert not quota.exists()
