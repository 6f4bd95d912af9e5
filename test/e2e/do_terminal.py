"""`redoubt do` on a terminal, which the guest never holds itself."""

import os
import signal
import termios
from pathlib import Path

from harness.checks import check_contains, check_equal, wait_until
from harness.oci import Runtime
from harness.terminal import Terminal, check_interactive, on_terminal


def is_raw(terminal: Terminal) -> bool:
    return not termios.tcgetattr(terminal.master)[3] & termios.ICANON


def test_a_shell_gets_a_terminal_of_its_own(redoubt: Runtime) -> None:
    with on_terminal([*redoubt.argv, "do", "bash", "--norc"]) as (terminal, caller):
        terminal.expect("# ")
        check_interactive(terminal, "/dev/pts/0")
        check_equal((caller.wait(), is_raw(terminal)), (7, False))


def test_raw_mode_ends_on_every_way_out(redoubt: Runtime) -> None:
    argv = [*redoubt.argv, "do", "sh", "-c", "stty -echo intr x; echo ready; exec sleep 600"]
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL):
        with on_terminal(["sh", "-c", '"$@"; exec sleep 600', "-", *argv]) as (terminal, shell):
            terminal.expect("ready")
            assert is_raw(terminal)
            with open(f"/proc/{shell.pid}/task/{shell.pid}/children") as children:
                caller = int(children.read())
            os.kill(caller, signal.SIGTSTP)
            wait_until(lambda: not is_raw(terminal), "a stopped job has let go of the terminal")
            wait_until(lambda: ") T " in Path(f"/proc/{caller}/stat").read_text(), "it has stopped")
            os.kill(caller, signal.SIGCONT)
            wait_until(lambda: is_raw(terminal), "it is raw again")
            os.kill(caller, number)
            wait_until(lambda: not is_raw(terminal), "the terminal is restored")
            settings = termios.tcgetattr(terminal.master)
            assert settings[3] & termios.ECHO and settings[6][termios.VINTR] == b"\x03"


def test_the_restorer_is_confined(redoubt: Runtime) -> None:
    argv = [*redoubt.argv, "do", "sh", "-c", "echo ready; read line"]
    with on_terminal(argv) as (terminal, caller):
        terminal.expect("ready")
        pids = Path(f"/proc/{caller.pid}/task/{caller.pid}/children").read_text().split()
        children = [Path("/proc", pid) for pid in pids]
        (restorer,) = (path for path in children if (path / "comm").read_text() == "redoubt-tty\n")
        for line in ("Seccomp:\t2\n", f"CapPrm:\t{0:016}\n"):
            check_contains((restorer / "status").read_text(), line)
        check_equal(os.listdir(restorer / "root"), [])
        terminal.type("\n")
        check_equal(caller.wait(), 0)


def test_with_a_redirection_the_terminal_is_behind_pipes(redoubt: Runtime) -> None:
    script = "test -p /dev/stdin -a -p /dev/stderr && echo piped >&2; cat; echo end"
    argv = ["sh", "-c", '"$@" | tr a-z A-Z', "-", *redoubt.argv, "do", "sh", "-c", script]
    with on_terminal(argv) as (terminal, _):
        terminal.expect("piped\r\n")
        assert not is_raw(terminal)
        terminal.type("typed\n\x04")
        terminal.expect("TYPED\r\nEND\r\n")


def test_a_job_in_the_background_reads_nothing(redoubt: Runtime) -> None:
    script = '"$@" & read a; read b; echo "shell: $a $b"; fg'
    guest = ("sh", "-c", "echo ready; read c; echo guest: $c")
    with on_terminal(["sh", "-mc", script, "-", *redoubt.argv, "do", *guest]) as (terminal, _):
        terminal.expect("ready\r\n")
        terminal.type("one\ntwo\n")
        terminal.expect("shell: one two\r\n")
        terminal.type("three\n")
        terminal.expect("guest: three\r\n")
