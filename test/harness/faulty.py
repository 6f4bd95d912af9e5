"""Running redoubt-faulty, and judging what its Sentry reports. See test/faults/faulty.h."""

import functools
import re
import struct
import subprocess
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness import host
from harness.oci import Runtime

Chain = tuple[int, ...]

CRASH = re.compile(r"^.*(Sanitizer|runtime error|internal error|sentry hangs|kernel was killed by SIG(?!KILL))(.*\n){1,30}", re.M)
FRAME = re.compile(r"\((?!\S+\.so)\S+\+0x([0-9a-f]+)\).*")  # In the program, not in a library.
STOPPED = re.compile(r"the host has failed its call of (\w+)")
CALL, CALL_LENGTH = b"\xe8", 5

# What lasts as long as the Sentry: all that is made below the first functions, and by the second.
LASTING_BELOW = {"boot", "tmpfs_internal", "queue_open", "published_receive"}
LASTING_FROM = {"container_create", "execute", "accept_channel", "open_channel", "open_queue", "receive_channel", "open_relay", "worker_create", "spare"}


def program() -> Path:
    return host.build_folder() / "redoubt-faulty"


class Symbols:
    """One addr2line serves a whole run, since it is slow to start."""

    def __init__(self) -> None:
        argv, pipe = ["addr2line", "-fipe", str(program())], subprocess.PIPE
        self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True)
        self.lock = threading.Lock()

    @functools.cache
    def places(self, return_address: int) -> list[str]:
        """FUNCTION at FILE:LINE, and the same for each function that it was inlined into."""
        with self.lock:
            assert self.process.stdin and self.process.stdout
            print(f"{return_address - 1:x}\n0", file=self.process.stdin, flush=True)
            lines = list(iter(self.process.stdout.readline, "?? ??:0\n"))
        tidy = re.compile(r" \(inlined by\) |/\S*/(?=sentry/|syscalls/)| \(discr.*|\n")
        return [tidy.sub("", line) for line in lines]

    def functions(self, chain: Chain) -> list[str]:
        return [place.split()[0] for address in chain for place in self.places(address)]

    def describe(self, chain: Chain) -> str:
        return " < ".join([self.places(chain[0])[0], *self.functions(chain)[1:8]])


def is_lasting(functions: list[str]) -> bool:
    return functions[0] in LASTING_FROM or not LASTING_BELOW.isdisjoint(functions)


def symbols_of(path: Path) -> dict[str, int]:
    lines = host.run(["nm", "--defined-only", "--extern-only", path]).ok().splitlines()
    return {name: int(address, 16) for address, _, name in map(str.split, lines)}


def injected_functions() -> set[str]:
    defined = symbols_of(host.build_folder() / "test/faults/inject.o")
    return {name.removeprefix("__wrap_") for name in defined if name.startswith("__wrap_")}


def call_sites() -> Iterator[int]:
    """The return address of each call that can be failed. Code lies at its offset in the file."""
    symbols, code = symbols_of(program()), program().read_bytes()
    wrappers = {symbols.get(f"__wrap_{name}") for name in injected_functions()}
    for call in re.finditer(CALL, code[: symbols["etext"]]):
        after = call.start() + CALL_LENGTH
        if after + struct.unpack_from("<i", code, call.end())[0] in wrappers:
            yield after


@dataclass(frozen=True)
class Log:
    """Of the Sentries that one attempt starts."""

    path: Path

    def text(self) -> str:
        return self.path.read_text(errors="replace") if self.path.exists() else ""

    def chains(self, verb: str) -> list[Chain]:
        """A Sentry that was broken has failed too."""
        verb = "(?:fails|breaks)" if verb == "fails" else verb
        lines = re.findall(rf"^sentry {verb}((?: \w+)*)$", self.text(), re.M)
        return [tuple(int(word, 16) for word in line.split()) for line in lines]

    def problems(self, symbols: Symbols) -> list[str]:
        if crash := CRASH.search(self.text()):
            return [FRAME.sub(lambda at: symbols.places(int(at[1], 16) + 1)[0], crash[0])]
        if (stops := STOPPED.findall(self.text())) != ["clock_gettime"] * len(self.chains("breaks")):
            return [f"the Sentry has stopped for {stops or 'nothing'}, which is not the call that was broken"]
        if "exited unexpectedly" in self.text() and not self.chains("ends"):
            return ["the Sentry died"]
        held = {c for c in self.chains("holds") if not is_lasting(symbols.functions(c))}
        return sorted(f"leaked: {symbols.describe(chain)}" for chain in held)


@dataclass(frozen=True)
class Campaign:
    """Sentries that share a ledger, and so fail each chain of calls once between them."""

    folder: Path
    symbols: Symbols = field(default_factory=Symbols)
    failed: set[Chain] = field(default_factory=set)

    def begin(self, depth: int, seed: int, one_in: int) -> None:
        (self.folder / "ledger").write_bytes(struct.pack("<3Q", depth, seed, one_in))

    def attempt(self, platform: str) -> tuple[Runtime, Log]:
        log = Log(self.folder / uuid.uuid4().hex)
        argv = ("env", f"REDOUBT_FAULTS={self.folder}/ledger", str(program()))
        return Runtime(platform, (*argv, "--platform", platform, "--log", str(log.path))), log
