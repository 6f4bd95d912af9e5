"""What the host can see of the boundary: filters, capabilities, roots, and an idle sandbox."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import cgroup, filters, host, oci, proc
from harness.checks import Skip, check_contains, check_equal, wait_until
from harness.faults import trial
from harness.oci import Container, Runtime
from harness.site import ID

STUB_CALLS_MAX, HOST_CALLS_MAX = 10, 55
RULES = {"trap": ("sentry", "stub"), "ptrace": ("tracer", "tracee")}
SECCOMP_MODE_FILTER = "2"
CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_SYS_ADMIN = 16, 17, 21
CHOWN, DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER, FSETID = (1 << bit for bit in range(5))
NET_BIND_SERVICE, SYS_PTRACE, SETFCAP = 1 << 10, 1 << 19, 1 << 31
FOR_FILES = CHOWN | DAC_OVERRIDE | FOWNER | FSETID | SETFCAP | SYS_PTRACE
# The most that docs/security.md gives each process. The others have none.
CAPABILITIES = {"gofer": FOR_FILES, "deputy": FOR_FILES, "broker": NET_BIND_SERVICE, "vault": DAC_READ_SEARCH}
FORBIDDEN = set(
    """socket socketpair connect bind execve execveat open openat openat2 creat stat lstat statx
    newfstatat access faccessat faccessat2 readlink readlinkat chdir chroot mkdir mkdirat mknod
    mknodat link linkat symlink symlinkat unlink unlinkat rmdir rename renameat renameat2 truncate
    chmod fchmodat chown lchown fchownat mount umount2 pivot_root open_by_handle_at
    inotify_add_watch setns unshare bpf io_uring_setup userfaultfd""".split()
)
# A thread, a child that was forked and one that was executed, all asleep.
SLEEPERS = """
import os, select, subprocess, threading
threading.Thread(target=threading.Event().wait).start()
subprocess.Popen(["sleep", "infinity"])
if os.fork():
    open("/tmp/ready", "w").close()
select.select([os.pipe()[0]], [], [])
"""


@dataclass(frozen=True)
class Sandbox:
    container: Container
    sentry: int
    processes: set[int]

    def threads(self) -> list[dict[str, str]]:
        paths = (path for pid in self.processes for path in Path(f"/proc/{pid}/task").iterdir())
        return [read_status(path) for path in paths]


def read_status(task: Path) -> dict[str, str]:
    fields = (line.partition(":") for line in (task / "status").read_text().splitlines())
    return {key: value.strip() for key, _, value in fields}


def context_switches(group: str) -> dict[Path, tuple[str, str]]:
    pids = cgroup.processes("pids", group)
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}").glob("task/*"))
    statuses = {task: read_status(task) for task in tasks}
    return {
        task: (status["voluntary_ctxt_switches"], status["nonvoluntary_ctxt_switches"])
        for task, status in statuses.items()
    }


def has_work(group: str) -> bool:
    """A thread that waits for a processor or a disk makes no switch either."""
    return any(proc.thread_states(pid) & {"R", "D"} for pid in cgroup.processes("pids", group))


def is_still(group: str, seconds: float) -> bool:
    try:
        before = context_switches(group)
        time.sleep(seconds)
        return not has_work(group) and context_switches(group) == before
    except (FileNotFoundError, ProcessLookupError):
        return False


@contextmanager
def fenced(redoubt: Runtime) -> Iterator[tuple[Runtime, str]]:
    """A runtime that starts in a new cgroup, so that nothing it leaves running is overlooked."""
    group = f"/redoubt-test-{uuid.uuid4().hex[:12]}"
    caller = cgroup.folder("pids", f"{group}/caller")
    caller.mkdir(parents=True)
    enter = ("sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(caller))
    try:
        yield Runtime(redoubt.name, enter + redoubt.argv), group
        wait_until(lambda: not cgroup.processes("pids", group), "delete has left no process")
    finally:
        cgroup.remove(group)


@contextmanager
def sleeping_sandbox(runtime: Runtime, group: str) -> Iterator[Sandbox]:
    """It has an exec too, since that has a host process of its own."""
    config = oci.make_config(["python3", "-c", SLEEPERS])
    config["linux"]["cgroupsPath"] = f"{group}/container"
    with runtime.started(config) as made:
        wait_until(lambda: runtime("exec", made.id, "ls", "/tmp/ready").status == 0, "it is ready")
        runtime("exec", "--detach", made.id, "sleep", "infinity").ok()
        wait_until(lambda: is_still(group, 0.5), "the sandbox has settled")
        yield Sandbox(made, runtime.state(made)["pid"], cgroup.processes("pids", group))


@contextmanager
def observed(redoubt: Runtime) -> Iterator[Sandbox]:
    with fenced(redoubt) as (runtime, group), sleeping_sandbox(runtime, group) as sandbox:
        assert sandbox.sentry in sandbox.processes
        yield sandbox


def test_every_thread_has_a_filter(redoubt: Runtime) -> None:
    with observed(redoubt) as sandbox:
        for thread in sandbox.threads():
            locked = thread["Name"], thread["Seccomp"], thread["NoNewPrivs"]
            check_equal(locked, (thread["Name"], SECCOMP_MODE_FILTER, "1"))


def test_only_the_gofer_has_capabilities(redoubt: Runtime) -> None:
    with observed(redoubt) as sandbox:
        privileged = [thread for thread in sandbox.threads() if int(thread["CapPrm"], 16)]
        check_equal(len({thread["Tgid"] for thread in privileged}), 1)
        for thread in privileged:
            assert not same_pid_namespace(int(thread["Tgid"]), sandbox.sentry)
            for capability in (CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_SYS_ADMIN):
                assert not int(thread["CapPrm"], 16) >> capability & 1, thread


def same_pid_namespace(*pids: int) -> bool:
    return len({os.readlink(f"/proc/{pid}/ns/pid") for pid in pids}) == 1


def test_no_process_sees_the_hosts_root(redoubt: Runtime) -> None:
    with observed(redoubt) as sandbox:
        for pid in sandbox.processes:
            for start in ("root", "cwd" + "/.." * 16):
                marker = f"/proc/{pid}/{start}{sandbox.container.bundle}/config.json"
                assert not os.path.exists(marker), marker


def test_the_sentry_and_its_stubs_have_an_empty_root(redoubt: Runtime) -> None:
    with observed(redoubt) as sandbox:
        check_equal(read_status(Path(f"/proc/{sandbox.sentry}"))["NSpid"].split()[-1], "1")
        inside = [pid for pid in sandbox.processes if same_pid_namespace(pid, sandbox.sentry)]
        assert len(inside) > 4, "each guest process has a stub"
        for pid in inside:
            for place in ("root", "root/..", "cwd", "cwd/.."):
                check_equal(os.listdir(f"/proc/{pid}/{place}"), [])


@contextmanager
def with_every_helper(redoubt: Runtime) -> Iterator[dict[int, str]]:
    """The roles by pid. The deputy is there only where the host has Landlock."""
    with trial(redoubt) as t:
        t.run("run detached").ok()
        t.site.redoubt("exec", "--detach", ID, "sleep", "infinity").ok()

        def all_are_filtered() -> bool:
            tasks = ((pid, task.name) for pid in t.site.pids() for task in proc.entries(pid, "task"))
            return all("Seccomp:\t2\n" in proc.read(pid, f"task/{tid}/status") for pid, tid in tasks)

        wait_until(lambda: all_are_filtered() and is_still(t.site.group, 0.1), "each rests behind a filter")
        roles = {pid: name.removeprefix("redoubt-") for pid, name in t.site.processes().items()}
        assert set(roles.values()) > {"sentry", "stub", "gofer", "broker", "vault", "audit", "timer"}, roles
        yield roles


def test_every_helper_of_a_policy_is_jailed(redoubt: Runtime) -> None:
    with with_every_helper(redoubt) as roles:
        for pid, role in roles.items():
            for thread in map(read_status, proc.entries(pid, "task")):
                beyond = int(thread["CapPrm"], 16) & ~CAPABILITIES.get(role, 0)
                check_equal((role, beyond, thread["NoNewPrivs"]), (role, 0, "1"))
            for start in "root", "cwd" + "/.." * 16:
                assert not os.path.exists(f"/proc/{pid}/{start}{__file__}"), role
                assert CAPABILITIES.get(role) == FOR_FILES or not os.listdir(f"/proc/{pid}/{start}"), role


def test_the_sentry_can_name_no_process_but_its_stubs(redoubt: Runtime) -> None:
    """It may kill, and read memory. `kill(0)` reaches a process group in every pid namespace."""
    with with_every_helper(redoubt) as roles:
        (sentry,) = (pid for pid, role in roles.items() if role == "sentry")
        by_number = {role for pid, role in roles.items() if same_pid_namespace(pid, sentry)}
        check_equal(by_number, {"sentry", "stub"})
        depths = {pid: len(read_status(Path(f"/proc/{pid}"))["NSpid"].split()) for pid in roles}
        check_equal(max(depths.values()), depths[sentry])
        check_equal(os.getsid(sentry), sentry)
        by_group = {role for pid, role in roles.items() if os.getpgid(pid) == sentry}
        check_equal(by_group - {"stub"}, {"sentry"})


def test_an_idle_sandbox_makes_no_wake_ups(redoubt: Runtime) -> None:
    with fenced(redoubt) as (runtime, group), sleeping_sandbox(runtime, group):
        wait_until(lambda: is_still(group, 5), "no thread has run for five seconds", 12)


def calls_of(name: str, *verdicts: str) -> set[str]:
    (program,) = (host.build_folder() / "sentry").rglob(f"{name}_rules")
    rows = (line.split("\t") for line in host.run([program, "rows"]).ok().splitlines())
    return {row[0] for row in rows if row[1] in verdicts}


def test_a_guest_reaches_at_most_ten_host_calls() -> None:
    calls = calls_of("stub", "allow", "bypass")
    assert 0 < len(calls) <= STUB_CALLS_MAX, sorted(calls)


def test_the_host_surface_is_at_most_55_calls(redoubt: Runtime) -> None:
    calls = {call for name in RULES[redoubt.name] for call in calls_of(name, "allow", "bypass", "gated")}
    assert len(calls) <= HOST_CALLS_MAX, f"{len(calls)}: {sorted(calls)}"
    check_equal(calls & FORBIDDEN, set())


def test_the_page_of_host_calls_is_current() -> None:
    if filters.are_widened():
        raise Skip("a sanitized build has wider filters")
    page = host.run([host.PROJECT / "scripts/host-calls", host.build_folder()]).ok()
    assert page == (host.PROJECT / "docs/host-calls.md").read_text(), "run `make docs`"


def test_the_page_of_host_calls_has_every_filter() -> None:
    script = (host.PROJECT / "scripts/host-calls").read_text()
    for layer in ("gofer", "runtime", "sentry"):
        for rules in (host.PROJECT / layer).rglob("*_rules.c"):
            check_contains(script, str(rules.relative_to(host.PROJECT)).removesuffix("_rules.c"))


def test_a_stream_reopened_for_reading_gives_no_shared_mapping(redoubt: Runtime) -> None:
    """The host's descriptor can write, so the stub could make such a mapping writable."""
    guest = "import mmap, os; mmap.mmap(os.open('/dev/stdin', os.O_RDONLY), 4, prot=mmap.PROT_READ)"
    with redoubt.bundle(oci.make_config(["python3", "-c", guest])) as made:
        (made.bundle / "input").write_text("text")
        run = (*redoubt.argv, "run", "-b", str(made.bundle), made.id)
        result = host.run(["sh", "-c", '"$@" <>"$0"', made.bundle / "input", *run])
        check_contains(result.stderr, "No such device")
