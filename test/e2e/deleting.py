"""One `delete` is enough, whatever stands in its way."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from e2e.rootless import in_user_namespace, mapping
from harness import cgroup, host, network, oci, pod, proc
from harness.broken import call_numbers
from harness.checks import check_contains, check_equal, wait_until
from harness.faults import Trial, trial
from harness.host import Word
from harness.remote import fuse_mount, stall, waits_for_fuse
from harness.site import ID, Site, site_for
from harness.stages import held
from harness.user import ordinary_user

TRAP = oci.redoubt_on("trap")
IDLE = ["sleep", "infinity"]
DAC_OVERRIDE = 1 << 1


def describe(t: Trial, args: list[str], *mounts: oci.Config, first_hook: str = ":") -> None:
    """Its last poststop hook adds a line to a file."""
    scripts = first_hook, f"echo >>{t.site.folder}/stopped"
    hooks = {"poststop": [{"path": "/bin/sh", "args": ["sh", "-c", text]} for text in scripts]}
    t.site.bundle(oci.make_config(args, mounts) | {"hooks": hooks})


def start(t: Trial, args: list[str], *mounts: oci.Config, first_hook: str = ":") -> None:
    describe(t, args, *mounts, first_hook=first_hook)
    t.run("create").ok()
    t.run("start").ok()


def poststops(t: Trial) -> int:
    return len((t.site.folder / "stopped").read_text())


def sentry_of(t: Trial) -> int:
    return int(json.loads(t.run("state").ok())["pid"])


def await_nothing_left(site: Site, mounts: int = 0) -> None:
    wait_until(lambda: not site.pids(), "every process has gone")
    site.check_nothing_is_left(mounts)


def check_is_jailed(janitor: int) -> None:
    status = dict(line.split(":\t", 1) for line in proc.read(janitor, "status").splitlines())
    check_equal((status["Seccomp"], int(status["CapPrm"], 16) & ~DAC_OVERRIDE), ("2", 0))
    check_equal(proc.entries(janitor, "root"), [])
    for folder in filter(Path.is_dir, proc.entries(janitor, "fd")):
        assert (folder / ("../" * 9) / "cgroup.procs").exists(), "it can climb out of the cgroups"


def delete_despite_mount(t: Trial, *flags: str) -> int:
    """Returns the process that cannot exit."""
    began = time.monotonic()
    done = t.site.redoubt("delete", *flags, ID)
    assert time.monotonic() - began >= 10, "a server that is only slow gets no time to answer"
    named = re.search(r"warning.*process (\d+) .* waits for the server of a FUSE mount", done.stderr)
    assert done.status == 0 and named, done
    check_equal((t.site.states(), poststops(t)), ([], 1))
    return int(named[1])


def start_on_mount(t: Trial, args: list[str]) -> None:
    start(t, args, oci.bind(t.site.folder / "remote", "/opt/remote", "rw"))
    is_open = "exec", ID, "test", "-e", "/dev/shm/open"
    wait_until(lambda: not t.site.redoubt(*is_open).status, "the file is open")


HOLDER = """sleep infinity & exec 3</opt/remote/file
    trap 'exec 3<&-' USR1; : >/dev/shm/open; wait"""


def test_a_process_that_a_mount_holds_in_its_exit_is_named_and_frees_the_id() -> None:
    with trial(TRAP, governed=False) as t, fuse_mount(t.site) as server:
        start_on_mount(t, ["sh", "-c", HOLDER])
        stall(server)
        t.run("kill").ok()
        stuck = delete_despite_mount(t)
        assert stuck in t.site.pids() and t.site.cgroups()
        [janitor] = t.helper("janitor")
        check_is_jailed(janitor)
        start(t, IDLE)
        server.send_signal(signal.SIGCONT)
        wait_until(lambda: not t.helper("janitor"), "the janitor has finished")
        check_equal(t.site.cgroups(), [])
        t.run("exec").ok()
        t.site.check_delete_cleans_up(mounts=1)
        check_equal(cgroup.folders(f"{t.site.group}/{ID}@1"), [])


def test_a_sentry_that_a_mount_holds_keeps_no_guest_secret_or_broker_alive() -> None:
    """No signal ends Linux's wait to tell a FUSE server that a file is closed."""
    with trial(TRAP) as t, fuse_mount(t.site) as server:
        policy = json.loads((t.site.folder / "policy.json").read_text())
        policy["files"]["write"].append("/dev/shm")
        (t.site.folder / "policy.json").write_text(json.dumps(policy))
        start_on_mount(t, ["sh", "-c", HOLDER])
        sentry = sentry_of(t)
        stall(server)
        t.site.redoubt("kill", ID, "USR1").ok()
        wait_until(lambda: waits_for_fuse(t.site), "the Sentry waits")
        check_equal(delete_despite_mount(t, "--force"), sentry)
        waiting = {f"redoubt-{name}" for name in ("sentry", "janitor", "audit", "timer")}
        wait_until(lambda: set(t.site.processes().values()) == waiting, "the killed stubs have gone")
        t.run("run").ok()
        server.send_signal(signal.SIGCONT)
        await_nothing_left(t.site, mounts=1)


MAPPER = """
import mmap, os, signal
pages = mmap.mmap(os.open("/opt/remote/file", os.O_RDWR), 0)
pages[:] = b"stored\\n"
open("/dev/shm/open", "w")
signal.pause()
"""


def test_a_slow_mount_gets_the_guests_data_before_delete_returns() -> None:
    with trial(TRAP, governed=False) as t, ThreadPoolExecutor(1) as thread:
        with fuse_mount(t.site) as server:
            start_on_mount(t, ["python3", "-Sc", MAPPER])
            stall(server)
            delete = thread.submit(t.run, "delete")
            wait_until(lambda: not t.helper("gofer"), "the sandbox is killed")
            assert t.helper("stub")
            server.send_signal(signal.SIGCONT)
            check_equal((delete.result().status, delete.result().stderr), (0, ""))
            t.site.check_nothing_is_left(mounts=1)
            server.kill()
            assert server.stdout and b"stored\n" in server.stdout.read()


@contextmanager
def intruder(site: Site) -> Iterator["subprocess.Popen[bytes]"]:
    """Another's process in the container's cgroups."""
    with network.background(*IDLE) as process:
        for folder in site.cgroups():
            (folder / "cgroup.procs").write_text(str(process.pid))
        yield process


def test_a_busy_cgroup_goes_by_itself_and_is_not_used_again() -> None:
    with trial(TRAP, governed=False) as t:
        start(t, IDLE)
        with intruder(t.site) as other:
            done = t.run("delete")
            check_equal((done.status, t.site.states(), poststops(t), other.poll()), (0, [], 1, None))
            check_contains(done.stderr, f"still in use by process {other.pid} (sleep)")
            done = t.run("create")
            check_equal(done.status, 0)
            check_contains(done.stderr, "left over from a deleted container")
            check_contains(proc.read(sentry_of(t), "cgroup"), f"/{ID}@1\n")
            assert f"/{ID}\n" not in proc.read(sentry_of(t), "cgroup")
        wait_until(lambda: not t.site.cgroups(), "the cgroup has gone")
        t.run("start").ok()
        t.run("delete").ok()
        check_equal(cgroup.folders(f"{t.site.group}/{ID}@1"), [])
        await_nothing_left(t.site)


def test_a_parent_that_a_killed_create_made_stays_in_use_by_others() -> None:
    with trial(TRAP, governed=False) as t:
        config = oci.make_config(IDLE)
        bundle = t.site.bundle(config, "nested")
        config["linux"]["cgroupsPath"] = f"{t.site.group}/{ID}/inner"
        (bundle / "config.json").write_text(json.dumps(config))
        create: list[Word] = [*t.site.argv, "create", "--bundle", bundle, ID]
        with held(t.site.launcher, create, ["mkdir"]) as killed:
            journal = t.site.root / ID / "redoubt.cgroups"
            while not (journal.exists() and journal.read_text().endswith(f"/{ID}\n")):
                assert killed.advance()
            killed.kill()
        t.site.redoubt("create", "--bundle", bundle, "other").ok()
        warning = t.run("delete").stderr
        check_equal((t.site.states(), t.helper("janitor")), (["other"], []))
        check_contains(warning, "another cgroup is in it")
        done = host.run([*t.site.launcher, *create])
        check_equal((done.status, done.stderr), (0, ""))
        assert "@" not in proc.read(sentry_of(t), "cgroup")


def delegate(group: str, uid: int) -> list[Word]:
    """Returns the words that run a command inside the group."""
    for top in cgroup.folders("/"):
        (top / group.lstrip("/") / "caller").mkdir(parents=True, exist_ok=True)
    host.run(["chown", "-R", str(uid), *cgroup.folders(group)]).ok()
    members = cgroup.folder("unified", f"{group}/caller") / "cgroup.procs"
    return ["sh", "-c", '[ ! -e "$0" ] || echo 0 >"$0"; exec "$@"', members]


def test_an_ordinary_users_busy_cgroup_goes_too() -> None:
    with site_for(TRAP) as site, ordinary_user(TRAP) as user:
        inside = [*delegate(site.group, user.id), *user.redoubt.argv]
        config = in_user_namespace(oci.make_config(IDLE), mapping(0, user.id, 1))
        del config["linux"]["resources"]
        bundle = site.bundle(config).rename(user.home / "bundle")
        host.run([*inside, "create", "--bundle", bundle, ID]).ok()
        with intruder(site):
            user.redoubt("delete", "--force", ID).ok()
            assert site.cgroups()
        wait_until(lambda: not site.cgroups(), "the cgroup has gone")


def check_has_the_name(t: Trial) -> None:
    done = t.run("create")
    check_equal((done.status, done.stderr), (0, ""))
    check_equal(cgroup.of_process("pids", sentry_of(t)), f"{t.site.group}/{ID}")


def test_what_a_killed_janitor_leaves_is_made_anew() -> None:
    with trial(TRAP, governed=False) as t:
        start(t, IDLE)
        with intruder(t.site):
            t.run("delete").ok()
            assert t.kill_helpers("janitor")
        check_has_the_name(t)
        t.site.check_delete_cleans_up()


def test_a_janitor_spares_a_new_cgroup_of_the_same_name() -> None:
    with trial(TRAP, governed=False) as t:
        start(t, IDLE)
        with intruder(t.site):
            t.run("delete").ok()
            [janitor] = t.helper("janitor")
            wait_until(lambda: stops_between_tries(janitor), "the janitor is stopped")
        cgroup.remove(f"{t.site.group}/{ID}")
        check_has_the_name(t)
        made = t.site.cgroups()
        t.run("kill").ok()
        wait_until(lambda: t.site.pids() == {janitor}, "the new cgroup is empty")
        os.kill(janitor, signal.SIGCONT)
        wait_until(lambda: not t.site.pids(), "the janitor has finished")
        check_equal(t.site.cgroups(), made)
        t.site.check_delete_cleans_up()


def stops_between_tries(janitor: int) -> bool:
    os.kill(janitor, signal.SIGCONT)
    proc.stop(janitor)
    waits = {str(call_numbers()[name]) for name in ("poll", "restart_syscall")}
    return proc.read(janitor, "syscall").split()[0] in waits


def test_a_delete_that_was_killed_after_it_left_a_janitor_can_be_repeated() -> None:
    with trial(TRAP, governed=False) as t:
        start(t, IDLE)
        with intruder(t.site):
            with held(t.site.launcher, [*t.site.argv, *t.words("delete")], ["unlinkat"]) as delete:
                delete.advance()
                delete.kill()
            [janitor] = t.helper("janitor")
            t.run("delete").ok()
            check_equal((t.site.states(), poststops(t)), ([], 1))
            wait_until(lambda: t.helper("janitor") == [janitor], "one janitor is enough")
        await_nothing_left(t.site)


def test_a_run_that_ends_long_after_its_deletion_runs_no_hook_on_its_successor() -> None:
    with trial(TRAP, governed=False) as t:
        describe(t, ["true"])
        argv = [*t.site.argv, "run", *t.words("create")[1:]]
        with held(t.site.launcher, argv, ["pidfd_send_signal"]) as run:
            run.advance()
            t.run("delete").ok()
            t.run("create").ok()
            run.release()
            run.finish().ok()
        check_equal((poststops(t), t.status()), (1, "created"))


def test_a_members_run_that_ends_late_kills_none_of_its_successors_processes() -> None:
    with pod.started(TRAP) as p, TRAP.bundle(p.config("true")) as c:
        run = "run", "--bundle", c.bundle, c.id
        with held([], [*TRAP.argv, *run], ["pidfd_send_signal"]) as late:
            late.advance()
            TRAP("delete", "--force", c.id).ok()
            config = json.loads((c.bundle / "config.json").read_text())
            config["process"]["args"] = IDLE
            (c.bundle / "config.json").write_text(json.dumps(config))
            TRAP(*run[:-1], "--detach", c.id).ok()
            late.release()
            late.finish().ok()
        p.sh(c, "true")
        check_equal(p.status(c), "running")


def test_a_sandbox_whose_record_is_lost_is_ended() -> None:
    with trial(TRAP, governed=False) as t:
        record = t.site.root / ID / "redoubt.json"
        for commands, damage in (
            (["create"], ': >"$0"'),
            (["create", "start"], 'truncate -s 100 "$0"'),
            (["create", "start", "pause"], 'rm "$0"; ln -s "$0" "$0"'),
            (["create", "start"], 'rm "$0"'),
        ):
            for command in commands:
                t.run(command).ok()
            host.run(["sh", "-ec", damage, record]).ok()
            is_damaged, done = os.path.lexists(record), t.run("delete")
            check_equal((done.status, "no poststop hook" in done.stderr), (0, is_damaged))
            await_nothing_left(t.site)


def test_a_paused_one_is_ended_though_another_cgroup_is_in_its_own() -> None:
    with trial(TRAP, governed=False) as t:
        for command in "create", "start", "pause":
            t.run(command).ok()
        (t.site.root / ID / "redoubt.json").unlink()
        others = [folder / "other" for folder in t.site.cgroups()]
        for folder in others:
            folder.mkdir()
        done = t.run("delete")
        for folder in others:
            folder.rmdir()
        check_contains(done.stderr, "another cgroup is in it")
        check_equal((done.status, t.site.states()), (0, []))
        wait_until(lambda: not t.site.pids(), "every process has gone")


def test_a_state_folder_that_is_read_only_is_named_and_all_else_goes() -> None:
    with trial(TRAP, governed=False) as t:
        t.site.small_disk(t.site.root, "size=1m")
        start(t, IDLE)
        t.site("mount", "-o", "remount,bind,ro", t.site.root).ok()
        done = t.run("delete")
        check_contains(done.stderr, "read-only file system")
        check_equal((done.status, t.site.cgroups(), t.site.pids(), poststops(t)), (1, [], set(), 1))
        t.site("mount", "-o", "remount,bind,rw", t.site.root).ok()
        t.site.check_delete_cleans_up(mounts=1)


def test_anothers_file_in_the_state_folder_is_named_and_all_else_goes() -> None:
    with trial(TRAP, governed=False) as t:
        start(t, IDLE)
        (t.site.root / ID / "notes").touch()
        check_contains(t.run("delete").stderr, "directory not empty")
        check_equal((t.site.cgroups(), t.site.pids(), poststops(t)), ([], set(), 1))
        check_equal(os.listdir(t.site.root / ID), ["notes"])


def test_a_member_whose_cgroup_is_busy_leaves_its_pod_whole() -> None:
    """Its cgroup is at the top of a hierarchy, which only a capability lets one write in."""
    with pod.started(TRAP) as p:
        member, neighbour = p.add(), p.add()
        with network.background(*IDLE) as other:
            (cgroup.folder("pids", member.id) / "cgroup.procs").write_text(str(other.pid))
            TRAP("delete", "--force", member.id).ok()
            check_equal(pod.processes(member), {other.pid})
        wait_until(lambda: not cgroup.folders(member.id), "the cgroup has gone")
        p.sh(neighbour, "true")


def test_a_lost_bundle_and_a_failing_hook_stop_nothing() -> None:
    with trial(TRAP, governed=False) as t:
        start(t, IDLE, first_hook="exit 3")
        shutil.rmtree(t.site.folder / f"bundle-{ID}")
        done = t.run("delete")
        check_contains(done.stderr, "exit status 3")
        check_equal((done.status, poststops(t)), (0, 1))
        t.site.check_nothing_is_left()


def test_a_hook_that_cannot_exit_is_left_behind_after_its_timeout() -> None:
    with trial(TRAP, governed=False) as t, fuse_mount(t.site) as server:
        script = f"exec 3<{t.site.folder}/remote/file; kill -STOP {server.pid}; exec sleep infinity"
        hook = {"path": "/bin/sh", "args": ["sh", "-c", script], "timeout": 1}
        t.site.bundle(oci.make_config(IDLE) | {"hooks": {"poststop": [hook]}})
        t.run("create").ok()
        done = t.run("delete")
        check_contains(done.stderr, "hook ran past specified timeout")
        check_equal((done.status, t.site.states()), (0, []))
        # On a busy host the time may be up before it has opened the file.
        assert "is killed but" in done.stderr or not waits_for_fuse(t.site), done


def with_numbered_hooks(t: Trial, second: str, args: list[str] = IDLE, **others: list[oci.Config]) -> None:
    """Each of three poststop hooks notes its number, once the container is gone. The second then does more."""
    note = f"test -e {t.site.root}/{ID} || printf $0 >>{t.site.folder}/stopped"
    scripts = note, f"{note}; cd {t.site.folder}; {second}", note
    hooks = [{"path": "/bin/sh", "args": ["sh", "-c", text, str(n)]} for n, text in enumerate(scripts, 1)]
    t.site.bundle(oci.make_config(args) | {"hooks": {"poststop": hooks, **others}})


def noted(t: Trial) -> str:
    return (t.site.folder / "stopped").read_text() if (t.site.folder / "stopped").exists() else ""


def check_nothing_is_owed(t: Trial, hooks_run: str) -> None:
    check_contains(t.site.redoubt("delete", ID).stderr, "does not exist")
    t.site.check_delete_cleans_up()
    check_equal((noted(t), list(t.site.root.glob("@poststop*"))), (hooks_run, []))


KILL_CALLER_ONCE = "if mkdir killed; then kill -KILL $PPID; fi"


def test_a_delete_runs_the_hooks_that_a_killed_command_left() -> None:
    failing: list[oci.Config] = [{"path": "/bin/false"}]
    for command, *flags in map(str.split, ("delete", "delete --force", "run", "create --force")):
        with trial(TRAP, governed=False) as t:
            with_numbered_hooks(t, KILL_CALLER_ONCE, ["true"], prestart=failing if command == "create" else [])
            if command == "delete":
                t.run("create").ok()
            killed = t.run("delete") if command == "delete" else t.site.redoubt(command, *t.words("create")[1:])
            assert killed.status in (-signal.SIGKILL, 128 + signal.SIGKILL), killed
            t.site.redoubt("delete", "--force", "other").ok()
            check_equal((noted(t), t.site.redoubt("list", "-q").ok()), ("12", ""))
            done = t.site.redoubt("delete", *flags, ID)
            check_equal((done.status, done.stderr), (0, ""))
            check_nothing_is_owed(t, "1223")


def test_no_hook_is_lost_wherever_a_delete_is_killed() -> None:
    for call in "renameat", "rmdir", "clone":
        with trial(TRAP, governed=False) as t:
            with_numbered_hooks(t, ":")
            t.run("create").ok()
            with held(t.site.launcher, [*t.site.argv, *t.words("delete")], [call]) as delete:
                assert delete.advance()
                while call != "renameat" and (t.site.root / ID / "redoubt.json").exists():
                    assert delete.advance()
                delete.kill()
            t.site.redoubt("delete", ID).ok()
            check_nothing_is_owed(t, "123")


def test_hooks_that_are_owed_wait_while_a_successor_lives() -> None:
    with trial(TRAP, governed=False) as t:
        with_numbered_hooks(t, KILL_CALLER_ONCE)
        t.run("create").ok()
        t.run("delete")
        t.site.bundle(oci.make_config(IDLE))
        t.run("create").ok()
        t.run("start").ok()
        check_contains(t.site.redoubt("delete", ID).stderr, "not stopped")
        check_equal(noted(t), "12")
        t.run("delete").ok()
        check_nothing_is_owed(t, "1223")


def test_deletes_at_once_run_each_hook_once_and_return_after_the_last() -> None:
    with trial(TRAP, governed=False) as t, ThreadPoolExecutor(1) as thread:
        with_numbered_hooks(t, "! mkdir waits || until [ -e go ]; do sleep 0.01; done")
        t.run("create").ok()
        calls = ["flock", "clock_nanosleep", "exit_group"]
        with held(t.site.launcher, [*t.site.argv, *t.words("delete")], calls) as late:
            try:
                while late.stage != "flock":
                    assert late.advance()
                first = thread.submit(t.run, "delete")
                wait_until(lambda: noted(t) == "12", "the second hook runs")
                t.run("delete").ok()
                while late.stage == "flock":
                    late.advance()
                check_equal((late.stage, noted(t)), ("clock_nanosleep", "12"))
            finally:
                (t.site.folder / "go").touch()
            late.release()
            check_equal((late.finish().status, noted(t), first.result().status), (0, "123", 0))
        check_nothing_is_owed(t, "123")


def test_a_hook_can_ask_about_its_container_and_delete_it() -> None:
    with trial(TRAP, governed=False) as t:
        ours = " ".join(map(str, t.site.argv))
        asks = f"{ours} state {ID}; {ours} list -q; {ours} delete {ID}; {ours} delete -f {ID}; echo $?"
        with_numbered_hooks(t, f"({asks}) >said 2>&1")
        t.run("create").ok()
        check_equal(t.run("delete").stderr, "")
        *refusals, status = (t.site.folder / "said").read_text().splitlines()
        check_equal((["does not exist" in line for line in refusals], status), ([True, True], "0"))
        check_nothing_is_owed(t, "123")
