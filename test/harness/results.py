"""The outcome of a test, and how outcomes are read from a test program and counted."""

import re
import textwrap
from collections import Counter
from dataclasses import dataclass

from harness.host import Completed, tail

PASS, FAIL, SKIP = "PASS", "FAIL", "SKIP"
RESULT_LINE = re.compile(r"^(PASS|FAIL|SKIP) (\w+) ?(.*(?:\n(?!PASS |FAIL |SKIP ).+)*)", re.M)


@dataclass(frozen=True)
class Result:
    verdict: str
    name: str
    detail: str = ""


def read_results(program: str, where: str, completed: Completed) -> list[Result]:
    """A program that ends in any other way than its lines explain is a failure of its own."""
    results = [
        Result(verdict, f"{program}:{test} [{where}]", detail)
        for verdict, test, detail in RESULT_LINE.findall(completed.stdout)
    ]
    failed = any(result.verdict == FAIL for result in results)
    errors = tail(completed.stderr)
    if completed.status != int(failed):
        results.append(Result(FAIL, f"{program} [{where}]", f"status {completed.status}\n{errors}"))
    elif failed and errors:
        last = max(i for i, result in enumerate(results) if result.verdict == FAIL)
        name, detail = results[last].name, results[last].detail
        results[last] = Result(FAIL, name, f"{detail}\nstderr of {program}:\n{errors}")
    return results


class Tally:
    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self.counts: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        self.counts[result.verdict] += 1
        if self.verbose or result.verdict != PASS:
            print(result.verdict, result.name, flush=True)
            if result.detail:
                print(textwrap.indent(result.detail.rstrip(), "    "), flush=True)

    def finish(self) -> int:
        """Prints the closing line and returns the exit status."""
        skipped = f", {self.counts[SKIP]} skipped" if self.counts[SKIP] else ""
        print(f"{self.counts[PASS]} passed, {self.counts[FAIL]} failed{skipped}")
        return int(self.counts[FAIL] > 0 or not self.counts)
