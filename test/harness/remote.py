"""A FUSE mount in a site, whose server (fuse.py) can be made to stop answering."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import host, network, proc
from harness.checks import Skip, wait_until
from harness.site import Site


@contextmanager
def fuse_mount(site: Site, *stops_at: int) -> Iterator["subprocess.Popen[bytes]"]:
    if not os.path.exists("/dev/fuse"):
        raise Skip("the host has no FUSE")
    folder = site.folder / "remote"
    folder.mkdir()
    program = host.PROJECT / "test/harness/fuse.py"
    argv = site.enter(sys.executable, "-ISB", program, folder, *map(str, stops_at))
    with network.background(*argv) as server:
        assert server.stdout and server.stdout.readline(), "FUSE cannot be mounted"
        yield server


def threads_of(pids: set[int], file: str) -> list[str]:
    tasks = ((pid, task.name) for pid in pids for task in proc.entries(pid, "task"))
    return [proc.read(pid, f"task/{tid}/{file}") for pid, tid in tasks]


def stall(server: "subprocess.Popen[bytes]") -> None:
    """Only between two requests: one that has been read cannot be taken back."""
    wait_until(lambda: "fuse" in Path(f"/proc/{server.pid}/wchan").read_text(), "it rests")
    server.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED)


def waits_for_fuse(site: Site) -> bool:
    return any(
        "request_wait_answer" in name or "fuse" in name for name in threads_of(site.pids(), "wchan")
    )
