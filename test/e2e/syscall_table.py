"""The table of system calls claims nothing that the tests do not show."""

import json
import re
from collections.abc import Iterable, Iterator

from harness import host, oci, suites
from harness.checks import check_equal
from harness.suites import Selection

SERVED_MIN = 306
TRACED_CALL = re.compile(r"\[(\d+)\] (\w+)\((.*)")
HARNESS_PID = "1"


def served_calls() -> set[str]:
    rows = json.loads(oci.redoubt_on("trap")("syscalls", "--json").ok())
    return {row["name"] for row in rows if row["support"] != "none"}


def calls_of_passing_tests(trace: Iterable[str]) -> Iterator[str]:
    """A test's calls lie between its entering its folder and the harness's verdict."""
    made: set[str] = set()
    for call in filter(None, map(TRACED_CALL.match, trace)):
        pid, name, arguments = call.groups()
        if pid == HARNESS_PID:
            if name == "write" and arguments.startswith('1, "PASS '):
                yield from made
        elif name == "chdir" and arguments.startswith('"/tmp/syscall-test-'):
            made = set()
        else:
            made.add(name)


def calls_made_by(tests: Selection) -> set[str]:
    with host.scratch() as folder:
        log = folder / "trace"
        suites.on_tmpfs(tests, oci.redoubt_on("trap").with_flags("--strace", "--log", str(log)))
        with log.open(errors="replace") as trace:
            return set(calls_of_passing_tests(trace))


def test_enough_calls_are_served() -> None:
    assert len(served_calls()) >= SERVED_MIN, len(served_calls())


def test_every_served_call_is_made_by_a_passing_test() -> None:
    untested = served_calls()
    for source in (host.PROJECT / "test/syscalls").glob("*.c"):
        if not source.name.startswith("hostile_"):  # Linux is no oracle for those.
            untested -= calls_made_by(Selection(source))
    check_equal(sorted(untested), [])
