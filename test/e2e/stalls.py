"""What waits for a stalled gofer, or for the reader of the log, holds up nothing else."""

import os
import re
import select
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from e2e.coherence import is_asleep
from harness import host, oci, proc
from harness.checks import check_equal, wait_until
from harness.oci import Runtime
from harness.snapshot import interpreter

CHILDREN = """
import os, resource, signal, threading  # wait4() would import the second, through the gofer.
def child(threads=0):
    ready, tell = os.pipe()
    if pid := os.fork():
        os.read(ready, 1)
        return pid
    for _ in range(threads):
        threading.Thread(target=signal.pause).start()
    os.write(tell, b'.')
    signal.pause()
pinned, others = child(), [child(), child(threads=3)]
reader = threading.Thread(target=os.read, args=(os.open(f'/proc/{pinned}/statm', 0), 100))
def end(pid):
    os.kill(pid, signal.SIGKILL)
    return os.wait4(pid, 0)[1]
ended = []
ender = threading.Thread(target=ended.extend, args=(map(end, others),))
"""


def test_a_dead_stub_whose_file_is_being_opened_holds_up_no_other(redoubt: Runtime) -> None:
    with interpreter(redoubt) as python:
        python.do(f"exec({CHILDREN!r}, globals())")
        gofer = int(proc.gofer_of(python.process.pid).name)
        proc.stop(gofer)
        try:
            python.do("reader.start()")
            wait_until(lambda: is_asleep(python.container), "the reader waits for the gofer")
            python.do("os.kill(pinned, signal.SIGKILL)")
            wait_until(lambda: is_asleep(python.container), "its stub is dead")
            python.do("ender.start()")
            wait_until(lambda: python("ended") == "[9, 9]", "the others are reaped")
        finally:
            os.kill(gofer, signal.SIGCONT)
        check_equal(python("end(pinned)"), "9")


def fill(pipe: int) -> None:
    """By a descriptor of our own, so that the flags of the guest's stay as they are."""
    with open(os.open(f"/proc/self/fd/{pipe}", os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as own:
        while own.write(b"\n" * 4096) or own.write(b"\n"):
            pass


def log_ends(kind: str, folder: Path) -> tuple[int, int]:
    if kind == "fifo":  # The host cannot be asked to write to it without waiting.
        os.mkfifo(folder / "fifo")
        source = os.open(folder / "fifo", os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(source, True)
        return source, os.open(folder / "fifo", os.O_WRONLY)
    source, sink = os.pipe()
    os.set_blocking(sink, kind == "pipe")
    return source, sink


@contextmanager
def with_full_log(
    redoubt: Runtime, kind: str, script: str
) -> Iterator[tuple[oci.Container, subprocess.Popen[str], IO[str]]]:
    """The guest's standard error is full when the script goes on from input()."""
    with redoubt.bundle(oci.make_config(["python3", "-Suc", script])) as made:
        source, sink = log_ends(kind, made.bundle)
        argv = [*redoubt.argv, "run", "--bundle", str(made.bundle), made.id]
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=sink, text=True) as run:
            with open(source, errors="replace") as log:
                try:
                    while not select.select([run.stdout], [], [], 0)[0]:
                        if source in select.select([source, run.stdout], [], [])[0]:
                            os.read(source, 1 << 16)
                    assert run.stdout and run.stdout.readline()
                    fill(sink)
                    os.close(sink)
                    print(file=run.stdin, flush=True)
                    yield made, run, log
                finally:
                    redoubt("delete", "--force", made.id)


LOGS_THREE_LINES = """
import ctypes, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print(); input()
for call in 1000, 134, 180: ctypes.CDLL(None).syscall(call)
print("on"); signal.sigwait([signal.SIGTERM])
"""


def test_a_log_that_is_not_read_holds_up_nothing_and_loses_nothing(redoubt: Runtime) -> None:
    for kind in "pipe", "fifo", "non-blocking pipe":
        with with_full_log(redoubt.with_flags("--debug"), kind, LOGS_THREE_LINES) as (made, run, log):
            assert select.select([run.stdout], [], [], host.TIME_LIMIT)[0], "the guest is held up"
            redoubt("exec", made.id, "true").ok()
            redoubt("kill", made.id, "TERM").ok()
            wait_until(lambda: is_asleep(made), "the end waits for the log")
            calls = re.findall("unsupported: system call (number 1000|uselib|nfsservctl)", log.read())
            check_equal((calls, run.wait()), (["number 1000", "uselib", "nfsservctl"], 0))


def test_a_trace_that_is_not_read_holds_up_no_command_and_loses_nothing(redoubt: Runtime) -> None:
    script = "import os; print(); input()\nfor fd in range(1000, 3000): os.closerange(fd, fd + 1)"
    with with_full_log(redoubt.with_flags("--strace"), "pipe", script) as (made, run, log):
        wait_until(lambda: is_asleep(made), "the guest waits for the log")
        redoubt("kill", made.id, "WINCH").ok()
        closed = re.findall(r"close(?:_range)?\((\d{4})\b", log.read())
        check_equal((closed, run.wait()), ([str(fd) for fd in range(1000, 3000)], 0))
