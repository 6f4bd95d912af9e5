"""The common routes into the host's kernel are closed to the guest and to the Sentry."""

import itertools
import os
import re
import socket
import termios
from pathlib import Path

from harness import filters, host, oci
from harness.checks import Skip, check_equal, wait_until
from harness.filters import ALLOW, GATE, KILL, NUMBERS, TRAP, Bits, exactly, having, integer
from harness.oci import Runtime

STUBS, SENTRIES = ("stub", "tracee"), ("sentry", "tracer")
GUEST_TOP, X32_CALL = 0x7FFB00000000, 1 << 30
NEW_NAMESPACES = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
PI_FUTEXES, FUTEX_COMMAND = (6, 7, 8, 11, 12, 13), 0x7F
MAP_GROWSDOWN, MAP_HUGETLB, PROT_EXEC = 0x100, 0x40000, 4
MADV_REMOVE_MERGEABLE_PAGEOUT_COLLAPSE_HWPOISON = (9, 12, 21, 25, 100)
SO_ATTACH_FILTER_AND_BPF, TCP_ULP, IPT_SO_SET_REPLACE, TIOCLINUX = (26, 50, 51, 52), 31, 64, 0x541C
MSG_FASTOPEN, MSG_ZEROCOPY = 0x20000000, 0x4000000
PTRACE_TRACEME_POKEUSER_ATTACH = (0, 6, 16)


def option(level: int, name: int) -> tuple[str, dict[int, Bits]]:
    return "setsockopt", {1: integer(level), 2: integer(name)}


# The routes that lead through a call which one of the filters allows with other arguments.
BY_ARGUMENT = [
    *(("clone", {0: having(flag)}) for flag in NEW_NAMESPACES),
    *(("futex", {1: Bits(command, FUTEX_COMMAND)}) for command in PI_FUTEXES),
    *(("mmap", {3: having(flag)}) for flag in (MAP_GROWSDOWN, MAP_HUGETLB)),
    *(("madvise", {2: integer(n)}) for n in MADV_REMOVE_MERGEABLE_PAGEOUT_COLLAPSE_HWPOISON),
    *(("ioctl", {1: integer(n)}) for n in (termios.TIOCSTI, termios.TIOCSETD, TIOCLINUX)),
    *((call, {at: having(flag)}) for call, at in (("sendmsg", 2), ("sendto", 3))
      for flag in (MSG_FASTOPEN, MSG_ZEROCOPY)),
    *(("ptrace", {0: exactly(request)}) for request in PTRACE_TRACEME_POKEUSER_ATTACH),
    *(option(socket.SOL_SOCKET, name) for name in SO_ATTACH_FILTER_AND_BPF),
    *(option(level, IPT_SO_SET_REPLACE) for level in (socket.SOL_IP, socket.IPPROTO_IPV6)),
    option(socket.SOL_TCP, TCP_ULP),
]  # fmt: skip
# What these make, where they succeed, must be the Sentry's and not the host's.
ORDINARY_CALLS = """
import ctypes, os, socket, sys, time
libc, numbers = ctypes.CDLL(None), eval(sys.argv[1])
def call(name, *args):
    return libc.syscall(numbers[name], *args)
assert call("unshare", 0x10000000 | 0x20000 | 0x40000000) == 0
assert call("mount", b"canary-mount", b"/tmp", b"tmpfs", 0, None) == 0
call("io_uring_setup", 1, ctypes.create_string_buffer(120))
call("userfaultfd", 1)
for family, protocol in (socket.AF_PACKET, 0), (socket.AF_NETLINK, 12), (socket.AF_NETLINK, 0):
    call("socket", family, socket.SOCK_RAW, protocol)
open("/opt/out/ready", "w").close()
time.sleep(600)
"""


def documented_calls() -> set[str]:
    """The second column of the page's table of routes."""
    page = (host.PROJECT / "docs/security.md").read_text()
    section = page.partition("## Routes into the host's kernel")[2].partition("\n## ")[0]
    cells = (line.split("|")[2] for line in section.splitlines() if line.startswith("|"))
    calls = {call for cell in cells for call in re.findall(r"`(\w+)`", cell)}
    assert calls > {"unshare", "io_uring_setup", "bpf", "socket", "mount", "init_module"}, calls
    return calls


def may_run(name: str, call: str, args: dict[int, Bits] = {}) -> bool:
    """The gate counts as open, since a broken Sentry keeps it."""
    return bool(filters.compiled(name).verdicts(exactly(NUMBERS[call]), args) & {ALLOW, GATE})


def strict_filters() -> tuple[str, ...]:
    return STUBS if filters.are_widened() else STUBS + SENTRIES


def test_the_filters_pass_what_their_rows_say_and_no_more() -> None:
    for name in strict_filters():
        program = filters.compiled(name)
        (rules,) = (host.build_folder() / "sentry").rglob(f"{name}_rules")
        rows = [line.split("\t") for line in host.run([rules, "rows"]).ok().splitlines()]
        passed = {nr for nr in range(600) if program.verdicts(exactly(nr)) & {ALLOW, GATE}}
        check_equal(passed, {NUMBERS[row[0]] for row in rows if row[1] != "refuse"})


def test_no_call_of_a_route_passes_with_any_arguments() -> None:
    calls = documented_calls()
    passed = {(name, call) for name in STUBS + SENTRIES for call in calls if may_run(name, call)}
    check_equal(passed, {("tracer", "ptrace")})


def test_no_argument_of_a_route_passes() -> None:
    routes = [(name, *route) for name in strict_filters() for route in BY_ARGUMENT]
    check_equal([route for route in routes if may_run(*route)], [])


def test_the_sentry_cannot_make_code() -> None:
    if filters.are_widened():
        raise Skip("a sanitized build has wider filters")
    for name in SENTRIES:
        for call in ("mmap", "mprotect"):
            assert may_run(name, call) and not may_run(name, call, {2: having(PROT_EXEC)})


def test_no_filter_passes_the_32_bit_or_x32_entry() -> None:
    for program in map(filters.compiled, STUBS + SENTRIES):
        assert program.verdicts(Bits(), arch=filters.I386) <= {KILL, TRAP}
        for nr in range(600):
            assert program.verdicts(exactly(X32_CALL | nr)) <= {KILL, TRAP}


def test_no_call_from_the_guests_own_code_passes() -> None:
    """An address below the stub lacks one of the bits of GUEST_TOP."""
    places = [Bits(0, 1 << bit) for bit in range(64) if GUEST_TOP >> bit & 1]
    for program in map(filters.compiled, STUBS):
        for place in places:
            check_equal(program.verdicts(Bits(), ip=place), {TRAP})


def test_no_change_of_memory_bypasses_the_gate_at_the_stubs_addresses() -> None:
    """The sum of an address and a length has a carry, and the filter only 32 bits."""
    program, gib = filters.compiled("stub"), 1 << 30
    others: dict[str, dict[int, Bits]]
    others = {"mmap": {2: exactly(3), 3: exactly(0x32)}, "munmap": {}, "mprotect": {2: exactly(3)}, "madvise": {2: exactly(4)}}
    starts = [0, *(GUEST_TOP + gib * n + page for n in range(-9, 6) for page in (-4096, 0, 4096)), 2**63, 2**64 - 4096]
    lengths = [1, 4096, 4097, gib, 4 * gib - 4096, 4 * gib - 1, 4 * gib, 9 * gib, 2**64 - 4096]
    for call, args in others.items():
        for start, length in itertools.product(starts, lengths):
            found = program.verdicts(exactly(NUMBERS[call]), {0: exactly(start), 1: exactly(length), **args})
            check_equal(ALLOW in found, start + length < GUEST_TOP and length < 4 * gib)


def host_objects(pid: int) -> set[str]:
    """Its namespaces, its mounts, and the packet and netlink sockets of its network."""
    process = Path(f"/proc/{pid}")
    names = {os.readlink(process / "ns" / kind) for kind in ("user", "net", "mnt")}
    names |= set((process / "mounts").read_text().splitlines())
    names |= {line for kind in ("packet", "netlink")
              for line in (process / "net" / kind).read_text().splitlines()}  # fmt: skip
    return names


def test_ordinary_calls_make_nothing_on_the_host(redoubt: Runtime) -> None:
    with host.scratch() as out:
        config = oci.make_config(["sleep", "600"], [oci.bind(out, "/opt/out", "rw")])
        with redoubt.started(config) as made:
            sentry = redoubt.state(made)["pid"]
            before = host_objects(sentry)
            guest = ("python3", "-c", ORDINARY_CALLS, repr(NUMBERS))
            redoubt("exec", "--detach", made.id, *guest).ok()
            wait_until((out / "ready").exists, "the guest has made its calls")
            stubs = map(int, re.findall(r"\d+", redoubt("ps", "--format", "json", made.id).ok()))
            for pid in (sentry, *stubs):
                check_equal(host_objects(pid) - before, set())  # The broker may have left.
            held = " ".join(os.path.realpath(fd) for fd in Path(f"/proc/{sentry}/fd").iterdir())
            assert "io_uring" not in held and "userfaultfd" not in held, held
