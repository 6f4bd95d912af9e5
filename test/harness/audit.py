"""Reading audit logs."""

import json
from pathlib import Path
from typing import Any

from harness.checks import check_equal

Line = dict[str, Any]


def read_log(path: Path, event: str | None = None) -> list[Line]:
    """Every line must be well-formed UTF-8 and JSON, and have the keys that all have."""
    lines = [json.loads(text) for text in path.read_bytes().decode().splitlines()]
    for line in lines:
        check_equal(line["version"], 1)
        assert {"time", "sandbox", "container", "source", "event"} <= line.keys(), line
        check_equal(line["decision"], "deny" if "rule" in line else "allow")
    return [line for line in lines if event in (None, line["event"])]
