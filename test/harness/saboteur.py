"""Failing one of the Sentry's system calls from outside, with ptrace.

It works on the shipped program, below the C library, from the Sentry's first instruction. The
template counts as the Sentry until it is a stub.
"""

import errno
import functools
import mmap
import os
import re
import signal
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness import host, stages
from harness.broken import call_numbers
from harness.host import Completed, Word
from harness.site import kill
from harness.stages import ptrace

POKE_DATA, POKE_USER, CONTINUE, SET_OPTIONS = 5, 6, 7, 0x4200
FOLLOW_CHILDREN, FOLLOW_EXEC, EXEC_EVENT = 0b1110, 0b10000, 4
OUR_TRACEES = 0x40000000 | 0x20000000  # __WALL, __WNOTHREAD
RAX, RDI, ORIG_RAX = 10 * 8, 14 * 8, 15 * 8
SPINNING = 2000  # So many failures of one call are a loop that will not end.

CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT, signal.SIGSYS}
CAPABLE = re.compile(r"^Cap(?:Prm|Eff|Bnd|Amb):\t0*[^0\n].*", re.M)

START, TEMPLATE, BOOT, WORK = "start-up", "template", "boot", "work"
NEVER_RETURN = {"exit", "exit_group", "rt_sigreturn"}
# The argument that makes a call another call.
OPERATION = {
    **dict.fromkeys(("prctl", "ptrace", "seccomp"), 0),
    **dict.fromkeys(("ioctl", "fcntl", "futex", "kill", "epoll_ctl", "prlimit64"), 1),
    **dict.fromkeys(("tgkill", "poll", "madvise", "sendmsg", "recvmsg"), 2),
    **dict.fromkeys(("waitid", "epoll_wait", "mmap", "accept4"), 3),
}
FUTEX_COMMAND, FUTEX_WAKE, FUTEX_WAIT_BITSET = 0x7F, 1, 9
TRACE_ME, SET_FILTER, MAP_FIXED_NOREPLACE = 0, 1, 0x100000


class Call(NamedTuple):
    """Up to the filter each is counted. After it, only the first of a kind is told apart."""

    phase: str
    name: str
    operation: int = 0
    nth: int = 1

    def __str__(self) -> str:
        operation = f" {self.operation:#x}" if self.operation or self.name in OPERATION else ""
        return f"{self.name}{operation} #{self.nth} in {self.phase}"


@functools.cache
def call_names() -> dict[int, str]:
    return {number: name for name, number in call_numbers().items()}


@functools.cache
def symbols(program: Path) -> dict[str, range]:
    rows = map(str.split, host.run(["nm", "--print-size", "--extern-only", program]).ok().splitlines())
    return {row[3]: range(at := int(row[0], 16), at + int(row[1], 16)) for row in rows if len(row) == 4}


def operation_of(name: str, args: list[int]) -> int:
    """A stream, such as that of signals, is read at the offset -1."""
    if name == "preadv2":
        return args[3] >> 63
    return args[OPERATION[name]] & 0xFFFFFFFF if name in OPERATION else 0


def passing_error(call: Call) -> int:
    """One that Linux has for the call, or else a shortage."""
    sleeps = call.name == "futex" and call.operation & FUTEX_COMMAND != FUTEX_WAKE
    if sleeps or call.name in ("epoll_wait", "waitid", "restart_syscall", "getrandom", "ioctl"):
        return errno.EINTR
    others = {"close": errno.EIO, "tgkill": errno.EAGAIN, "clone": errno.EAGAIN, "sched_setaffinity": errno.EINVAL}
    return others.get(call.name, errno.ENOMEM)


@dataclass
class Saboteur:
    """Fails the first call that is `wanted`: in passing, or from then on with EPERM, as a filter would."""

    program: Path
    wanted: Callable[[Call], bool]
    lasting: bool
    crowded: bool = False  # The stubs' addresses seem taken, so the Sentry executes itself again.
    failed: Call | None = None
    error: int = 0
    failures: int = 0
    trouble: str = ""
    seen: set[Call] = field(default_factory=set)
    counts: Counter[Call] = field(default_factory=Counter)
    traced: set[int] = field(default_factory=set)
    owed: dict[int, tuple[int, int]] = field(default_factory=dict)  # A register, to set after a call.
    phase: str = START
    sentry: int = 0
    status: int = 0  # The Sentry's, which is the guest's if it ran.
    base: int = 0
    break_page: int = 0
    template: int = 0
    sealed: bool = False

    def run(self, launcher: Sequence[Word], argv: Sequence[Word]) -> Completed:
        """Until every process has gone. A thread of its own has no other children to wait for."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self.follow, launcher, argv).result()

    def follow(self, launcher: Sequence[Word], argv: Sequence[Word]) -> Completed:
        alarm = threading.Timer(host.TIME_LIMIT / 2, self.give_up, ["it hangs"])
        with stages.held(launcher, argv, []) as command:
            options = stages.TRACESYSGOOD | stages.EXITKILL | FOLLOW_CHILDREN | FOLLOW_EXEC
            ptrace(SET_OPTIONS, command.process.pid, 0, options)
            ptrace(CONTINUE, command.process.pid)
            alarm.start()
            try:
                self.attend_all(command)
            finally:
                alarm.cancel()
            return command.finish()

    def attend_all(self, command: stages.Held) -> None:
        with suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, OUR_TRACEES)
                if os.WIFSTOPPED(status):
                    self.traced.add(pid)
                    with suppress(ProcessLookupError, FileNotFoundError):  # It was killed meanwhile.
                        self.attend(pid, status)
                    continue
                self.traced.discard(pid)
                if pid == command.process.pid:
                    command.process.returncode = os.waitstatus_to_exitcode(status)
                if pid == self.sentry:
                    self.status = os.waitstatus_to_exitcode(status)

    def give_up(self, trouble: str) -> None:
        self.trouble = self.trouble or trouble
        for pid in list(self.traced):
            kill(pid)

    def attend(self, pid: int, status: int) -> None:
        event, at_call = status >> 16, os.WSTOPSIG(status) == signal.SIGTRAP | 0x80
        if event == EXEC_EVENT and Path(f"/proc/{pid}/cmdline").read_bytes() == b"redoubt-sentry\0":
            self.meet_sentry(pid)
        if os.WSTOPSIG(status) in CRASHES and self.is_ours(pid):  # Pid 1 would outlive it while traced.
            self.give_up(f"the Sentry gets {signal.Signals(os.WSTOPSIG(status)).name}")
        if at_call and not self.at_call(pid):
            return ptrace(stages.DETACH, pid)
        done = self.failed and not self.lasting and pid not in self.owed and self.phase != START
        watched = not done and (at_call or self.is_ours(pid))
        ptrace(stages.SYSCALL if watched else CONTINUE, pid, 0, 0 if at_call or event else os.WSTOPSIG(status))

    def meet_sentry(self, pid: int) -> None:
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        self.sentry = pid
        self.base = int(next(line for line in maps if line.endswith(self.program.name)).split("-")[0], 16)

    def is_ours(self, pid: int) -> bool:
        if Path(f"/proc/{self.sentry}/task/{pid}").exists():
            return True
        if self.sentry and f"\nPPid:\t{self.sentry}\n" in Path(f"/proc/{pid}/status").read_text():
            self.template = pid
        return pid == self.template

    def at_call(self, pid: int) -> bool:
        """False if the process is to be traced no longer."""
        moment, place, number, args = stages.call_of(pid)
        if moment != stages.ENTRY:
            if pid in self.owed:
                ptrace(POKE_USER, pid, *self.owed.pop(pid))
            return True
        name = call_names()[number]
        operation = operation_of(name, args)
        if pid == self.template:
            return self.enter_in_template(pid, name, operation)
        if name == "futex" and place - self.base not in symbols(self.program)["syscall"]:
            self.enter_library_lock(pid, operation)
        elif name == "brk" and not self.moves_break(args[0]):
            pass
        elif self.crowded and name == "mmap" and operation & MAP_FIXED_NOREPLACE:
            self.crowded = False
            self.refuse(pid, name, errno.EEXIST)
        elif not self.enter(pid, self.phase_of(pid), name, operation):
            self.notice(pid, name, operation, args)
        return True

    def phase_of(self, pid: int) -> str:
        """Start-up is the first thread's alone, so that its calls come in one order."""
        return BOOT if self.phase == START and pid != self.sentry else self.phase

    def moves_break(self, to: int) -> bool:
        """To another page. Asking where it is, or rounding it up, has no way to fail."""
        before, self.break_page = self.break_page, -(-to // mmap.PAGESIZE)
        return self.break_page not in (0, before)

    def notice(self, pid: int, name: str, operation: int, args: list[int]) -> None:
        if (name, operation) == ("seccomp", SET_FILTER):
            self.phase = BOOT
            if kept := CAPABLE.search(Path(f"/proc/{pid}/status").read_text()):
                self.give_up(f"the Sentry keeps {kept[0]}")
        elif name == "fdatasync":
            self.phase = WORK
        elif name == "futex" and operation & FUTEX_COMMAND == FUTEX_WAIT_BITSET and args[3]:
            ptrace(stages.INTERRUPT, pid)  # As a freeze does, this leads to restart_syscall.

    def enter_in_template(self, pid: int, name: str, operation: int) -> bool:
        if name == "futex" and self.sealed:
            return False
        refused = self.enter(pid, TEMPLATE, name, operation)
        self.sealed |= name == "seccomp" and not refused
        if (name, operation) != ("ptrace", TRACE_ME) or refused:
            return True
        # It can have but one tracer, so its last call is failed in advance, by an empty filter.
        if self.chooses(TEMPLATE, "seccomp", SET_FILTER):
            self.error = errno.EINVAL
            ptrace(POKE_DATA, pid, self.base + symbols(self.program)["tracee_filter"].start, 0)
        return False

    def enter_library_lock(self, pid: int, operation: int) -> None:
        """The C library's locks abort at an error that Linux cannot give, and trust each wake."""
        if self.chooses(self.phase_of(pid), "futex of a lock", operation):
            self.error, self.owed[pid] = errno.EINTR, (RAX, -errno.EINTR)

    def enter(self, pid: int, phase: str, name: str, operation: int) -> bool:
        if name in NEVER_RETURN or not self.chooses(phase, name, operation):
            return False
        assert self.failed
        self.error = errno.EPERM if self.lasting else passing_error(self.failed)
        self.refuse(pid, name, self.error)
        return True

    def chooses(self, phase: str, name: str, operation: int) -> bool:
        kind = Call(phase, name, operation)
        self.counts[kind] += 1
        call = kind._replace(nth=self.counts[kind]) if phase in (START, TEMPLATE) else kind
        if not self.failed:
            self.seen.add(call)
            self.failed = call if self.wanted(call) else None
            return bool(self.failed)
        same_process = (phase == TEMPLATE) == (self.failed.phase == TEMPLATE)
        again = self.lasting and same_process and (name, operation) == self.failed[1:3]
        self.failures += again
        if self.failures == SPINNING and name not in ("sched_yield", "sched_setaffinity"):
            self.give_up("it spins")
        return again

    def refuse(self, pid: int, name: str, error: int) -> None:
        """The filter judges the call that takes its place. Linux closes whatever it then says."""
        if name == "brk":  # It has no errors, and fails by leaving the break where it is.
            self.owed[pid] = RDI, stages.call_of(pid).args[0]
            return ptrace(POKE_USER, pid, RDI, 0)
        if name != "close":
            ptrace(POKE_USER, pid, ORIG_RAX, call_numbers()["sched_yield"])
        self.owed[pid] = RAX, -error
