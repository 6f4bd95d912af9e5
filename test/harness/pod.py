"""Pods, made with the command line alone as a CRI engine makes them."""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import cgroup, host, oci
from harness.checks import wait_until
from harness.oci import Config, Container, Runtime

CONTAINERD = ("io.kubernetes.cri.container-type", "io.kubernetes.cri.sandbox-id")
CRI_O = ("io.kubernetes.cri-o.ContainerType", "io.kubernetes.cri-o.SandboxID")
PROC_NAMES = {"network": "net"}
VOLUME = "/opt/volume"
IDLE = ["sleep", "infinity"]


def join(config: Config, kind: str, pid: int) -> Config:
    """Puts the container in that namespace of a host process."""
    path = f"/proc/{pid}/ns/{PROC_NAMES.get(kind, kind)}"
    return leave(config, kind, {"type": kind, "path": path})


def leave(config: Config, kind: str, *instead: Config) -> Config:
    """Leaves the container in the host's namespace of that kind."""
    others = [ns for ns in config["linux"]["namespaces"] if ns["type"] != kind]
    config["linux"]["namespaces"] = [*others, *instead]
    return config


def sandbox_config(dialect: tuple[str, str] = CONTAINERD) -> Config:
    config = oci.make_config(IDLE)
    config["linux"]["resources"] = {"cpu": {"shares": 2}}
    return config | {"hostname": "the-pod", "annotations": {dialect[0]: "sandbox"}}


@dataclass
class Pod:
    runtime: Runtime
    sandbox: Container
    volume: Path
    dialect: tuple[str, str]
    members: ExitStack

    def pid(self, container: Container | None = None) -> int:
        return int(self.runtime.state(container or self.sandbox)["pid"])

    def config(self, script: str = "", mounts: Sequence[Config] = ()) -> Config:
        shm = oci.bind(self.volume / "shm", "/dev/shm", "rw")
        volume = oci.bind(self.volume / "data", VOLUME, "rw")
        config = oci.make_config(oci.shell(script) if script else IDLE, [shm, volume, *mounts])
        del config["hostname"]
        for kind in ("network", "ipc", "uts"):
            join(config, kind, self.pid())
        return config | {"annotations": dict(zip(self.dialect, ("container", self.sandbox.id)))}

    def add(self, config: Config | None = None) -> Container:
        """A running member, which is deleted with the pod."""
        return self.members.enter_context(self.runtime.started(config or self.config()))

    def sh(self, member: Container, script: str) -> str:
        return self.runtime("exec", member.id, *oci.shell(script)).ok()

    def python(self, member: Container, code: str) -> str:
        return self.runtime("exec", member.id, "python3", "-c", code).ok()

    def background(self, member: Container, code: str) -> None:
        """Runs Python code until it calls ready(), and leaves it running."""
        flag = f"ready-{uuid.uuid4().hex}"
        ready = f"def ready(): open('{VOLUME}/{flag}', 'w').close()\n"
        self.runtime("exec", "--detach", member.id, "python3", "-c", ready + code).ok()
        wait_until((self.volume / "data" / flag).exists, "the program is ready")

    def status(self, container: Container) -> str:
        return str(self.runtime.state(container)["status"])

    def await_stop(self, container: Container) -> None:
        wait_until(lambda: self.status(container) == "stopped", f"{container.id} has stopped")

    def stubs(self, container: Container) -> set[int]:
        return set(json.loads(self.runtime("ps", "--format", "json", container.id).ok()))


@contextmanager
def created(
    runtime: Runtime, config: Config | None = None, dialect: tuple[str, str] = CONTAINERD
) -> Iterator[Pod]:
    """A pod whose sandbox runs no program, so that what the Sentry holds stands still."""
    with host.scratch() as volume, runtime.bundle(config or sandbox_config(dialect)) as sandbox:
        runtime("create", "--bundle", sandbox.bundle, sandbox.id).ok()
        for name in ("data", "shm"):
            (volume / name).mkdir()
            os.chmod(volume / name, 0o1777)
        with ExitStack() as members:
            yield Pod(runtime, sandbox, volume, dialect, members)


@contextmanager
def started(
    runtime: Runtime, config: Config | None = None, dialect: tuple[str, str] = CONTAINERD
) -> Iterator[Pod]:
    with created(runtime, config, dialect) as pod:
        runtime("start", pod.sandbox.id).ok()
        yield pod


def processes(container: Container) -> set[int]:
    return cgroup.processes("pids", container.id)
