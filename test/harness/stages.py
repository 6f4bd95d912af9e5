"""Holding a command of the runtime's at a chosen stage, with ptrace.

A stage is the moment before a system call by which the command changes the host or talks to the
sandbox. The same command has the same stages each time, so a number names one.
"""

import ctypes
import os
import signal
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, NamedTuple

from harness import host
from harness.broken import call_numbers
from harness.host import Completed, Word

STAGE_CALLS = """clone clone3 connect bind sendmsg mkdir rmdir renameat unlinkat flock fsync seccomp
    pidfd_send_signal waitid exit_group""".split()
SEIZE, INTERRUPT, SYSCALL, DETACH, GET_SYSCALL_INFO = 0x4206, 0x4207, 24, 17, 0x420E
TRACESYSGOOD, EXITKILL, ENTRY = 1, 1 << 20, 1
LIBC = ctypes.CDLL(None, use_errno=True)


def ptrace(request: int, pid: int, address: int = 0, data: int = 0) -> None:
    if LIBC.ptrace(*map(ctypes.c_long, (request, pid, address, data))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Stop(NamedTuple):
    """The last two mean something only at ENTRY."""

    moment: int
    address: int
    number: int
    args: list[int]


def call_of(pid: int) -> Stop:
    info = ctypes.create_string_buffer(88)
    ptrace(GET_SYSCALL_INFO, pid, len(info), ctypes.addressof(info))
    moment, address, number, *args = struct.unpack_from("B7xQ8x7Q", info)
    return Stop(moment, address, number, args)


def next_call(pid: int) -> int:
    """Lets the process run to the start of its next system call."""
    passed_on = 0
    while True:
        ptrace(SYSCALL, pid, 0, passed_on)
        status = os.waitpid(pid, 0)[1]
        assert os.WIFSTOPPED(status), f"the command has ended with status {status:#x}"
        at_call = os.WSTOPSIG(status) == signal.SIGTRAP | 0x80
        passed_on = 0 if at_call or status >> 16 else os.WSTOPSIG(status)
        if at_call and (stop := call_of(pid)).moment == ENTRY:
            return stop.number


@dataclass
class Held:
    """Only the thread that made it may use it."""

    process: "subprocess.Popen[bytes]"
    errors: IO[bytes]
    calls: Sequence[str]
    stage: str = ""

    def advance(self) -> bool:
        """To the next stage. False if the last, its exit, was reached before."""
        names = {call_numbers()[name]: name for name in self.calls}
        if self.stage == "exit_group":
            return False
        while (number := next_call(self.process.pid)) not in names:
            continue
        self.stage = names[number]
        return True

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def release(self) -> None:
        if self.process.returncode is None:
            ptrace(DETACH, self.process.pid)

    def finish(self) -> Completed:
        status = self.process.wait(host.TIME_LIMIT)
        return Completed(status, "", os.pread(self.errors.fileno(), 1 << 16, 0).decode())


@contextmanager
def held(launcher: Sequence[Word], argv: Sequence[Word], calls: Sequence[str]) -> Iterator[Held]:
    """Before its first stage. The launcher, which is not traced, must execute its arguments."""
    gate = ("sh", "-c", 'echo; read -r _; exec "$@" </dev/null >/dev/null', "sh")
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # That check needs ptrace for itself.
    pipe = subprocess.PIPE
    with tempfile.TemporaryFile("a+b") as errors:
        with subprocess.Popen(
            [*launcher, *gate, *argv], stdin=pipe, stdout=pipe, stderr=errors, env=env
        ) as process:
            assert process.stdin and process.stdout and process.stdout.readline()
            try:
                ptrace(SEIZE, process.pid, 0, TRACESYSGOOD | EXITKILL)
                ptrace(INTERRUPT, process.pid)
                os.waitpid(process.pid, 0)
                process.stdin.close()
                yield Held(process, errors, calls)
            finally:
                process.kill()
