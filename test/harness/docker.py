"""A real dockerd, or podman, in a box of its own, that knows Redoubt on one platform."""

import atexit
import functools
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
# The compiler and CPython's tests would only make the import slow.
LEFT_OUT = ["./usr/lib/gcc", "./usr/include", "./usr/lib/python3.11/test", "./usr/share/perl"]
starting = threading.Lock()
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


@functools.cache
def start_daemon(runtime: Runtime, program: str) -> Docker:
    docker = Docker(Path(tempfile.mkdtemp(prefix="redoubt-", dir="/var/tmp")), program)
    atexit.register(docker.stop_daemon)
    host.run([BOX, program, docker.folder, *runtime.argv]).ok()
    script = f'tar -c "$@" . | {program} import - {IMAGE}'
    excluded = [f"--exclude={path}" for path in LEFT_OUT]
    docker.inside("sh", "-c", script, "sh", *excluded, "-C", host.debian_root()).ok()
    return docker


def docker_with(runtime: Runtime, program: str = "docker") -> Docker:
    """The tests share one daemon, which ends with the runner."""
    with starting:
        return start_daemon(runtime, program)


def in_both(check: Callable[[Docker], None]) -> tuple[Test, Test]:
    def in_docker(redoubt: Runtime) -> None:
        check(docker_with(redoubt))

    def in_podman(redoubt: Runtime) -> None:
        check(docker_with(redoubt, "podman"))

    return in_docker, in_podman
