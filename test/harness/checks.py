"""Assertions for tests written in Python."""

import time
from collections.abc import Callable


class Skip(Exception):
    """The test cannot run on this machine; the argument says why."""


def check_equal(actual: object, expected: object) -> None:
    assert actual == expected, f"got {actual!r}, not {expected!r}"


def check_contains(text: str, part: str) -> None:
    assert part in text, f"{part!r} is not in {text!r}"


def wait_until(
    condition: Callable[[], object], what: str, seconds: float = 30, pause: float = 0.02
) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(pause)
