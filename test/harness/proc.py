"""Looking at the host's processes, any of which may end between two looks."""

import os
import signal
from pathlib import Path

from harness.checks import wait_until

GONE = FileNotFoundError, ProcessLookupError


def read(pid: int, name: str) -> str:
    """A file of /proc/PID, which is empty once the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except GONE:
        return ""


def entries(pid: int, folder: str) -> list[Path]:
    try:
        return list(Path(f"/proc/{pid}/{folder}").iterdir())
    except GONE:
        return []


def name_of(pid: int) -> str:
    return read(pid, "comm").strip()


def thread_states(pid: int) -> set[str]:
    stats = (read(pid, f"task/{task.name}/stat") for task in entries(pid, "task"))
    return {stat.rpartition(")")[2].split()[0] for stat in stats if stat}


def stop(pid: int) -> None:
    """Its other threads run on until the one that takes the signal has had its turn."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: thread_states(pid) == {"T"}, "every thread has stopped")


def gofer_of(caller: int) -> Path:
    children = Path(f"/proc/{caller}/task/{caller}/children").read_text().split()
    processes = [Path("/proc", child) for child in children]
    return next(path for path in processes if (path / "comm").read_text() == "redoubt-gofer\n")
