"""The master's side of a pseudo-terminal, as a person or an engine has it."""

import fcntl
import os
import select
import socket
import struct
import subprocess
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import host
from harness.host import Word


@dataclass
class Terminal:
    master: int
    unread: bytes = b""

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, text: str, seconds: float = 60) -> str:
        """Reads up to the text, and returns what came before it."""
        deadline = time.monotonic() + seconds
        while text.encode() not in self.unread:
            ready = select.select([self.master], [], [], max(deadline - time.monotonic(), 0))[0]
            assert ready and self.read(), f"{text!r} is not in {self.unread[-500:]!r}"
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def read(self) -> bool:
        try:
            more = os.read(self.master, 1 << 16)
        except OSError:
            return False
        self.unread += more
        return bool(more)

    def close(self) -> None:
        if self.master >= 0:
            os.close(self.master)
        self.master = -1


@contextmanager
def on_terminal(argv: Sequence[Word]) -> Iterator[tuple[Terminal, subprocess.Popen[bytes]]]:
    """Runs a command with a controlling terminal of 24 rows and 80 columns."""
    master, slave = os.openpty()
    with closing(Terminal(master)) as terminal:
        terminal.resize(24, 80)
        with subprocess.Popen(
            ["setsid", "--ctty", *argv], stdin=slave, stdout=slave, stderr=slave
        ) as process:
            os.close(slave)
            try:
                yield terminal, process
            finally:
                process.kill()


@dataclass(frozen=True)
class ConsoleSocket:
    path: Path
    listener: socket.socket

    def receive(self) -> "closing[Terminal]":
        with self.listener.accept()[0] as connection:
            return closing(Terminal(socket.recv_fds(connection, 100, 1)[1][0]))


@contextmanager
def console_socket() -> Iterator[ConsoleSocket]:
    with host.scratch() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.settimeout(60)
        listener.bind(str(folder / "console"))
        listener.listen()
        yield ConsoleSocket(folder / "console", listener)


def check_interactive(terminal: Terminal, name: str) -> None:
    """Uses the bash at the other end, and has it exit with 7."""
    terminal.type("PS1=; bind 'set enable-bracketed-paste off'; echo =$(tty)=\n")
    terminal.expect(f"={name}=\r\n")
    terminal.type("sh -c 'trap \"stty size; exit\" WINCH; echo =$((1+1)); while sleep .1; do :; done'\n")
    terminal.expect("=2\r\n")
    terminal.resize(33, 111)
    terminal.expect("33 111\r\n")
    terminal.type("sh -c 'echo =$((1+2)); exec sleep 600'\n")
    terminal.expect("=3\r\n")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("sh -c 'echo =$((1+3)); exec sleep 600'\n")
    terminal.expect("=4\r\n")
    terminal.type("\x03")
    terminal.type("echo status $?\n")
    terminal.expect("status 130\r\n")
    terminal.type("kill -9 %1; wait; disown -a; exit 7\n")
