"""Where the sandbox's files meet the host's: mounts, the throwaway layer and inherited streams."""

import fcntl
import os
import shutil
import socket
import stat
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import host
from harness.checks import check_equal
from harness.oci import Runtime, bind, make_config, shell

Ask = Callable[[str], str]


def do(redoubt: Runtime, *words: host.Word) -> list[host.Word]:
    return [*redoubt.argv, "do", "--rootfs", host.debian_root(), *words]


@contextmanager
def guest_shell(redoubt: Runtime, *flags: host.Word) -> Iterator[Ask]:
    """Runs one command at a time in one sandbox, so that its caches stay warm between them."""
    loop = 'while read -r line; do echo $(eval "$line" 2>/dev/null || echo fails); done'
    argv = do(redoubt, *flags, "--", "bash", "-c", loop)
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bash:

        def ask(command: str) -> str:
            assert bash.stdin and bash.stdout
            print(command, file=bash.stdin, flush=True)
            return bash.stdout.readline().strip()

        yield ask


def follow_the_host(ask: Ask, folder: Path) -> None:
    file, moved = folder / "a/b/file", folder / "a/b/moved"
    for turn in range(20):
        check_equal(ask(f"cat {file}"), "fails")
        file.parent.mkdir(parents=True)
        check_equal(ask(f"ls {file.parent}; cat {file}"), "fails")
        file.write_text(f"first {turn}")
        check_equal(ask(f"ls {file.parent}; cat {file}"), f"file first {turn}")
        moved.write_text("replaced")
        moved.rename(file)
        file.chmod(0o604)
        check_equal(ask(f"stat -c '%a %s' {file}; cat {file}"), "604 8 replaced")
        file.rename(moved)
        check_equal(ask(f"cat {moved} {file}"), "replacedfails")
        shutil.rmtree(folder / "a")


def test_a_mount_follows_the_host(redoubt: Runtime) -> None:
    with host.scratch() as folder, guest_shell(redoubt, "--ro", folder) as ask:
        follow_the_host(ask, folder)


def test_special_files_stay_in_the_sandbox(redoubt: Runtime) -> None:
    with host.scratch() as folder, guest_shell(redoubt, "--rw", folder) as ask:
        os.mkfifo(folder / "fifo")
        outside = os.open(folder / "fifo", os.O_RDWR | os.O_NONBLOCK)
        os.write(outside, b"from the host")
        check_equal(ask(f"cd {folder}; echo inside >fifo & cat fifo"), "inside")
        check_equal(os.read(outside, 100), b"from the host")
        os.close(outside)
        check_equal(ask(f"cd {folder}; touch program; chmod u+s program"), "fails")
        check_equal((folder / "program").stat().st_mode & stat.S_ISUID, 0)


def test_the_throwaway_layer_keeps_its_changes(redoubt: Runtime) -> None:
    root = host.debian_root()
    with guest_shell(redoubt) as ask:
        number = ask("stat -c %i /etc/passwd")
        check_equal(ask("exec 3</etc/passwd; echo end >>/etc/passwd; tail -n 1 <&3"), "end")
        check_equal(ask("ln /etc/passwd /etc/link; stat -c '%i %h' /etc/link"), f"{number} 2")
        names = ask("ls /usr/include/linux")
        check_equal(ask("mv /usr/include/linux /usr/moved; ls /usr/moved"), names)
        check_equal(ask("ls -d /usr/include/linux"), "fails")
        check_equal(ask("rmdir /usr/moved"), "fails")
        check_equal(ask("rm -r /usr/moved /usr/include; mkdir /usr/include; ls /usr/include"), "")
        check_equal(ask("chmod 600 /etc/group; stat -c %a /etc/group; ls /etc/grou?"), "600 /etc/group")
    assert "\nend\n" not in (root / "etc/passwd").read_text()
    assert (root / "usr/include/linux").is_dir() and not (root / "etc/link").exists()


def test_streams_share_the_offset_of_a_file(redoubt: Runtime) -> None:
    with host.scratch() as folder, (folder / "out").open("wb", buffering=0) as out:
        out.write(b"before ")
        argv = do(redoubt, "--", "sh", "-c", "printf 'one '; printf 'two ' >&2; printf 'three '")
        subprocess.run(argv, stdout=out, stderr=out, check=True, timeout=host.TIME_LIMIT)
        out.write(b"after")
        check_equal((folder / "out").read_text(), "before one two three after")


def test_a_blocked_stream_can_be_interrupted(redoubt: Runtime) -> None:
    script = "timeout 0.2 cat; echo $? >&2; timeout 0.2 yes; echo $? >&2"
    with host.scratch() as folder:
        os.mkfifo(folder / "in")
        os.mkfifo(folder / "out")
        fifos = os.open(folder / "in", os.O_RDWR), os.open(folder / "out", os.O_RDWR)
        pipes = os.pipe(), os.pipe()
        sockets = socket.socketpair()
        ends = [fifos, (pipes[0][0], pipes[1][1]), (sockets[0].fileno(),) * 2]
        for stdin, stdout in ends:
            argv = do(redoubt, "--", "sh", "-c", script)
            done = subprocess.run(
                argv, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, timeout=host.TIME_LIMIT
            )
            check_equal(done.stderr, b"124\n124\n")
            check_equal(fcntl.fcntl(stdout, fcntl.F_GETFL) & os.O_NONBLOCK, 0)
        for fd in (*fifos, *pipes[0], *pipes[1]):
            os.close(fd)


def test_a_closed_stream_raises_sigpipe(redoubt: Runtime) -> None:
    reader, writer = os.pipe()
    os.close(reader)
    argv = do(redoubt, "--", "sh", "-c", "yes; echo $? >/dev/stderr")
    done = subprocess.run(argv, stdout=writer, stderr=subprocess.PIPE, timeout=host.TIME_LIMIT)
    os.close(writer)
    check_equal(done.stderr, b"141\n")


def test_a_host_overlay_copies_up_the_right_file(redoubt: Runtime) -> None:
    """An engine's root is one. Its lower files change identity when they are first written."""
    mount = 'cd "$0"; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work x all; "$@"'
    script = "./tool; cat one two; cp /bin/echo tool; ./tool new; echo more >>two; cat one two"
    with host.scratch() as folder:
        for name in ("lower", "upper", "work", "all"):
            (folder / name).mkdir()
        shutil.copy(host.debian_root() / "usr/bin/true", folder / "lower/tool")
        (folder / "lower/one").write_text("old\n")
        os.link(folder / "lower/one", folder / "lower/two")
        argv = do(redoubt, "--rw", f"{folder}/all:/opt", "--cwd", "/opt", "--", "sh", "-ec", script)
        output = host.run(["unshare", "--mount", "sh", "-ec", mount, folder, *argv]).ok()
        check_equal(output.split(), ["old", "old", "new", "old", "old", "more"])


def test_more_files_than_descriptors_can_be_visited(redoubt: Runtime) -> None:
    script = "cd /opt; seq 30000 | xargs touch; ls -l | wc -l; cat $(ls); find . -type f -delete; ls"
    with host.scratch() as folder:
        argv = do(redoubt, "--rw", f"{folder}:/opt", "--", "sh", "-ec", script)
        check_equal(host.run(argv).ok(), "30001\n")


def test_a_device_made_on_a_mount_is_not_one_on_the_host(redoubt: Runtime) -> None:
    script = "cd /opt/host; mknod zero c 1 5; mv zero moved; find . -type c; head -c 3 moved | wc -c"
    with host.scratch() as folder:
        config = make_config(shell(script), [bind(folder, "/opt/host", "rw")])
        check_equal(redoubt.run(config).ok(), "./moved\n3\n")
        assert not (folder / "moved").is_char_device()


RANDOM_CHANGES = """
import os, pathlib, random, stat, sys
os.chdir(sys.argv[1])
random.seed(1)
name = lambda: pathlib.Path(*random.choices("abc", k=random.choice([1, 1, 2, 2, 3])))
shape = lambda s: (s.st_mode, s.st_nlink, 0 if stat.S_ISDIR(s.st_mode) else s.st_size)
actions = [
    lambda p: p.mkdir(), lambda p: p.rmdir(), lambda p: p.unlink(), lambda p: p.read_text(),
    lambda p: p.rename(name()), lambda p: os.link(p, name(), follow_symlinks=False),
    lambda p: p.open(random.choice("wax")).write("text"), lambda p: shape(p.lstat()),
    lambda p: sorted(os.listdir(p)), lambda p: p.symlink_to(random.choice("abc")),
    lambda p: os.truncate(p, 3), lambda p: p.chmod(random.choice([0o755, 0o700])),
]
for _ in range(5000):
    try:
        print(random.choice(actions)(name()))
    except OSError as error:
        print(error)
"""


def test_random_changes_have_the_results_that_they_have_on_linux(redoubt: Runtime) -> None:
    program = ["python3", "-c", RANDOM_CHANGES]
    with host.scratch() as folder:
        for tree in (folder / "linux", folder / "mount", folder / "lower/tree"):
            (tree / "a/b").mkdir(parents=True)
            for file in ("a/b/a", "a/c", "c"):
                (tree / file).write_text(file)
        expected = host.run([*program, folder / "linux"]).ok()
        on_mount = do(redoubt, "--rw", f"{folder}/mount:/opt", "--", *program, "/opt")
        check_equal(host.run(on_mount).ok(), expected)
        # The tree is made part of the root, in a mount namespace of the test's own.
        graft = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" "$1/opt"; shift; "$@"']
        on_layer = do(redoubt, "--", *program, "/opt/tree")
        check_equal(host.run([*graft, folder / "lower", host.debian_root(), *on_layer]).ok(), expected)
