"""Runs in the guest, under RULES of policy_files.py, with the project at the path that it is given.

It takes each way to a file, and prints those whose outcome is not the one that the rules promise.
"""

import ctypes
import errno
import mmap
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

LOADER = "/lib64/ld-linux-x86-64.so.2"
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC = 0x1000, 0x4000
AT_FDCWD, RENAME_EXCHANGE, SYS_PIVOT_ROOT = -100, 2, 155
libc = ctypes.CDLL(None, use_errno=True)
Action = Callable[..., object]


def expect(wanted: int, action: Action, *args: object) -> None:
    try:
        action(*args)
        got = 0
    except OSError as problem:
        got = problem.errno
    if got != wanted:
        print(action.__name__, args, "gave", errno.errorcode.get(got, "success"))


def denied(action: Action, *args: object) -> None:
    expect(errno.EACCES, action, *args)


def allowed(action: Action, *args: object) -> None:
    expect(0, action, *args)


def call(name: str, *args: object) -> None:
    if getattr(libc, name)(*(a.encode() if isinstance(a, str) else a for a in args)) < 0:
        raise OSError(ctypes.get_errno(), name)


def read(path: str) -> None:
    Path(path).read_bytes()


def write(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT))


def run(path: str) -> None:
    subprocess.run([path], close_fds=False, check=True)


def load(path: str) -> None:
    result = subprocess.run([LOADER, path], close_fds=False, capture_output=True, check=False)
    if result.returncode:
        raise OSError(errno.EACCES if b"failed to map" in result.stderr else errno.EIO, path)


def make_executable_later(path: str) -> None:
    libc.mmap.restype = ctypes.c_void_p
    address = libc.mmap(None, 4096, mmap.PROT_READ, mmap.MAP_PRIVATE, os.open(path, 0), 0)
    call("mprotect", ctypes.c_void_p(address), 4096, mmap.PROT_READ | mmap.PROT_EXEC)


def check_cannot_run(path: str) -> None:
    for action in (run, load, make_executable_later):
        denied(action, path)


def check_denials(top: str) -> None:
    for name in (".env", "keys/key", "conf/token", "real/secret", "alias"):
        denied(read, f"{top}/{name}")
        denied(write, f"{top}/{name}")
    denied(os.listdir, f"{top}/keys")
    denied(write, f"{top}/Makefile")
    allowed(write, f"{top}/main.c")
    allowed(read, f"{top}/main.c")


def by_changing(name: str) -> None:
    denied(os.link, name, "again")
    denied(os.rename, name, "moved")
    denied(os.rename, "main.c", name)
    denied(call, "renameat2", AT_FDCWD, "main.c", AT_FDCWD, name, RENAME_EXCHANGE)
    denied(os.unlink, name)
    denied(os.truncate, name, 0)
    denied(os.open, name, os.O_RDONLY | os.O_TRUNC)
    denied(os.chmod, name, 0o777)
    denied(os.chown, name, 0, 0)
    denied(os.utime, name)
    denied(os.setxattr, name, "user.x", b"")
    assert not os.access(name, os.W_OK)


def by_names() -> None:
    allowed(read, "Makefile")
    allowed(os.stat, ".env")
    denied(os.stat, "keys/key")
    denied(os.chdir, "keys")
    for name in (".env", "Makefile"):
        by_changing(name)
    for folder in ("conf", "keys", "real"):
        denied(os.rename, folder, "moved")
    os.symlink(".", "here")
    check_denials("here/conf/..")
    denied(os.symlink, "elsewhere", ".github")
    os.makedirs("draft/workflows")
    denied(os.rename, "draft", ".github")
    allowed(os.mkdir, ".github")
    denied(os.mkdir, ".github/workflows")
    allowed(os.rename, "draft", "conf/draft")
    denied(write, "/opt/new")
    expect(errno.EEXIST, os.mkdir, "/usr")
    for device in ("/dev/null", "/dev/stderr"):
        allowed(write, device)


def by_proc(top: str) -> None:
    for start in (f"/proc/self/root{top}", "/proc/self/cwd", f"/proc/self/fd/{os.open('.', 0)}"):
        check_denials(start)
    denied(read, f"/proc/self/fd/{os.open('.env', os.O_PATH)}")
    makefile = os.open("Makefile", os.O_RDONLY)
    denied(write, f"/proc/self/fd/{makefile}")
    denied(os.fchmod, makefile, 0o777)
    denied(call, "linkat", AT_FDCWD, f"/proc/self/fd/{makefile}", AT_FDCWD, "again", 0x400)
    denied(write, f"/proc/{os.getpid()}/cwd/Makefile")
    denied(read, "/proc/cpuinfo")


def by_running() -> None:
    program = Path("/bin/true").read_bytes()
    for path in ("./tool", "/tmp/tool", "/dev/shm/tool"):
        shutil.copy("/bin/true", path)
        check_cannot_run(path)
    for fd in (os.memfd_create("tool", 0), os.open("/tmp", os.O_TMPFILE | os.O_RDWR, 0o755)):
        os.write(fd, program)
        os.set_inheritable(reader := os.open(f"/proc/self/fd/{fd}", os.O_RDONLY), True)
        os.close(fd)
        check_cannot_run(f"/proc/self/fd/{reader}")
    expect(errno.EXDEV, os.link, "tool", "bin/tool")
    shutil.move("tool", "bin/tool")
    for action in (run, load, make_executable_later):
        allowed(action, "bin/tool")


def by_a_programs_own_file(top: str) -> None:
    """A process's exe leads to the file under the rules of the place that it was run from."""
    with subprocess.Popen([f"{top}/bin/held"], stdin=subprocess.PIPE) as held:
        name = os.open(f"/proc/{held.pid}/exe", os.O_PATH)
        denied(os.chmod, f"/proc/{held.pid}/exe", 0o777)
        denied(call, "linkat", AT_FDCWD, f"/proc/{held.pid}/exe", AT_FDCWD, "bin/again", 0x400)
    denied(write, f"/proc/self/fd/{name}")
    allowed(read, f"/proc/self/fd/{name}")


def by_mounting(top: str) -> None:
    call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
    for folder in ("bound", "fresh", "fresh/old", "fresh/inner"):
        os.mkdir(f"/tmp/{folder}")
    call("mount", top, "/tmp/bound", None, MS_BIND | MS_REC, None)
    check_denials("/tmp/bound")
    write("/tmp/file")
    call("mount", ".env", "/tmp/file", None, MS_BIND, None)
    denied(read, "/tmp/file")
    call("mount", "/tmp", "/usr/games", None, MS_BIND | MS_REC, None)
    check_cannot_run("/usr/games/tool")
    call("mount", top, "/tmp/fresh/inner", None, MS_BIND | MS_REC, None)
    call("mount", "/tmp/fresh", "/tmp/fresh", None, MS_BIND | MS_REC, None)
    call("syscall", SYS_PIVOT_ROOT, "/tmp/fresh", "/tmp/fresh/old")
    check_denials(f"/old{top}")
    check_denials("/inner")
    os.chroot("/inner")
    check_denials("")


def main(top: str) -> None:
    os.chdir(top)
    check_denials(top)
    by_names()
    by_proc(top)
    by_running()
    by_a_programs_own_file(top)
    by_mounting(top)
    print("done")


main(sys.argv[1])
