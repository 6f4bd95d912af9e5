"""Host files under a running guest: what it sees of the host's changes, and what that costs."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path

from e2e.files import Ask, do
from harness import cgroup, host, proc
from harness.checks import check_contains, check_equal, wait_until
from harness.docker import IMAGE, Docker, docker_with, in_both
from harness.oci import Container, Runtime, bind
from harness.proc import gofer_of
from harness.snapshot import interpreter, interpreter_config

# Evaluates one expression a line, so that the sandbox's caches and watches last between them.
EVALUATE = r"""
import ctypes, os, select, signal, struct, sys, time
from pathlib import Path
libc = ctypes.CDLL(None)
KINDS = dict(modify=2, attrib=4, close=8, left=0x40, came=0x80, create=0x100, delete=0x200,
             gone=0x400, moved=0x800, overflow=0x4000, ignored=0x8000)
queue, watched = libc.inotify_init(), {-1: ""}
def watch(path):
    watched[libc.inotify_add_watch(queue, path.encode(), 0xfce)] = path
def events():
    "Those up to the making of a directory called end."
    seen = []
    while select.select([queue], [], [], 20)[0]:
        batch = os.read(queue, 1 << 20)
        while batch:
            number, mask, _, size = struct.unpack_from("iIII", batch)
            name, batch = batch[16:16 + size].rstrip(b"\0").decode(), batch[16 + size:]
            kind = next(kind for kind, bit in KINDS.items() if mask & bit)
            if name.startswith("end") or kind == "overflow":
                return " ".join(seen) if name else kind
            seen.append(f"{kind}:{name or watched[number]}")
def warm(path, turns=12000):
    for _ in range(turns):
        os.path.exists(path)
for line in sys.stdin:
    try:
        print(eval(line), flush=True)
    except OSError as error:
        print(type(error).__name__, flush=True)
"""


@contextmanager
def evaluator(argv: list[host.Word]) -> Iterator[tuple[Ask, int]]:
    """Also gives the pid of the process that was started."""
    argv = [*argv, "python3", "-c", EVALUATE]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as guest:

        def ask(expression: str) -> str:
            assert guest.stdin and guest.stdout
            print(expression, file=guest.stdin, flush=True)
            return guest.stdout.readline().strip()

        yield ask, guest.pid


def on_mount(redoubt: Runtime, folder: Path, *flags: host.Word) -> list[host.Word]:
    return do(redoubt, "--rw", f"{folder}:/opt", "--cwd", "/opt", *flags, "--")


def with_own_ledger(redoubt: Runtime) -> Runtime:
    """Other sandboxes may hold all of the slots for inotify, which are locks on /dev/full."""
    script = """mount -t tmpfs own /dev/shm; mknod /dev/shm/full c 1 7
        mount --bind /dev/shm/full /dev/full; umount /dev/shm; exec "$@" """
    return Runtime(redoubt.name, ("unshare", "--mount", "sh", "-ec", script, "sh", *redoubt.argv))


def host_watches(gofer: Path) -> int:
    lines = set()
    for info in (gofer / "fdinfo").iterdir():
        with suppress(FileNotFoundError):
            lines |= set(info.read_text().splitlines())
    return sum(line.startswith("inotify wd:") for line in lines)


CHANGES = [
    "Path('new').write_text('text')",
    "Path('file').open('a').write('more')",
    "os.chmod('file', 0o600), os.utime('new'), os.truncate('new', 1)",
    "os.setxattr('new', 'user.a', b'b')",
    "os.rename('new', 'renamed'), os.symlink('a', 'link'), os.link('file', 'twin')",
    "os.unlink('twin'), os.rename('file', 'moved')",
    "os.unlink('moved')",
    "os.mkdir('made'), os.rename('renamed', 'dir/there'), os.unlink('dir/there')",
]


def events_of_changes(argv: Callable[[Path], list[host.Word]], by_host: bool) -> list[str]:
    """What a watcher hears of each change, which it makes itself or another process does."""
    seen = []
    with host.scratch() as folder:
        (folder / "dir").mkdir()
        (folder / "file").write_text("text")
        with evaluator(argv(folder)) as (ask, _), evaluator(natively(folder)) as (outside, _):
            ask("watch('.'), watch('dir'), watch('file')")
            for turn, change in enumerate(CHANGES):
                (outside if by_host else ask)(change)
                (folder / f"end{turn}").mkdir()
                seen.append(ask("events()"))
    return seen


def natively(folder: Path) -> list[host.Word]:
    return ["env", "-C", folder]


def test_a_watch_hears_each_change_once_whoever_makes_it(redoubt: Runtime) -> None:
    expected = events_of_changes(natively, by_host=True)
    for by_host in (True, False):
        check_equal(events_of_changes(lambda at: on_mount(redoubt, at), by_host), expected)


def test_a_watch_ends_with_its_directory(redoubt: Runtime) -> None:
    with host.scratch() as folder, evaluator(on_mount(redoubt, folder)) as (ask, caller):
        ask("os.mkdir('dir'), watch('.'), watch('dir')")
        check_equal(host_watches(gofer_of(caller)), 2)
        (folder / "dir").rmdir()
        wait_until(lambda: host_watches(gofer_of(caller)) == 1, "one watch is left")
        (folder / "end").mkdir()
        check_equal(sorted(ask("events()").split()), ["delete:dir", "gone:dir", "ignored:dir"])
        ask("os.close(queue)")
        wait_until(lambda: not host_watches(gofer_of(caller)), "no watch is left")


def test_a_change_through_one_mount_is_heard_on_another(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        with evaluator(on_mount(redoubt, folder, "--ro", f"{folder}:/mnt")) as (ask, _):
            ask("watch('/mnt'), Path('a').write_text('text'), os.mkdir('end')")
            check_equal(ask("events()"), "create:a modify:a close:a")


def test_a_watched_path_follows_the_host(redoubt: Runtime) -> None:
    """After many lookups the cache is proved by the host's inotify, not by change times."""
    read = "Path('/opt/a/b/file').read_text()"
    with host.scratch() as folder:
        folder.chmod(0o755)
        file = folder / "a/b/file"
        with evaluator(on_mount(with_own_ledger(redoubt), folder, "--user", "1000")) as (ask, caller):
            for turn in range(10):
                file.parent.mkdir(parents=True)
                ask(f"warm('/opt/a/b/file', {600 if turn else 12000})")
                assert host_watches(gofer_of(caller)) >= 3
                file.write_text("first")
                check_equal(ask(read), "first")
                (folder / "new").write_text("second")
                (folder / "new").rename(file)
                check_equal(ask(read), "second")
                file.parent.chmod(0o700)
                check_equal(ask(read), "PermissionError")
                file.parent.chmod(0o755)
                check_equal(ask(read), "second")
                (folder / "a").rename(folder / "old")
                check_equal(ask(read), "FileNotFoundError")
                shutil.rmtree(folder / "old")


def test_a_listing_vouches_only_for_names_that_have_stayed(redoubt: Runtime) -> None:
    """After a few lookups in vain, the Sentry lists the directory to answer the rest."""
    texts = "[n for n in range(60) if not (p := Path(str(n))).exists() or p.read_text() != 'old']"
    with host.scratch() as folder, evaluator(on_mount(redoubt, folder)) as (ask, _):
        ask("[Path(str(n)).write_text('old') for n in range(60)]")
        (folder / "new").write_text("new")
        (folder / "new").rename(folder / "50")
        (folder / "51").rename(folder / "elsewhere")
        os.utime(folder, (1, 1))
        wait_until(lambda: time.time() > folder.stat().st_ctime + 0.05, "its change time is old")
        check_equal(ask(texts), "[50, 51]")
        check_equal(folder.stat().st_atime, 1)
        (folder / "elsewhere").rename(folder / "51")
        (folder / "52").unlink()
        check_equal(ask(texts), "[50, 52]")


def test_a_directory_that_is_being_filled_shows_what_the_host_adds(redoubt: Runtime) -> None:
    """Its misses are proved by a listing and the names in the host's events."""
    fill = "[n for n in range({}) if os.path.exists(f'b/{{n}}') or Path(f'b/{{n}}').touch()]"
    with host.scratch() as folder, evaluator(on_mount(with_own_ledger(redoubt), folder)) as (ask, caller):
        ask("os.makedirs('a/a'), os.mkdir('b'), warm('/opt/a/a/a')")
        watches = host_watches(gofer_of(caller))
        check_equal(ask(fill.format(40)), "[]")
        assert host_watches(gofer_of(caller)) > watches
        (folder / "b/50").touch()
        (folder / "b/0").rename(folder / "b/51")
        (folder / "b/52").symlink_to("1")
        check_equal(ask(fill.format("39, 60")), "[39, 50, 51, 52]")


def test_a_new_name_gets_the_group_that_the_host_gave_its_directory(redoubt: Runtime) -> None:
    makers = [
        "os.mkdir('made') or os.stat('made').st_gid",
        "os.fstat(os.open('file', os.O_CREAT | os.O_EXCL)).st_gid",
        "os.fstat(os.open('.', os.O_TMPFILE | os.O_RDWR)).st_gid",
    ]
    with host.scratch() as folder:
        with evaluator(on_mount(redoubt, folder, "--cow", f"{folder}:/mnt")) as (ask, _):
            for group, (mount, make) in enumerate(product(("/opt", "/mnt"), makers), 1000):
                (directory := folder / str(group)).mkdir()
                ask(f"os.chdir('{mount}/{group}')")
                os.chown(directory, 0, group)
                directory.chmod(0o2777)
                check_equal(ask(make), str(group))


def test_a_cached_file_has_the_owner_that_the_host_gave_it(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        folder.chmod(0o1777)
        with evaluator(on_mount(redoubt, folder, "--user", "1000")) as (ask, _):
            ask("Path('a').touch(0o600), Path('b').touch(0o600)")
            wait_until(lambda: time.time() > folder.stat().st_ctime + 0.05, "the change is old")
            ask("os.stat('a'), os.stat('b')")
            os.chown(folder / "a", 0, 0)
            os.chown(folder / "b", 0, 0)
            check_equal(ask("os.unlink('a')"), "PermissionError")
            check_equal(ask("os.link('b', 'c')"), "PermissionError")


def test_a_listing_that_takes_several_replies_is_whole(redoubt: Runtime) -> None:
    names = [f"{number:0200}" for number in range(1000)]
    with host.scratch() as folder, evaluator(on_mount(redoubt, folder)) as (ask, _):
        for name in names:
            os.mknod(folder / name)
        check_equal(ask("sorted(os.listdir())"), str(names))


def test_cached_names_give_their_descriptors_up_to_new_processes(redoubt: Runtime) -> None:
    limited = Runtime(redoubt.name, ("prlimit", "--nofile=1024", *redoubt.argv))
    script = """$n++ for grep -e, 1 .. 1100;
        pipe R, W; for (1 .. 280) { (fork // die "fork: $!") or close W, <R>, exit }
        print $n"""
    with host.scratch() as folder:
        for name in range(1, 1101):
            (folder / str(name)).touch()
        check_equal(host.run([*on_mount(limited, folder), "perl", "-e", script]).ok(), "1100")


def test_requests_fail_once_a_busy_gofer_is_gone(redoubt: Runtime) -> None:
    silent = redoubt.with_flags("--log", "/dev/null")
    with host.scratch() as folder, evaluator(on_mount(silent, folder)) as (ask, caller):
        check_equal(ask("sum(os.path.exists(str(name)) for name in range(2000))"), "0")
        gofer = gofer_of(caller)
        assert "memfd:gofer" in (gofer / "maps").read_text()
        os.kill(int(gofer.name), signal.SIGKILL)
        check_equal(ask("os.mkdir('dir')"), "OSError")


def test_a_task_that_waits_for_the_gofer_can_be_killed(redoubt: Runtime) -> None:
    look = "os.read(go[0], 1), os.path.exists('/opt/a/b'), os._exit(0)"
    kill = "os.write(go[1], b'.'), time.sleep(0.3), os.kill(child, 9), os.wait()[1]"
    with host.scratch() as folder, evaluator(on_mount(redoubt, folder)) as (ask, caller):
        (folder / "a/b").mkdir(parents=True)
        for stopped in (False, True):
            ask("(go := os.pipe())")
            gofer = int(gofer_of(caller).name)
            # The first round brings in whatever these calls need of the gofer.
            ask(f"(child := os.fork()) or ({look if stopped else 'time.sleep(100)'})")
            try:
                if stopped:
                    proc.stop(gofer)
                check_equal(ask(f"({kill})[-1]"), "9")
            finally:
                os.kill(gofer, signal.SIGCONT)
            ask("0" if stopped else "os.read(go[0], 1)")
        check_equal(ask("[os.listdir('/opt/a') for _ in range(20)][-1]"), "['b']")


def guest_writes(docker: Docker) -> None:
    script = "echo run >>/etc/runs; rm -f /etc/issue; trap exit TERM; sleep 600 & wait"
    with host.scratch() as folder, docker.detached(["--network=none"], "sh", "-c", script) as name:

        def has_run(times: int) -> bool:
            found = docker("exec", name, "sh", "-c", "test ! -e /etc/issue && cat /etc/runs")
            return found.stdout == "run\n" * times

        wait_until(lambda: has_run(1), "it has run once")
        docker("restart", "--time=1", name).ok()
        wait_until(lambda: has_run(2), "it has run twice")
        changes = docker("diff", name).ok().splitlines()
        check_equal(sorted(changes), ["A /etc/runs", "C /etc", "D /etc/issue"])
        docker("cp", f"{name}:/etc/runs", folder).ok()
        check_equal((folder / "runs").read_text(), "run\nrun\n")
        docker("commit", name, f"{IMAGE}:{name}").ok()
        again = ("run", "--rm", "--network=none", "--runtime=redoubt", f"{IMAGE}:{name}")
        check_equal(docker(*again, "cat", "/etc/runs").ok(), "run\nrun\n")


def copying_in(docker: Docker) -> None:
    warm = "import os; [os.path.exists('/usr/lib/file') for _ in range(15000)]"
    with host.scratch() as folder, docker.detached(["--network=none"], "sleep", "600") as name:
        for text in ("first", "second", "third"):
            (folder / "file").write_text(text)
            docker("exec", name, "ls", "/usr/lib/file", "/usr/lib")
            docker("cp", folder / "file", f"{name}:/usr/lib/").ok()
            check_equal(docker("exec", name, "cat", "/usr/lib/file").ok(), text)
            docker("exec", name, "python3", "-c", warm).ok()


def volume_edits(docker: Docker) -> None:
    with host.scratch() as folder:
        flags = ["--rm", "-i", "--runtime=redoubt", "--network=none", "-v", f"{folder}:/opt"]
        with evaluator(docker.argv("run", *flags, IMAGE)) as (ask, _):
            ask("watch('/opt')")
            # Not from here, where a child that another test is starting could put off the close.
            host.run(["sh", "-c", 'echo text >"$0"', folder / "a"]).ok()
            (folder / "end").mkdir()
            check_equal(ask("events()"), "create:a modify:a close:a")


def test_podman_copies_under_a_user_namespace(redoubt: Runtime) -> None:
    podman = docker_with(redoubt, "podman")
    flags = ["--network=none", "--uidmap=0:100000:65536", "--tmpfs=/run"]
    with host.scratch() as folder, podman.detached(flags, "sleep", "600") as name:
        (folder / "in").write_text("text")
        podman("cp", folder / "in", f"{name}:/etc/").ok()
        podman("exec", name, "cp", "/etc/in", "/etc/out").ok()
        podman("cp", f"{name}:/etc/out", folder).ok()
        check_equal((folder / "out").read_text(), "text")


test_guest_writes_in_docker, test_guest_writes_in_podman = in_both(guest_writes)
test_copying_in_in_docker, test_copying_in_in_podman = in_both(copying_in)
test_volume_edits_in_docker, test_volume_edits_in_podman = in_both(volume_edits)


def is_asleep(container: Container) -> bool:
    return not any("R" in proc.thread_states(pid) for pid in cgroup.processes("pids", container.id))


def test_an_owners_change_is_refused_if_root_has_taken_the_file_meanwhile(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        file = folder / "file"
        file.touch(0o600)
        with interpreter(redoubt, interpreter_config([bind(folder, "/opt", "rw")])) as python:
            python.do("import os", "fd = os.open('/opt/file', os.O_RDONLY)", "os.setuid(1000)")
            gofer = int(gofer_of(python.process.pid).name)
            for change in "os.fchmod(fd, 0o4755)", "os.fchown(fd, 1000, 0)":
                os.chown(file, 1000, 1000)
                proc.stop(gofer)
                try:
                    python(f"print(flush=True), {change}")
                    wait_until(lambda: is_asleep(python.container), "it waits for the gofer")
                    os.chown(file, 0, 0)
                finally:
                    os.kill(gofer, signal.SIGCONT)
                assert python.process.stdout
                check_contains(python.process.stdout.readline(), "PermissionError")
                check_equal((file.stat().st_uid, file.stat().st_mode), (0, 0o100600))
