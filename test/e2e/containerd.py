"""The shim under a real containerd, driven by ctr."""

import json
import os
import random
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import cgroup, host, oci, sanitizers, ttrpc
from harness.checks import check_contains, check_equal, wait_until
from harness.containerd import IMAGE, Box, own_containerd, run_flags, shared_containerd, task
from harness.containerd import RUNTIME_TYPE, SHIM, archive, memory_in, unique, wait_until_none
from harness.host import Completed
from harness.oci import Config, Runtime
from harness.terminal import check_interactive, on_terminal

SLEEP = ("sleep", "3600")


def flags_for(box: Box, redoubt: Runtime) -> list[str]:
    return run_flags(box, f'platform = "{redoubt.name}"\n')


def with_debian() -> list[str]:
    return ["--mount", f"type=bind,src={host.debian_root()}/usr,dst=/usr,options=rbind:ro"]


def execute(box: Box, name: str, *command: str, stdin: str = "") -> Completed:
    return box.ctr("task", "exec", "--exec-id", unique("exec"), name, *command, stdin=stdin)


def status_of(box: Box, name: str) -> str:
    rows = (line.split() for line in box.ctr("task", "list").ok().splitlines())
    return next((row[2] for row in rows if row[0] == name), "")


def await_status(box: Box, name: str, status: str) -> None:
    wait_until(lambda: status_of(box, name) == status, f"the task is {status or 'gone'}", 120, 0.1)


def metrics_of(box: Box, name: str) -> Config:
    metrics: Config = json.loads(box.ctr("task", "metrics", "--format", "json", name).ok())
    return metrics


def socket_of(box: Box, name: str) -> Path:
    bundle = box.folder / "run/containerd/io.containerd.runtime.v2.task/default" / name
    return box.folder / (bundle / "address").read_text().removeprefix("unix:///")


class Events:
    def __init__(self, path: Path) -> None:
        self.path = path

    def of(self, name: str) -> list[tuple[str, dict[str, object]]]:
        found = re.findall(r" /tasks/(\S+) (\{.*\})\n", self.path.read_text())
        return [(topic, json.loads(text)) for topic, text in found if f'"{name}"' in text]

    def until(self, name: str, topic: str) -> list[tuple[str, dict[str, object]]]:
        wait_until(lambda: topic in dict(self.of(name)), f"there is the event {topic}", 120)
        return self.of(name)


@contextmanager
def events_in(box: Box) -> Iterator[Events]:
    path = box.folder / "home" / unique("events")

    def subscribed() -> bool:
        box.ctr("namespace", "label", "default", "probe=1").ok()
        return "/namespaces/update" in path.read_text()

    # The shell ends ctr when its input closes: a signal of ours would not pass into the box.
    argv = box.argv("sh", "-c", "ctr events & read _; kill $!; wait")
    with path.open("w") as log, subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=log):
        wait_until(subscribed, "ctr follows the events", 120)
        yield Events(path)


def test_run(redoubt: Runtime) -> None:
    box, name = shared_containerd(), unique("task")
    script = "uname -r; seq 100000; echo oops >&2; exit 3"
    done = box.ctr("run", "--rm", *flags_for(box, redoubt), IMAGE, name, "sh", "-c", script)
    release, *numbers = done.stdout.split()
    check_contains(release, "redoubt")
    check_equal((done.status, done.stderr), (3, "oops\n"))
    check_equal(numbers, [str(n + 1) for n in range(100000)])
    wait_until_none(box, [name])


def test_terminals(redoubt: Runtime) -> None:
    box = shared_containerd()
    flags = [*flags_for(box, redoubt), *with_debian()]
    with task(box, flags, *SLEEP) as name:
        for words in (
            ["run", "--rm", "--tty", *flags, IMAGE, unique("task")],
            ["task", "exec", "--tty", "--exec-id", "shell", name],
        ):
            # ctr would have its own terminal add a second carriage return to each line.
            ctr = box.argv("sh", "-c", 'stty -onlcr; exec ctr "$@"', "sh")
            with on_terminal([*ctr, *words, "bash", "--norc"]) as (terminal, client):
                terminal.expect("# ")
                # ctr gives the first size after the start, and only then listens for changes.
                terminal.type("until [ \"$(stty size)\" = '24 80' ]; do sleep .1; done; echo =$?\n")
                terminal.expect("=0\r\n")
                check_interactive(terminal, "/dev/pts/0")
                check_equal(client.wait(host.TIME_LIMIT), 7)


def test_life_of_a_task(redoubt: Runtime) -> None:
    box = shared_containerd()
    flags = [*flags_for(box, redoubt), "--memory-limit", str(64 << 20)]
    script = "trap 'exit 5' TERM; touch /ready; sleep 3600 & wait"
    with events_in(box) as events, task(box, flags, "sh", "-c", script) as name:
        script = "until [ -e /ready ]; do sleep .1; done; wc -c; echo oops >&2; exit 4"
        done = execute(box, name, "sh", "-c", script, stdin="x" * 300000)
        check_equal(done, Completed(4, "300000\n", "oops\n"))
        assert len(box.ctr("task", "ps", name).ok().splitlines()) > 1
        metrics = metrics_of(box, name)
        used, limit = memory_in(metrics)
        assert 0 < used < limit == 64 << 20 and metrics["pids"]["current"] > 0, metrics
        box.ctr("task", "pause", name).ok()
        check_equal(status_of(box, name), "PAUSED")
        check_contains(execute(box, name, "true").stderr, "paused")
        box.ctr("task", "resume", name).ok()
        check_contains(box.ctr("task", "delete", name).stderr, "failed precondition")
        box.ctr("task", "kill", name).ok()
        await_status(box, name, "STOPPED")
        check_contains(box.ctr("task", "kill", name).stderr, "not found")
        box.ctr("task", "delete", name)
        seen = events.until(name, "delete")[:9]
        order = "create start exec-added exec-started exit paused resumed exit delete"
        check_equal([topic for topic, _ in seen], order.split())
        check_equal([event["exit_status"] for _, event in seen if "exit_status" in event], [4, 5, 5])
    wait_until_none(box, [name])


def test_execs_exit_before_their_container() -> None:
    box = shared_containerd()
    with events_in(box) as events, task(box, run_flags(box), *SLEEP) as name:
        for exec_id in ("first", "second"):
            box.ctr("task", "exec", "--detach", "--exec-id", exec_id, name, *SLEEP).ok()
        box.ctr("task", "kill", "--exec-id", "first", "--signal", "USR1", name).ok()
        events.until(name, "exit")
        box.ctr("task", "pause", name).ok()
        box.ctr("task", "kill", "--signal", "KILL", name).ok()
        await_status(box, name, "STOPPED")
        box.ctr("task", "delete", name)
        seen = events.until(name, "delete")
        exits = [(event["id"], event["exit_status"]) for topic, event in seen if topic == "exit"]
        check_equal(exits[:3], [("first", 138), ("second", 137), (name, 137)])


def test_lack_of_memory_is_told_before_the_exit() -> None:
    box, name = shared_containerd(), unique("task")
    flags = [*run_flags(box), "--memory-limit", str(sanitizers.with_room(32 << 20))]
    with events_in(box) as events:
        hog = "dd if=/dev/zero of=/dev/null bs=1G count=1".split()
        check_equal(box.ctr("run", "--rm", *flags, IMAGE, name, *hog).status, 137)
        topics = list(dict(events.until(name, "delete")))
        check_equal([topic for topic in topics if topic != "start"], ["create", "oom", "exit", "delete"])


def test_logging_to_a_file_and_to_a_program() -> None:
    box = shared_containerd()
    folder = box.folder / "home" / unique("logs")
    logger = folder.with_suffix(".sh")
    host.write_script(
        logger, '#!/bin/sh\nexec 5>&- >"$2"; echo $CONTAINER_NAMESPACE $CONTAINER_ID $1; cat <&3; cat <&4\n'
    )
    for uri, log, first in (
        (f"file://{folder}/new%20folder/log", folder / "new folder/log", ""),
        (f"binary://{logger}?to={folder}/a+b", folder / "a b", "default {} to\n"),
    ):
        with task(box, [*run_flags(box), "--log-uri", uri], "sh", "-c", "echo out; echo err >&2") as name:
            lines = sorted(f"{first.format(name)}out\nerr\n".splitlines())
            wait_until(lambda: log.exists() and sorted(log.read_text().splitlines()) == lines, uri, 120)


def test_a_logger_of_the_second_version_must_say_that_it_is_ready() -> None:
    box = shared_containerd()
    logger = box.folder / "home" / unique("logger")
    log = logger.with_suffix(".log")
    flags = [*run_flags(box), "--log-uri", f"binary-v2://{logger}"]
    host.write_script(logger, f"#!/bin/sh\necho >&5; exec cat <&3 >{log}\n")
    with task(box, flags, "echo", "out"):
        wait_until(lambda: log.exists() and log.read_text() == "out\n", "it is logged", 120)
    host.write_script(logger, "#!/bin/sh\n")
    name = unique("task")
    check_contains(box.ctr("run", "--rm", *flags, IMAGE, name, "true").stderr, "before it was ready")
    wait_until_none(box, [name])


def test_options_reach_the_runtime() -> None:
    box = shared_containerd()
    log, root = (box.folder / "home" / unique(kind) for kind in ("log", "root"))
    options = f"# Mine.\r\nstrace = true\r\nlog = '{log}'\r\nRoot = \"{root}\"\r\n"
    with task(box, run_flags(box, options), *SLEEP) as name:
        assert (root / "default" / name).is_dir()
        wait_until(lambda: "getuid" in log.read_text(), "the guest's calls are logged")


def test_an_image_of_many_layers() -> None:
    """Their paths together are longer than the options of a mount may be."""
    box, image = shared_containerd(), "localhost/deep:1"
    layers = [archive({f"layer{n}": b"", "top": b"%d" % n}, {}) for n in range(60)]
    box.import_image("default", image, more_layers=layers)
    script = "ls /layer* | wc -l; cat /top"
    check_equal(box.ctr("run", "--rm", *run_flags(box), image, unique("task"), "sh", "-c", script).ok(), "60\n59")


def test_checkpoint_and_restore() -> None:
    """Only the sandbox's memory has the note, and only the first process can answer."""
    box, copy, saved = shared_containerd(), unique("task"), unique("localhost/saved")
    script = "trap 'echo $note >/dev/shm/answer' USR1; note=$(cat /proc/sys/kernel/random/uuid)"
    script += "; echo $note >/dev/shm/note; while :; do sleep .1; done"
    read = 'until [ -s "$0" ]; do sleep .1; done; cat "$0"'
    with events_in(box) as events, task(box, ["--runtime", RUNTIME_TYPE], "sh", "-c", script) as name:
        note = execute(box, name, "sh", "-c", read, "/dev/shm/note").ok()
        box.ctr("container", "checkpoint", "--rw", "--task", name, saved).ok()
        events.until(name, "checkpointed")
        check_equal(status_of(box, name), "RUNNING")
    try:
        box.ctr("container", "restore", "--rw", "--live", copy, saved).ok()
        box.ctr("task", "kill", "--signal", "USR1", copy).ok()
        check_equal(execute(box, copy, "sh", "-c", read, "/dev/shm/answer").ok(), note)
    finally:
        box.ctr("task", "delete", "--force", copy)
        box.ctr("container", "delete", copy)
    wait_until_none(box, [name, copy])


def generic_options(body: str) -> bytes:
    return ttrpc.encode({1: "runtimeoptions.v1.Options", 2: ttrpc.encode({3: body})})


def test_it_describes_itself_to_containerd_2() -> None:
    def info(body: str) -> subprocess.CompletedProcess[bytes]:
        argv = [str(host.build_folder() / SHIM), "-info"]
        return subprocess.run(argv, input=generic_options(body), capture_output=True, timeout=host.TIME_LIMIT)

    reply = ttrpc.Message(info("ConfigPath = ''\nSystemdCgroup = false\nplatform = 'ptrace'\n").stdout)
    check_equal(reply.text(1), "io.containerd.redoubt.v1")
    check_contains(json.loads(reply.part(4).text(2))["ociVersionMin"], "1.")
    check_contains(info("platform = 'neither'").stderr.decode(), "expected trap or ptrace")


def test_options_that_containerd_has_dropped_are_missed() -> None:
    """Of a handler's inline options, containerd 1.6 passes on only the type."""
    box = shared_containerd()
    with task(box, run_flags(box), *SLEEP) as name, closing(ttrpc.Client(socket_of(box, name))) as shim:
        reply = shim.call("Create", {1: "other", 2: "/absent", 10: generic_options("")})
        check_contains(reply.text, "containerd passed on nothing")


def test_a_kill_does_not_wait_for_the_exit_of_an_exec() -> None:
    """A broken Sentry may never tell an exec's stand-in of the end."""
    box = shared_containerd()
    runtime = box.folder / "home" / unique("runtime")
    lingering = 'while [ "$1" != --pid-file ]; do shift; done; sleep 3600 <&- >&- 2>&- & printf $! >"$2"'
    host.write_script(runtime, f'#!/bin/sh\ncase " $* " in *" exec "*) {lingering};; *) exec redoubt "$@";; esac\n')
    with task(box, run_flags(box, f"binary = '{runtime}'"), *SLEEP) as name:
        box.ctr("task", "exec", "--detach", "--exec-id", "lingers", name, "true").ok()
        box.ctr("task", "kill", "--signal", "KILL", name).ok()
        await_status(box, name, "STOPPED")


def test_start_and_delete_as_containerd_2_calls_them() -> None:
    """The shim's events find no containerd, as while that restarts."""
    config = oci.make_config(["sh", "-c", "exit 7"])
    name = unique("task")
    config["linux"]["cgroupsPath"] = f"/{name}"
    with host.scratch() as bundle, TemporaryDirectory(dir="/tmp") as short:
        (bundle / "config.json").write_text(json.dumps(config))

        def verb(word: str, given: bytes = b"") -> bytes:
            argv = [str(host.build_folder() / SHIM), "-namespace", "n", "-address", f"{short}/away", "-id", name, word]
            return subprocess.run(argv, input=given, cwd=bundle, stdout=subprocess.PIPE, check=True).stdout

        socket = Path(verb("start", ttrpc.encode({1: name, 2: "n", 9: f"{short}/s"})).decode().removeprefix("unix://"))
        with closing(ttrpc.Client(socket)) as shim:
            daemon = shim.call("Connect", {1: name}).ok().number(1)
            try:
                check_equal(socket.parent, Path(short, "s"))
                options = generic_options(f"root = '{bundle}/state'")
                pid = shim.call("Create", {1: name, 2: str(bundle), 10: options}).ok().number(1)
                shim.call("Start", {1: name}).ok()
                check_equal(shim.call("Wait", {1: name}).ok().number(1), 7)
                check_equal(shim.call("Pids", {1: name}).ok().part(1).number(1), pid)
            finally:
                os.kill(daemon, signal.SIGKILL)
                wait_until(lambda: bool(verb("delete")) and not socket.exists(), "its socket is removed")
        check_equal(cgroup.folders(name), [])


def test_the_default_options_hold_where_none_are_named() -> None:
    with own_containerd() as box:
        box.inside("mkdir", "-p", "/etc/containerd").ok()
        (box.folder / "home/policy.json").write_text('{"version": 1, "files": {"deny": ["/etc/passwd"]}}')
        box.inside("redoubt", "install", "containerd", "--policy", "policy.json").ok()
        done = box.ctr("run", "--rm", "--runtime", RUNTIME_TYPE, IMAGE, "one", "cat", "/etc/passwd")
        check_contains(done.stderr, "Permission denied")


def test_a_failed_start_names_its_cause_and_leaves_nothing() -> None:
    box = shared_containerd()
    for options, program, cause in (
        ("", "absent", "executable file not found"),
        ("platfrom = 'trap'", "true", "flag provided but not defined: --platfrom"),
        ("\nplatform = trap", "true", "line 2: expected a value"),
        ("binary = '/absent'", "true", "run /absent: no such file"),
    ):
        name = unique("task")
        done = box.ctr("run", "--rm", *run_flags(box, options), IMAGE, name, program)
        check_contains(done.stderr, cause)
        wait_until_none(box, [name])
    with task(box, run_flags(box), *SLEEP) as name:
        check_contains(execute(box, name, "absent").stderr, "executable file not found")
        check_equal(execute(box, name, "echo", "still").ok(), "still\n")


def test_bad_frames_get_errors_and_harm_nothing() -> None:
    box = shared_containerd()
    with task(box, run_flags(box), *SLEEP) as name, closing(ttrpc.Client(socket_of(box, name))) as shim:
        state = ttrpc.request("State", ttrpc.encode({1: name}))
        for body, kind, code in (
            (bytes((4 << 20) + 1), ttrpc.REQUEST, ttrpc.EXHAUSTED),
            (b"\xff" * 20, ttrpc.REQUEST, ttrpc.INVALID),
            (state[:-3], ttrpc.REQUEST, ttrpc.INVALID),
            (state, 9, ttrpc.INVALID),
            (b"", ttrpc.REQUEST, ttrpc.UNIMPLEMENTED),
            (ttrpc.request("Absent", b""), ttrpc.REQUEST, ttrpc.UNIMPLEMENTED),
            (ttrpc.request("Kill", b"\x0a\x7f"), ttrpc.REQUEST, ttrpc.INVALID),
            (ttrpc.request("State", ttrpc.encode({1: b"\xff\n"})), ttrpc.REQUEST, ttrpc.NOT_FOUND),
            (ttrpc.request("Create", b""), ttrpc.REQUEST, ttrpc.INVALID),
            (ttrpc.request("Exec", ttrpc.encode({1: name})), ttrpc.REQUEST, ttrpc.INVALID),
            (ttrpc.request("Update", ttrpc.encode({1: name})), ttrpc.REQUEST, ttrpc.INVALID),
            (ttrpc.request("Kill", ttrpc.encode({1: name, 3: 999})), ttrpc.REQUEST, ttrpc.INVALID),
        ):
            stream, reply = shim.send(body, kind), shim.receive()
            check_equal((body[:40], reply.stream, reply.code), (body[:40], stream, code))
        chance = random.Random(1)
        for _ in range(300):
            damaged = bytearray(state)
            damaged[chance.randrange(len(state))] = chance.randrange(256)
            check_equal(shim.send(bytes(damaged)), shim.receive().stream)
        with closing(ttrpc.Client(socket_of(box, name))) as other:
            other.send(b"", length=0xFFFFFFFF)
            check_equal(other.receive().code, ttrpc.EXHAUSTED)
        with closing(ttrpc.Client(socket_of(box, name))) as other:
            other.send(state[:5], length=len(state))
        check_equal(shim.call("State", {1: name}).ok().number(4), 2)
        check_equal(execute(box, name, "echo", "alive").ok(), "alive\n")


def test_calls_overlap() -> None:
    box = shared_containerd()
    with task(box, run_flags(box), *SLEEP) as name, closing(ttrpc.Client(socket_of(box, name))) as shim:
        target = ttrpc.encode({1: name})
        waits = {shim.send(ttrpc.request("Wait", target, version=3)) for _ in range(20)}
        shim.send(ttrpc.request("Wait", target, timeout_ns=1000))
        check_equal(shim.receive().code, ttrpc.DEADLINE)
        limits = ttrpc.encode({2: json.dumps({"pids": {"limit": 50}})})
        shim.call("Update", {1: name, 2: limits}).ok()
        assert 50 <= metrics_of(box, name)["pids"]["limit"] < 1000
        shim.call("Shutdown", {1: name}).ok()
        kill = shim.send(ttrpc.request("Kill", ttrpc.encode({1: name, 3: signal.SIGKILL})))
        replies = [shim.receive() for _ in range(len(waits) + 1)]
        check_equal({r.stream: r.ok().number(1) for r in replies}, dict.fromkeys(waits, 137) | {kill: 0})


def test_tasks_survive_a_restart_of_containerd() -> None:
    with own_containerd() as box:
        empty = box.footprint()
        with task(box, run_flags(box), *SLEEP) as stays, task(box, run_flags(box), *SLEEP) as ends:
            execute(box, stays, "sh", "-c", "echo kept >/dev/shm/note").ok()
            box.restart_containerd()
            check_equal(execute(box, stays, "cat", "/dev/shm/note").ok(), "kept\n")
            with events_in(box) as events:
                box.ctr("task", "kill", "--signal", "KILL", ends).ok()
                check_equal(dict(events.until(ends, "exit"))["exit"]["exit_status"], 137)
            check_equal(status_of(box, stays), "RUNNING")
        wait_until_none(box, [SHIM, "task-", "state: ", "mount: "], but=empty)


def test_a_killed_shim_or_sentry_is_an_exit() -> None:
    box = shared_containerd()
    for victim in ("shim", "sentry"):
        with events_in(box) as events, task(box, run_flags(box), *SLEEP) as name:
            box.ctr("task", "exec", "--detach", "--exec-id", "other", name, *SLEEP).ok()
            socket = socket_of(box, name)
            if victim == "shim":
                os.kill(box.shims(name)[0].pid, signal.SIGKILL)
                await_status(box, name, "")
            else:
                pid = dict(events.until(name, "start"))["start"]["pid"]
                box.inside("kill", "-KILL", str(pid)).ok()
                await_status(box, name, "STOPPED")
                box.ctr("task", "delete", name)
            last = dict(events.until(name, "delete"))["exit"]
            check_equal((last["id"], last["exit_status"]), (name, 137))
            wait_until_none(box, [name, socket.name])
