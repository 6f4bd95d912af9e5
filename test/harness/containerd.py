"""A real containerd in a box of its own, with Redoubt's shim and a small image."""

import atexit
import functools
import hashlib
import io
import json
import tarfile
import tempfile
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

from harness import host
from harness.checks import wait_until
from harness.docker import BOX
from harness.host import Completed, Word
from harness.oci import Config

RUNTIME_TYPE = "io.containerd.redoubt.v1"
IMAGE = "localhost/busybox:1"
SHIM = "containerd-shim-redoubt-v1"
starting = threading.Lock()


def archive(files: dict[str, bytes], links: dict[str, str]) -> bytes:
    """A name that ends in a slash is a folder that anyone can write."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            if name.endswith("/"):
                member.type, member.mode = tarfile.DIRTYPE, 0o1777
            tar.addfile(member, io.BytesIO(data))
        for name, target in links.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
    return packed.getvalue()


def make_image(names: Sequence[str], more_layers: Sequence[bytes] = ()) -> bytes:
    """Busybox. With the tests' Debian /usr mounted on /usr, it has bash and Python too."""
    busybox = host.debian_root() / "usr/bin/busybox"
    links = {f"bin/{name}": "busybox" for name in host.run([busybox, "--list"]).ok().split()}
    del links["bin/busybox"]
    users = b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"
    files = {"bin/busybox": busybox.read_bytes(), "etc/passwd": users, "tmp/": b""}
    base = archive(files, links | {"lib": "usr/lib", "lib64": "usr/lib64"})
    layers = {f"sha256:{hashlib.sha256(layer).hexdigest()}": layer for layer in (base, *more_layers)}
    pause = ["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": pause},
        "rootfs": {"type": "layers", "diff_ids": list(layers)},
    }
    manifest = [{"Config": "config.json", "RepoTags": list(names), "Layers": list(layers)}]
    texts = {"manifest.json": json.dumps(manifest), "config.json": json.dumps(config)}
    return archive({name: text.encode() for name, text in texts.items()} | layers, {})


def memory_in(metrics: Config) -> tuple[int, int]:
    """The usage and the limit, from what `ctr task metrics` prints for either version of cgroups."""
    memory = metrics["memory"]
    if "usage_limit" in memory:
        return memory["usage"], memory["usage_limit"]
    return memory["usage"]["usage"], memory["usage"]["limit"]


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


@dataclass(frozen=True)
class HostProcess:
    pid: int  # as we see it, outside of the box
    command: str
    cgroups: str


@dataclass(frozen=True)
class Box:
    folder: Path

    def argv(self, *argv: Word) -> list[Word]:
        return [BOX, "run", self.folder, *argv]

    def inside(self, *argv: Word, stdin: str = "", timeout: float = host.TIME_LIMIT) -> Completed:
        return host.run(self.argv(*argv), stdin, timeout)

    def ctr(self, *args: Word, stdin: str = "") -> Completed:
        return self.inside("ctr", *args, stdin=stdin)

    def import_image(self, namespace: str, *names: str, more_layers: Sequence[bytes] = ()) -> None:
        path = self.folder / "home" / unique("image")
        path.write_bytes(make_image(names, more_layers))
        self.ctr("--namespace", namespace, "image", "import", path).ok()

    def restart_containerd(self) -> None:
        host.run([BOX, "restart", self.folder]).ok()

    def processes(self) -> Iterator[HostProcess]:
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                cgroups, command = (entry / "cgroup").read_text(), (entry / "cmdline").read_bytes()
            except OSError:
                continue
            if f"/box-{self.folder.name}" in cgroups:
                text = command.decode(errors="replace").replace("\0", " ").strip()
                yield HostProcess(int(entry.name), text, cgroups)

    def shims(self, name: str = "") -> list[HostProcess]:
        return [p for p in self.processes() if SHIM in p.command and name in p.command]

    def footprint(self) -> set[str]:
        """The processes, mounts, cgroups, sockets and state that containers could leave."""
        init = (self.folder / "pid").read_text().strip()
        mounts = Path(f"/proc/{init}/mountinfo").read_text().splitlines()
        group, state = f"box-{self.folder.name}", self.folder / "run/containerd"
        tops = [*Path("/sys/fs/cgroup").glob(f"*/{group}"), Path("/sys/fs/cgroup", group)]
        cgroups = host.run(["find", *tops, "-type", "d"]).stdout.splitlines()
        # The hashes of programs are kept on purpose, for later sandboxes.
        records = [path for path in state.glob("redoubt/*/*") if path.name != "@hashes"]
        files = [*state.glob("s/*"), *records, *state.glob("*.v2.task/*/*")]
        return {
            *(f"process: {p.pid} {p.command} in {p.cgroups.split()}" for p in self.processes()),
            *(f"mount: {line.split()[4]}" for line in mounts),
            *(f"cgroup: {path}" for path in cgroups),
            *(f"state: {path}" for path in files),
        }

    def stop(self) -> None:
        host.run([BOX, "down", self.folder]).ok()
        rmtree(self.folder)


def wait_until_none(box: Box, marks: Sequence[str] = ("",), but: set[str] | None = None) -> None:
    """Until nothing that has one of the marks in its name is left, or fails with the names."""

    def left() -> list[str]:
        found = box.footprint() - (but or set())
        return sorted(thing for thing in found if any(mark in thing for mark in marks))

    try:
        wait_until(lambda: not left(), "nothing is left", 180, pause=0.2)
    except AssertionError:
        raise AssertionError("left behind:\n" + "\n".join(left()[:40])) from None


def new_box() -> Box:
    return Box(Path(tempfile.mkdtemp(prefix="redoubt-", dir="/var/tmp")))


def start_containerd(box: Box) -> Box:
    host.run([BOX, "containerd", box.folder, host.build_folder() / "redoubt"]).ok()
    box.import_image("default", IMAGE)
    return box


@contextmanager
def own_containerd() -> Iterator[Box]:
    box = new_box()
    try:
        yield start_containerd(box)
    finally:
        box.stop()


@functools.cache
def start_shared() -> Box:
    box = new_box()
    atexit.register(box.stop)
    return start_containerd(box)


def shared_containerd() -> Box:
    """It ends with the runner."""
    with starting:
        return start_shared()


def run_flags(box: Box, options: str = "") -> list[str]:
    """For `ctr run`. The options are TOML."""
    path = box.folder / "home" / unique("options")
    path.write_text(options)
    return ["--runtime", RUNTIME_TYPE, "--runtime-config-path", str(path)]


@contextmanager
def task(box: Box, flags: Sequence[Word], *command: str) -> Iterator[str]:
    """A container that runs detached. Yields its id."""
    name = unique("task")
    try:
        box.ctr("run", "--detach", *flags, IMAGE, name, *command).ok()
        yield name
    finally:
        box.ctr("task", "delete", "--force", name)
        box.ctr("container", "delete", name)
