"""Private layers, and the commands that look into a sandbox: `cp` and `diff`."""

import os
import stat
from pathlib import Path

from e2e.named import detached
from harness import host
from harness.checks import check_contains, check_equal
from harness.oci import Runtime, make_config

IDLE = ("sleep", "600")


def sh(runtime: Runtime, script: str) -> str:
    return runtime("exec", "box", "bash", "-ec", script).ok()


def contents(root: Path) -> dict[str, object]:
    def describe(path: Path) -> object:
        info = path.lstat()
        if path.is_symlink():
            return os.readlink(path), info.st_mtime_ns
        return info.st_mode, info.st_mtime_ns, path.is_file() and path.read_bytes()

    return {str(path.relative_to(root)): describe(path) for path in [root, *root.rglob("*")]}


def make_project(root: Path) -> Path:
    (root / "src/empty").mkdir(parents=True)
    (root / "src/main.c").write_text("old\n")
    (root / "README").write_text("text\n")
    return root


def test_a_cow_path_keeps_the_changes_apart(redoubt: Runtime) -> None:
    script = "echo new >>src/main.c; rm README; echo x >>/note; cat src/main.c /note new/README; ls"
    with host.scratch() as folder:
        project, other = make_project(folder / "project"), make_project(folder / "other")
        before = contents(folder)
        flags = ["--cow", f"{project}:/work", "--cow", f"{other}/README:/note"]
        flags += ["--ro", f"{other}:/work/new", "--cwd", "/work"]
        output = redoubt("do", *flags, "sh", "-ec", script).ok()
        check_equal(output.split(), ["old", "new", "text", "x", "text", "new", "src"])
        check_equal(contents(folder), before)
        check_contains(redoubt("do", "--cow", folder / "none", "true").stderr, "--cow: ")


FILL_A_MAPPING = """
import mmap, os
def attempt(action):
    try:
        action()
        print("done")
    except OSError as error:
        print(error.strerror)
file = os.open("/sparse", os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 64 << 20)
attempt(lambda: mmap.mmap(file, 0))
os.ftruncate(file, 1 << 20)
attempt(lambda: mmap.mmap(file, 0).write(b"x" * (1 << 20)))
attempt(lambda: os.ftruncate(file, 64 << 20))
attempt(lambda: os.pwrite(file, b"x", 64 << 20))
"""


def test_the_disk_limit_covers_every_layer(redoubt: Runtime) -> None:
    script = "head -c 3M /dev/zero >/a; head -c 3M /dev/zero >/work/b; rm /a; cp /work/b /work/c"
    full = "No space left on device"
    with host.scratch() as folder:
        ended = redoubt("do", "--disk", "4m", "--cow", f"{folder}:/work", "sh", "-c", script)
        check_equal((ended.status, ended.stderr.count(full)), (0, 1))
    output = redoubt("do", "--disk", "4m", "python3", "-c", FILL_A_MAPPING).ok()
    check_equal(output.splitlines(), ["Cannot allocate memory", "done", full, full])
    for size in ("0", "lots", "-1"):
        ended = redoubt("do", "--disk", size, "true")
        check_equal((ended.status, ended.stderr.startswith("redoubt: --disk: ")), (125, True))


def test_diff_lists_the_changes_of_the_guest(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        flags = ("--cow", f"{make_project(folder)}:/a/work")
        with detached(redoubt, *flags, *IDLE) as runtime:
            sh(runtime, "cat /a/work/README; ls -R /a; touch /dev/shm/x")
            check_equal(runtime("diff", "box").ok(), "")
            sh(runtime, r"cd /a; touch $'\e[2J\n\xff\xc2\x9bé'; chmod 600 work/src/main.c")
            name = r"A /a/\x1b[2J\n\xff\xc2\x9bé"
            expected = ["C /a", name, "C /a/work/src", "C /a/work/src/main.c"]
            check_equal(runtime("diff", "box").ok().splitlines(), expected)
            sh(runtime, "cd /a/work; rm README; mv src lib; mkdir -p src/new")
            changes = "D README,A lib,A lib/empty,A lib/main.c,C src,D src/empty,D src/main.c,A src/new"
            lines = runtime("diff", "box").ok().replace("/a/work/", "").splitlines()
            check_equal(lines[2:], changes.split(","))


def test_a_tree_goes_in_and_comes_out_the_same(redoubt: Runtime) -> None:
    with host.scratch() as folder, detached(redoubt, *IDLE) as runtime:
        tree = make_project(folder / "tree")
        (tree / "big").write_bytes(os.urandom(300_001))
        (tree / "link").symlink_to("/etc/passwd")
        with (tree / "sparse").open("wb") as sparse:
            os.pwrite(sparse.fileno(), b"middle", 4 << 20)
            sparse.truncate(8 << 20)
        (tree / "src/main.c").chmod(0o751)
        (tree / "src").chmod(0o555)
        for place in ("/usr", "/dev/shm"):
            runtime("cp", tree, f"box:{place}").ok()
            check_equal(sh(runtime, f"cat {place}/tree/src/main.c"), "old\n")
            copy = folder / Path(place).name
            runtime("cp", f"box:{place}/tree", copy).ok()
            check_equal(contents(copy), contents(tree))
            assert (copy / "sparse").stat().st_blocks < 1000
        runtime("cp", tree / "README", "box:/usr/tree/big").ok()
        runtime("cp", f"{tree}/src/.", "box:/usr/tree").ok()
        check_equal(sh(runtime, "cd /usr/tree; cat big main.c"), "text\nold\n")


def test_nothing_from_a_sandbox_lands_outside(redoubt: Runtime) -> None:
    with host.scratch() as folder, detached(redoubt, *IDLE) as runtime:
        outside, out = make_project(folder / "outside"), folder / "out"
        before = contents(outside)
        links = f"ln -s {outside} dir; ln -s {outside}/README file"
        specials = "mkfifo fifo; mknod null c 1 3; touch program; chmod 6755 program"
        sh(runtime, f"mkdir /out; cd /out; {links}; {specials}")
        ended = runtime("cp", "box:/out", folder)
        check_equal((ended.status, ended.stderr.count("is left out")), (0, 2))
        check_equal(sorted(os.listdir(out)), ["dir", "file", "program"])
        check_equal(stat.S_IMODE((out / "program").stat().st_mode), 0o755)
        sh(runtime, "cd /out; rm *; echo new >file")
        check_contains(runtime("cp", "box:/out/file", out / "dir").stderr, "is a link")
        runtime("cp", "box:/out", folder).ok()
        check_equal(((out / "file").is_symlink(), (out / "file").read_text()), (False, "new\n"))
        sh(runtime, "mkdir /out/dir; touch /out/dir/planted")
        check_contains(runtime("cp", "box:/out", folder).stderr, "dir: not a directory")
        check_equal(contents(outside), before)


def test_a_copy_that_fails_says_why(redoubt: Runtime) -> None:
    with host.scratch() as folder, detached(redoubt, "--disk", "1m", *IDLE) as runtime:
        (folder / "big").write_bytes(b"x" * (4 << 20))
        (folder / "small").mkdir()
        sh(runtime, "mkdir -p /deep/$(printf 'd/%.0s' {1..300}); ln -s /proc/self/root /via")
        for source, destination, cause in (
            ("box:/none", folder, "/none: no such file"),
            ("box:/deep", folder, "file name too long"),
            ("box:/dev/zero", folder, "only stored files"),
            ("box:/proc/meminfo", folder, "only stored files"),
            ("box:/via/etc", folder, "/via/etc: "),
            ("box:/etc/passwd", folder / "no/file", "no such file"),
            (folder / "none", "box:/", "none: no such file"),
            (folder / "big", "box:/", "big: no space left"),
            (folder / "big", "box:/proc/", "/proc/: "),
            (folder / "small", "box:/etc/passwd", "not a directory"),
            ("other:/etc", folder, "does not exist"),
            (folder, folder, "ID:PATH"),
            ("box:", folder, "empty"),
        ):
            ended = runtime("cp", str(source), str(destination))
            check_equal((ended.status, ended.stderr.count("\n")), (1, 1))
            check_contains(ended.stderr, cause)
        check_equal(sh(runtime, "echo alive"), "alive\n")


def test_a_special_destination_is_not_replaced(redoubt: Runtime) -> None:
    with host.scratch() as folder, detached(redoubt, *IDLE) as runtime:
        os.mkfifo(folder / "fifo")
        (folder / "stream").symlink_to("/proc/self/fd/1")
        (folder / "program").symlink_to("/proc/self/exe")
        for path in list(folder.iterdir()):
            check_contains(runtime("cp", "box:/etc/passwd", path).stderr, "nor a regular file")
            assert not stat.S_ISREG(path.lstat().st_mode)


def test_cp_sees_the_tmpfs_of_any_container(redoubt: Runtime) -> None:
    with host.scratch() as folder, redoubt.started(make_config(IDLE)) as container:
        (folder / "in").write_text("text")
        redoubt("cp", folder / "in", f"{container.id}:/tmp/file").ok()
        redoubt("cp", f"{container.id}:/tmp/file", folder / "out").ok()
        check_equal((folder / "out").read_text(), "text")
        check_contains(redoubt("cp", folder / "in", f"{container.id}:/").stderr, "read-only")
        check_contains(redoubt("diff", container.id).stderr, "no private layer")
