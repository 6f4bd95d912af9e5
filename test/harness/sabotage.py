"""Failing each system call of the shipped Sentry in turn, and what must come of it."""

import errno
import os
import re
import signal
import socket
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness import host, network, oci
from harness.faulty import STOPPED
from harness.host import Completed, Word
from harness.oci import Runtime
from harness.results import FAIL, PASS, Result
from harness.saboteur import NEVER_RETURN, START, TEMPLATE, Call, Saboteur
from harness.site import ID, Site, site_for

RULES = {"trap": "sentry_rules", "ptrace": "tracer_rules"}
MISLED = 4  # The guest's status for a result that cannot be true.
CREATE_AND_START = f'"$@" create --bundle "$0" {ID} || exit; "$@" start {ID} || exit 2'
UNMADE = 1  # The status of that script if `create` has failed.

# All that start-up may do without: a call, or one operation of it. No step of confinement is here.
PASSED_OVER: dict[str, list[str | tuple[str, int]]] = {
    "the C library has another way, or no need": [
        *("brk", "set_tid_address", "set_robust_list", "readlink", "getrandom"),
        ("prlimit64", 3),  # RLIMIT_STACK
        ("prctl", 23),  # PR_CAPBSET_READ; the saboteur sees that no capability is kept
        "capget",
    ],
    "Linux has done it all the same, or it is tried again": [
        *("close", "clock_gettime", "futex", "futex of a lock", "restart_syscall", "waitid"),
    ],
    "it only shows a name": [("prctl", 15), ("prctl", 35)],  # PR_SET_NAME, PR_SET_MM
    "it only saves memory or time": [
        ("mmap", 0x32),  # over the runtime's tables
        ("madvise", 16),  # MADV_DONTDUMP
        ("prctl", 78),  # PR_FUTEX_HASH
        ("fcntl", 1030),  # F_DUPFD_CLOEXEC, to grow the table
        ("ioctl", 0x40082104),  # SECCOMP_IOCTL_NOTIF_SET_FLAGS
        *("sched_setaffinity", "sched_yield"),
    ],
    "without /proc/self, clocks are slower and stubs no likelier to be killed": ["openat", "read", "pwrite64", "mremap"],
}
# The same for single calls, where others of their kind are needed.
PASSED_OVER_ONCE = {
    "a core limit of 0 is tried next": [Call(TEMPLATE, "prlimit64", 4)],
    "the C library starts a thread, whose signals we have blocked already": [
        Call(START, "rt_sigaction", 0, 2),
        *(Call(START, "rt_sigprocmask", 0, nth) for nth in range(3, 6)),
    ],
}
# The guest must not notice a passing failure of these.
UNNOTICED = """accept4 brk close epoll_wait futex getrandom kill madvise munmap poll restart_syscall rt_sigprocmask
    sched_setaffinity sched_yield set_robust_list tgkill timerfd_settime waitid write""".split()
GUEST_ACCEPTS = socket.SOCK_CLOEXEC | socket.SOCK_NONBLOCK
# What an error says in place of the call's own errno.
REWORDED = {
    **dict.fromkeys(("mmap", "mprotect", "clone", "clone3"), [os.strerror(errno.EAGAIN)]),
    "seccomp": [os.strerror(errno.EOPNOTSUPP)],
    "ptrace": [os.strerror(errno.EPERM), os.strerror(errno.ESRCH)],
    "arch_prctl": ["cannot set %fs base"],
}


def may_be_passed_over(call: Call) -> bool:
    kinds = [kind for excused in PASSED_OVER.values() for kind in excused]
    return call.name in kinds or call[1:3] in kinds or any(call in calls for calls in PASSED_OVER_ONCE.values())


def problem_of(call: Call, saboteur: Saboteur, done: Completed, log: str) -> str:
    said = done.stderr + log
    if saboteur.trouble or saboteur.status < 0 and saboteur.status != -signal.SIGKILL:
        return saboteur.trouble or f"the Sentry died of signal {-saboteur.status}"
    if MISLED in (saboteur.status, done.status) or "internal error" in said:
        return "it went on with something false"
    if not saboteur.lasting and call.phase not in (START, TEMPLATE) and call.name in UNNOTICED and done.status:
        return "" if call.operation == GUEST_ACCEPTS else "it was not got over"
    if stop := STOPPED.search(log):
        return "" if call.name in (stop[1], "restart_syscall") else "another call is blamed"
    if call.phase not in (START, TEMPLATE):
        return "the Sentry left without a word" if "unexpectedly" in log and log.count("level=error") < 2 else ""
    if saboteur.phase != START or done.status == 0:
        return "" if may_be_passed_over(call) else "it was passed over"
    reasons = (os.strerror(saboteur.error), *REWORDED.get(call.name, []))
    return "" if any(why.lower() in said.lower() for why in reasons) else "the error does not say why"


@dataclass
class Sabotage:
    """Passing failures strike `run`, and lasting ones `create` and `start`."""

    build: Path
    platform: str
    lasting: bool
    seed: int = 0
    one_in: int = 1
    failed: set[Call] = field(default_factory=set)
    seen: set[Call] = field(default_factory=set)

    @property
    def name(self) -> str:
        return f"{'lasting' if self.lasting else 'passing'} {self.platform}"

    def wants(self, call: Call) -> bool:
        return call not in self.failed and zlib.crc32(f"{self.seed} {call} {self.name}".encode()) % self.one_in == 0

    @contextmanager
    def prepared(self) -> Iterator[tuple[Site, Path]]:
        """As Podman's, since the Sentry then takes more steps to leave the host's root."""
        runtime = Runtime(self.platform, (str(self.build / "redoubt"), "--platform", self.platform))
        with site_for(runtime) as site, network.network() as (inside, _):
            (files := site.folder / "files").mkdir()
            mounts = [oci.bind(self.build / "test/faults/guest", "/opt/guest"), oci.bind(files, "/opt/host", "rw")]
            config = inside.join(oci.make_config(["/opt/guest/tour"], mounts))
            yield site, site.bundle(config | {"hostname": "", "annotations": {"io.container.manager": "libpod"}})

    def command(self, site: Site, bundle: Path) -> list[Word]:
        redoubt: list[Word] = [*site.argv, "--debug", "--log", site.folder / "log"]
        if self.lasting:
            return ["sh", "-c", CREATE_AND_START, bundle, *redoubt]
        return [*redoubt, "run", "--bundle", bundle, ID]

    def attempt(self, site: Site, bundle: Path, saboteur: Saboteur) -> Result | None:
        """Nothing once no call is left to fail."""
        (path := site.folder / "log").write_text("")
        done = saboteur.run(site.launcher, self.command(site, bundle))
        if self.lasting and done.status != UNMADE:
            site.redoubt("delete", ID)
        log = re.sub(r".*level=(debug|info).*\n", "", path.read_text())
        left = "something is left behind" if site.states() or site.cgroups() or site.mounts() else ""
        site.clear()
        self.seen |= saboteur.seen
        if not (call := saboteur.failed):
            assert not (saboteur.trouble or saboteur.status > 0 or done.status), f"it fails by itself: {saboteur.trouble} {done} {log}"
            return None
        self.failed.add(call)
        problem = problem_of(call, saboteur, done, log) or left
        return Result(FAIL if problem else PASS, f"{self.name}: {call}", problem and f"{problem}\n{log or done.stderr}")

    def exhaust(self) -> list[Result]:
        """Tries until nothing is left to fail, and then once more with a Sentry that executes itself again."""
        results, program = [], self.build / "redoubt"
        with self.prepared() as (site, bundle):
            for wants, crowded in (self.wants, False), (lambda call: call.name == "execve" and self.wants(call), True):
                while result := self.attempt(site, bundle, Saboteur(program, wants, self.lasting, crowded)):
                    results.append(result)
        failures = [result for result in results if result.verdict == FAIL]
        return failures or [Result(PASS, self.name)]

    def check_complete(self) -> Result:
        """What the filter refuses fails each time that it is made."""
        rows = map(str.split, host.run([self.build / "sentry/host" / RULES[self.platform], "rows"]).ok().splitlines())
        made = {name for name, verdict, *_ in rows if verdict == "allow"} | {call.name for call in self.seen}
        missed = made - NEVER_RETURN - {call.name for call in self.failed}
        return Result(FAIL if missed else PASS, f"{self.name}: every call was failed", " ".join(sorted(missed)))
