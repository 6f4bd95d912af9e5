"""The compiled seccomp filters, run on calls of which only some parts are known."""

import ast
import functools
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass

from harness import host

KILL, TRAP, ERRNO, GATE, ALLOW = 0x8000, 0x0003, 0x0005, 0x7FC0, 0x7FFF
X86_64, I386 = 0xC000003E, 0x40000003
LOAD, AND, JUMP, RETURN, COPY_TO_X, ADD_X, WITH_X = 0x20, 0x54, 0x05, 0x06, 0x07, 0x0C, 0x08
COMPARISONS = {0x15: operator.eq, 0x25: operator.gt, 0x35: operator.ge}
WORD = 0xFFFFFFFF
NUMBERS = {
    name: int(number)
    for number, name in re.findall(
        r"NAME\((\d+), (\w+)\)", (host.PROJECT / "syscalls/names.def").read_text()
    )
}


@dataclass(frozen=True)
class Bits:
    """A value of which only the bits in `known` are given."""

    value: int = 0
    known: int = 0

    def half(self, shift: int) -> "Bits":
        return Bits(self.value >> shift & WORD, self.known >> shift & WORD)


def exactly(value: int) -> Bits:
    return Bits(value, 2**64 - 1)


def integer(value: int) -> Bits:
    """Linux ignores the upper half of an int, so a caller may put anything there."""
    return Bits(value, WORD)


def having(flag: int) -> Bits:
    return Bits(flag, flag)


@dataclass(frozen=True)
class Filter:
    program: list[tuple[int, int, int, int]]

    def verdicts(
        self, nr: Bits, args: Mapping[int, Bits] = {}, arch: int = X86_64, ip: Bits = Bits()
    ) -> set[int]:
        """Every verdict that such a call can get. Where a bit is unknown, both ways are taken."""
        wide = [ip, *(args.get(index, Bits()) for index in range(6))]
        data = [nr.half(0), exactly(arch).half(0), *(v.half(at) for v in wide for at in (0, 32))]
        states: list[set[tuple[Bits, Bits]]] = [set() for _ in self.program]
        states[0].add((Bits(), Bits()))
        found = set()
        for place, (code, if_true, if_false, k) in enumerate(self.program):
            for a, x in states[place]:
                if code == RETURN:
                    found.add(k >> 16)
                elif code == LOAD:
                    states[place + 1].add((data[k // 4], x))
                elif code == AND:
                    states[place + 1].add((Bits(a.value & k, a.known | ~k & WORD), x))
                elif code == COPY_TO_X:
                    states[place + 1].add((a, a))
                elif code == ADD_X:
                    total = exactly(a.value + x.value).half(0)
                    states[place + 1].add((total if a.known & x.known == WORD else Bits(), x))
                elif code == JUMP:
                    states[place + 1 + k].add((a, x))
                else:
                    for outcome in outcomes(code & ~WITH_X, a, x if code & WITH_X else Bits(k, WORD)):
                        states[place + 1 + (if_true if outcome else if_false)].add((a, x))
        return found


def outcomes(code: int, a: Bits, b: Bits) -> set[bool]:
    compare, known = COMPARISONS[code], a.known & b.known
    if known == WORD:
        return {compare(a.value, b.value)}
    return {False} if compare is operator.eq and (a.value ^ b.value) & known else {False, True}


def are_widened() -> bool:
    """A sanitized build allows what the sanitizers need, to all but the stubs."""
    rules = (host.build_folder() / "sentry/host/sentry_rules").read_bytes()
    return bool(re.search(rb"__[at]san_init", rules))


@functools.cache
def compiled(name: str) -> Filter:
    """The very program that is linked into the product."""
    (source,) = (host.build_folder() / "sentry").rglob(f"{name}_filter.c")
    rows = re.findall(r"^\t\{ (.*) \},$", source.read_text(), re.MULTILINE)
    return Filter([ast.literal_eval(row) for row in rows])
