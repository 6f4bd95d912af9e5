"""Containers that are saved and restored as they run, and an interpreter to talk to."""

import random
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from harness import host, oci
from harness.host import Completed, Word
from harness.oci import Config, Container, Runtime
from harness.results import FAIL, SKIP, Result

NOT_YET = re.compile("does not exist|in creat(ing|ed) state")
TOO_LATE = re.compile("not running|in stopped state|(talk|connect) to the sandbox")
# What docs/snapshots.md says cannot be saved, and a process that dies in the meantime.
REFUSED = re.compile(
    "filter with a listener|half way through its exit|while reading the clock|was killed"
)
GROWTH = 1.5
OUTCOMES: Counter[str] = Counter()  # Of every relay's checkpoints.


@dataclass(frozen=True)
class Relay(Runtime):
    """Its run() ends the sandbox at a random system call and restores it in another, over and over.

    The gaps grow while a program prints nothing, so that a long loop is not cut a thousand times.
    """

    seed: int = 0
    gap: int = 300
    others: tuple[Runtime, ...] = ()  # They take turns with it.
    restores: list[int] = field(default_factory=list, compare=False)  # The calls before each.
    flags: tuple[str, ...] = ()  # Of `run` and `restore`.

    def run(self, config: Config, stdin: str = "", timeout: float = host.TIME_LIMIT) -> Completed:
        assert not stdin, "a restored container would read its input again"
        with self.bundle(config) as made, tempfile.TemporaryFile("a+b") as out:
            with tempfile.TemporaryFile("a+b") as err:
                status = self.relay(made, config, (out, err), timeout)
                out.seek(0)
                err.seek(0)
                return Completed(status, *(f.read().decode(errors="replace") for f in (out, err)))

    def relay(self, made: Container, config: Config, to: Sequence[IO[bytes]], limit: float) -> int:
        chance = random.Random(f"{self.seed} {config['process']['args']}")
        image = made.bundle / "snapshot"
        verb: list[Word] = ["run"]
        longest = float(self.gap)
        while True:
            runtime = chance.choice((self, *self.others))
            calls, printed = chance.randint(1, int(longest)), to[0].seek(0, 2)
            argv = [*runtime.argv, *verb, *self.flags, "--hold-after", str(calls), "-b", made.bundle, made.id]
            with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=to[0], stderr=to[1]) as leg:
                try:
                    if not self.checkpoint(made, image, leg, limit):
                        return leg.wait(limit)
                    leg.wait(limit)
                finally:
                    leg.kill()
            self.restores.append(calls)
            longest = self.gap if to[0].seek(0, 2) > printed else longest * GROWTH
            verb = ["restore", "--count-downtime", "--image-path", image]

    def checkpoint(
        self, made: Container, image: Path, leg: subprocess.Popen[bytes], limit: float
    ) -> bool:
        """False if the program has ended first. One that cannot be saved now runs on."""
        while leg.poll() is None:
            done = self("checkpoint", "--image-path", image, made.id, timeout=limit)
            if done.status == 0:
                OUTCOMES["restored"] += 1
                return True
            if TOO_LATE.search(done.stderr):
                break
            if not NOT_YET.search(done.stderr):
                assert REFUSED.search(done.stderr), done.stderr
                OUTCOMES["refused"] += 1
        return False


def relay(runtime: Runtime, seed: int, gap: int = Relay.gap, *others: Runtime) -> Relay:
    return Relay(f"{runtime.name}, restored with seed {seed}", runtime.argv, seed, gap, others)


def excuse(result: Result) -> Result:
    lines = Path(__file__).with_name("unrestorable.txt").read_text().splitlines()
    reasons = dict(line.split(" ", 1) for line in lines if not line.startswith("#"))
    reason = reasons.get(result.name.removeprefix("syscalls/").partition(" ")[0])
    return Result(SKIP, result.name, reason) if reason and result.verdict == FAIL else result


# Runs each line of its input, and answers with the value or the exception.
INTERPRETER = """
import sys
for line in sys.stdin:
    try:
        try:
            code = compile(line, "input", "eval")
        except SyntaxError:
            code = compile(line, "input", "exec")
        print(repr(eval(code)), flush=True)
    except Exception as error:
        print(repr(error), flush=True)
"""


def interpreter_config(mounts: Sequence[Config] = ()) -> Config:
    return oci.make_config(["python3", "-c", INTERPRETER], mounts)


@dataclass(frozen=True)
class Interpreter:
    container: Container
    process: subprocess.Popen[str]

    def __call__(self, line: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(line, file=self.process.stdin, flush=True)
        answer: str = self.process.stdout.readline()
        assert answer, f"it has ended with status {self.process.wait()}"
        return answer.strip()

    def do(self, *lines: str) -> None:
        for line in lines:
            answer = self(line)
            assert "Error" not in answer, f"{line}: {answer}"


@contextmanager
def interpreter(
    runtime: Runtime, config: Config | None = None, image: Path | None = None, *flags: str
) -> Iterator[Interpreter]:
    """One that has answered once: fresh, or from a snapshot."""
    verb: list[Word] = ["restore", "--image-path", image] if image else ["run"]
    with runtime.bundle(config or interpreter_config()) as made:
        argv = [*runtime.argv, *verb, *flags, "--bundle", made.bundle, made.id]
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True) as process:
            try:
                python = Interpreter(made, process)
                python.do("None")
                yield python
            finally:
                runtime("kill", made.id, "KILL")


def checkpoint(runtime: Runtime, python: Interpreter, image: Path, *flags: str) -> Completed:
    return runtime("checkpoint", "--image-path", image, *flags, python.container.id)


@contextmanager
def saved(runtime: Runtime, *lines: str, config: Config | None = None) -> Iterator[Path]:
    """The snapshot of an interpreter that has run these lines."""
    with host.scratch() as folder:
        with interpreter(runtime, config) as python:
            python.do(*lines)
            checkpoint(runtime, python, folder / "snapshot").ok()
        yield folder / "snapshot"
