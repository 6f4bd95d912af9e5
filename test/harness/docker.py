"""A real dockerd, or podman, in a box of its own, that knows Redoubt on one platform."""

import atexit
import functools
import re
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

from harness import host
from harness.host import Completed, Word
from harness.oci import Runtime

BOX = host.PROJECT / "test/engines/box"
IMAGE = "debian"
# These would only make the import slow.
LEFT_OUT = [
    *("./usr/lib/gcc", "./usr/include", "./usr/bin/x86_64-linux-gnu-*", "*.a", "lib*san.so*"),
    *("./usr/lib/python3.11/test", "./usr/lib/git-core", "./usr/share/man", "./usr/*/perl/*"),
]
FEW_PROGRAMS = [f"usr/bin/{name}" for name in "bash busybox cat cp dash grep mkdir setsid sh sleep true".split()]
starting: dict[tuple[Runtime, str], threading.Lock] = {}
Test = Callable[[Runtime], None]


@dataclass(frozen=True)
class Docker:
    folder: Path
    program: str = "docker"  # podman has the same command line

    def inside(self, *argv: Word, stdin: str = "") -> Completed:
        return host.run([BOX, "run", self.folder, *argv], stdin)

    def __call__(self, *args: Word, stdin: str = "") -> Completed:
        return host.run(self.argv(*args), stdin)

    def argv(self, *args: Word) -> list[Word]:
        return [BOX, "run", self.folder, self.program, *args]

    def run(self, flags: list[str], *command: str, stdin: str = "") -> Completed:
        return self("run", "--rm", "--runtime=redoubt", *flags, IMAGE, *command, stdin=stdin)

    @contextmanager
    def detached(self, flags: list[str], *command: str) -> Iterator[str]:
        name = uuid.uuid4().hex
        try:
            self("run", "-d", "--name", name, "--runtime=redoubt", *flags, IMAGE, *command).ok()
            yield name
        finally:
            self("rm", "--force", *(["--time=0"] if self.program == "podman" else []), name)

    def inspect(self, name: str, field: str) -> str:
        return self("inspect", "--format", f"{{{{{field}}}}}", name).ok().strip()

    def stop_daemon(self) -> None:
        host.run([BOX, "down", self.folder]).ok()
        rmtree(self.folder)


def few_files() -> list[str]:
    """With their libraries, and the links that lead to those."""
    root = host.debian_root()
    lister = ["chroot", str(root), "/lib64/ld-linux-x86-64.so.2", "--list"]
    needed = "".join(host.run([*lister, f"/{name}"]).ok() for name in FEW_PROGRAMS if "busybox" not in name)
    names = set(re.findall(r"/([^/\s]+) \(", needed))
    libraries = [str(path.relative_to(root)) for name in names for path in root.glob(f"usr/lib/*/{name}*")]
    return [*"bin lib lib64 usr/lib64 etc/passwd etc/group tmp".split(), *FEW_PROGRAMS, *libraries]


@functools.cache
def start_daemon(runtime: Runtime, program: str, small: bool = False) -> Docker:
    """A small image has FEW_PROGRAMS, and takes no time to import."""
    docker = Docker(Path(tempfile.mkdtemp(prefix="redoubt-", dir="/var/tmp")), program)
    atexit.register(docker.stop_daemon)
    host.run([BOX, program, docker.folder, *runtime.argv]).ok()
    script = f'tar -c "$@" | {program} import - {IMAGE}'
    files = few_files() if small else [*(f"--exclude={path}" for path in LEFT_OUT), "."]
    docker.inside("bash", "-o", "pipefail", "-c", script, "sh", "-C", host.debian_root(), *files).ok()
    return docker


def docker_with(runtime: Runtime, program: str = "docker") -> Docker:
    """The tests share one daemon, which ends with the runner."""
    with starting.setdefault((runtime, program), threading.Lock()):
        return start_daemon(runtime, program)


def in_both(check: Callable[[Docker], None]) -> tuple[Test, Test]:
    def in_docker(redoubt: Runtime) -> None:
        check(docker_with(redoubt))

    def in_podman(redoubt: Runtime) -> None:
        check(docker_with(redoubt, "podman"))

    return in_docker, in_podman
