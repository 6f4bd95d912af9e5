"""guest.py MODULE [PATTERN...] runs one module of CPython's tests inside a container.

It appends [name, verdict, detail] to /opt/report for each test. A test is first written down as
failed, so one that hangs or crashes is known by name.
"""

import importlib
import json
import sys
import unittest


def report(test: unittest.TestCase, verdict: str, detail: str = "") -> None:
    with open("/opt/report", "a") as file:
        print(json.dumps([test.id(), verdict, detail]), file=file)


class Reporter(unittest.TestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        for earlier in (self.errors, self.failures, self.skipped):
            earlier.clear()
        report(test, "FAIL", "it did not finish")

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        if problems := self.errors + self.failures:
            report(test, "FAIL", problems[0][1])
        elif self.skipped:
            report(test, "SKIP", self.skipped[0][1])
        else:
            report(test, "PASS")


def main() -> None:
    setattr(importlib.import_module("test.support"), "use_resources", [])
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in sys.argv[2:]] or None
    module = importlib.import_module(f"test.test_{sys.argv[1]}")
    loader.loadTestsFromModule(module).run(Reporter())


if __name__ == "__main__":
    main()
