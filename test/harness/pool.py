"""A pool's server, and its socket."""

import json
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import host
from harness.checks import check_equal, wait_until
from harness.host import Word
from harness.oci import Runtime

NAME = "warm"
TAKE = b'{"version": 1, "op": "take"}'


@dataclass(frozen=True)
class Pool:
    runtime: Runtime
    server: subprocess.Popen[str]

    def take(self, *flags: str) -> str:
        return self.runtime("pool", "take", NAME, *flags).ok().strip()

    def wait_until_full(self) -> None:
        def is_full() -> bool:
            words = self.runtime("pool", "status", NAME).ok().split()
            return words[0] == words[2]

        wait_until(is_full, "the pool is full")

    def connect(self) -> socket.socket:
        """For a runtime that was given --root."""
        root = self.runtime.argv[self.runtime.argv.index("--root") + 1]
        client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        client.settimeout(host.TIME_LIMIT)
        client.connect(str(Path(root, f"pool@{NAME}")))
        return client

    def ask(self, request: bytes) -> Any:
        with self.connect() as client:
            client.send(request)
            return json.loads(client.recv(8192))


@contextmanager
def serving(runtime: Runtime, size: int, *words: Word) -> Iterator[Pool]:
    """It is full, and is stopped afterwards. Sandboxes that were taken stay."""
    argv = [*runtime.argv, "--log", "/dev/null", "pool", "serve", NAME, "--size", str(size), *words]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            check_equal(server.stdout.readline(), f"pool {NAME} is ready\n")
            yield Pool(runtime, server)
        finally:
            server.terminate()
            server.wait(host.TIME_LIMIT)
