"""Containers configured much as Docker's are, under Redoubt or under runc."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import host
from harness.host import Completed, Word

Config = dict[str, Any]

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CAPABILITIES = """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE
    NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT""".split()
RLIMITS = {"NOFILE": 4096, "MEMLOCK": 8 << 20, "SIGPENDING": 4096}
MASKED = "/proc/acpi /proc/kcore /proc/keys /proc/scsi /proc/timer_list /sys/firmware".split()
READ_ONLY = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger".split()
MOUNTS = [
    ("/proc", "proc", "nosuid,noexec,nodev"),
    ("/sys", "sysfs", "nosuid,noexec,nodev,ro"),
    ("/sys/fs/cgroup", "cgroup", "nosuid,noexec,nodev,ro"),
    ("/dev", "tmpfs", "nosuid,mode=755,size=64m"),
    ("/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
    ("/dev/shm", "tmpfs", "nosuid,nodev,mode=1777,size=64m"),
    ("/dev/mqueue", "mqueue", "nosuid,noexec,nodev"),
    ("/tmp", "tmpfs", "mode=1777,size=512m"),
    ("/opt", "tmpfs", "mode=755,size=1m"),  # For mount points, so that the root needs none.
]


def mount(target: str, kind: str, options: str) -> Config:
    return {"destination": target, "type": kind, "source": kind, "options": options.split(",")}


def bind(source: Path, target: str, mode: str = "ro") -> Config:
    """The target should be below /opt."""
    return mount(target, "bind", f"bind,{mode}") | {"source": str(source)}


def make_config(
    args: Sequence[str],
    mounts: Sequence[Config] = (),
    env: Sequence[str] = (),
    root: Path | None = None,
) -> Config:
    """A read-only Debian root, tmpfs on /tmp, loopback only, Docker's default capabilities."""
    capabilities = [f"CAP_{name}" for name in CAPABILITIES]
    return {
        "ociVersion": "1.0.2",
        "hostname": "localhost",
        "root": {"path": str(root or host.debian_root()), "readonly": True},
        "process": {
            "args": list(args),
            "cwd": "/tmp",
            "env": [*env] if any(e.startswith("PATH=") for e in env) else [f"PATH={PATH}", *env],
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
            "rlimits": [{"type": f"RLIMIT_{k}", "soft": v, "hard": v} for k, v in RLIMITS.items()],
        },
        "mounts": [*(mount(*row) for row in MOUNTS), *mounts],
        "linux": {
            "namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount")],
            "resources": {
                "devices": [{"allow": False, "access": "rwm"}],
                "memory": {"limit": 2 << 30},
                "pids": {"limit": 2048},
            },
            "maskedPaths": MASKED,
            "readonlyPaths": READ_ONLY,
        },
    }


def shell(script: str) -> list[str]:
    return ["bash", "-euo", "pipefail", "-c", script]


@dataclass(frozen=True)
class Container:
    """A bundle and a fresh id. Its cgroup is /ID."""

    id: str
    bundle: Path


@dataclass(frozen=True)
class Runtime:
    name: str
    argv: tuple[str, ...]

    def __call__(self, *args: Word, stdin: str = "", timeout: float = host.TIME_LIMIT) -> Completed:
        return host.run([*self.argv, *args], stdin, timeout)

    def with_flags(self, *flags: str) -> "Runtime":
        return Runtime(self.name, self.argv + flags)

    @contextmanager
    def bundle(self, config: Config) -> Iterator[Container]:
        """Whatever is made of the bundle under its id is deleted afterwards."""
        with host.scratch() as folder:
            container = Container(f"redoubt-test-{uuid.uuid4().hex[:12]}", folder)
            linux = {"cgroupsPath": f"/{container.id}"} | config.get("linux", {})
            (folder / "config.json").write_text(json.dumps(config | {"linux": linux}))
            try:
                yield container
            finally:
                self("delete", "--force", container.id, timeout=20)

    def run(self, config: Config, stdin: str = "", timeout: float = host.TIME_LIMIT) -> Completed:
        with self.bundle(config) as made:
            return self("run", "--bundle", made.bundle, made.id, stdin=stdin, timeout=timeout)

    @contextmanager
    def started(self, config: Config) -> Iterator[Container]:
        with self.bundle(config) as container:
            self("create", "--bundle", container.bundle, container.id).ok()
            self("start", container.id).ok()
            yield container

    def state(self, container: Container) -> Config:
        state: Config = json.loads(self("state", container.id).ok())
        return state


RUNC = Runtime("linux", ("runc",))


def redoubt_on(platform: str) -> Runtime:
    return Runtime(platform, (str(host.build_folder() / "redoubt"), "--platform", platform))
