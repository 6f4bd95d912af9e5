"""What a sanitizer reports, in any process of ours, fails the tests that run at the time."""

import re
import struct
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from harness import host, outlets
from harness.results import FAIL, Result

SIZE, HEADER = 1 << 20, struct.Struct("<Q")
RING = SIZE - HEADER.size
REPORTS, PLANTED = "reports", "planted"
SHOWN = 12000
FRAME = re.compile(r"(?:<null> <null> | )\(([^\s()]+)\+0x(\w+)\)")

# ASan also prints remarks, such as that a jail has no /proc.
REPORT = re.compile(r"^.*(\wSanitizer:|runtime error:)", re.M)


def are_built_in() -> bool:
    return "sanitize" in host.build_folder().name


def seek_races() -> bool:
    return host.build_folder().name.endswith("-thread")


def with_room(limit: int) -> int:
    """A sanitized Sentry is large and keeps what it frees, so at a small memory limit the host would kill it first."""
    return limit + (64 << 20) * are_built_in()


def listening() -> AbstractContextManager[None]:
    return outlets.made([REPORTS, PLANTED], SIZE) if are_built_in() else nullcontext()


def listen_apart() -> None:
    """In a mount namespace of the caller's own, so that a long run holds up no other."""
    if are_built_in():
        outlets.make_apart([REPORTS], SIZE)


def written(name: str) -> int:
    with open(outlets.folder() / name, "rb") as outlet:
        return int(HEADER.unpack(outlet.read(HEADER.size))[0])


def printed_since(start: int, name: str) -> str:
    if not (length := min(written(name) - start, RING)):
        return ""
    ring = (outlets.folder() / name).read_bytes()[HEADER.size :] * 2
    return ring[start % RING :][:length].decode(errors="replace")


def places(program: str, offsets: list[str]) -> list[str]:
    """A process that has renamed itself, or has no /proc, may not know its program."""
    build = host.build_folder()
    for path in (build / program, build / "test/unit" / program):
        if path.is_file():
            text = host.run(["addr2line", "-afipse", path, *offsets]).stdout
            return [place.replace("\n", "") for place in re.split(r"(?m)^0x\w+: ", text)[1:]]
    return [f"{Path(program).name}+0x{offset}" for offset in offsets]


def with_names(text: str) -> str:
    frames, names = set(FRAME.findall(text)), {}
    for program in {program for program, _ in frames}:
        offsets = [offset for owner, offset in frames if owner == program]
        names[program] = dict(zip(offsets, places(program, offsets)))
    return FRAME.sub(lambda frame: names[frame[1]].get(frame[2], frame[0]), text)


def report_in(text: str) -> str:
    if not seek_races():
        text = text[first.start() :] if (first := REPORT.search(text)) else ""
    return with_names(text[:SHOWN])


def judged(job: Callable[[], list[Result]], name: str = REPORTS) -> list[Result]:
    if not are_built_in():
        return job()
    start = written(name)
    results = job()
    if report := report_in(printed_since(start, name)):
        first = results[0].name if results else "a run without tests"
        results.append(Result(FAIL, f"a sanitizer spoke during the run of {first}", report))
    return results
