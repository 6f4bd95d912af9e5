"""Reading the host's cgroups, version 1 or 2."""

from contextlib import suppress
from pathlib import Path

TOP = Path("/sys/fs/cgroup")
UNIFIED = (TOP / "cgroup.controllers").exists()


def folder(controller: str, group: str) -> Path:
    return (TOP if UNIFIED else TOP / controller) / group.lstrip("/")


def folders(group: str) -> list[Path]:
    """The group in every hierarchy that has it."""
    hierarchies = [TOP] if UNIFIED else [path for path in TOP.iterdir() if not path.is_symlink()]
    return [path for top in hierarchies if (path := top / group.lstrip("/")).is_dir()]


def of_process(controller: str, pid: int) -> str:
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if UNIFIED or controller in controllers.split(","):
            return group
    raise LookupError(f"process {pid} is in no {controller} cgroup")


def cpu_seconds(group: str) -> float:
    if UNIFIED:
        return int((folder("cpu", group) / "cpu.stat").read_text().split()[1]) / 1e6
    return int((folder("cpuacct", group) / "cpuacct.usage").read_text()) / 1e9


def processes(controller: str, group: str) -> set[int]:
    """In the group and below it."""
    lists = folder(controller, group).rglob("cgroup.procs")
    return {int(pid) for path in lists for pid in path.read_text().split()}


def remove(group: str) -> None:
    for top in folders(group):
        for path in sorted(top.glob("**/"), reverse=True):
            with suppress(OSError):
                path.rmdir()
