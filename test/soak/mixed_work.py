"""The init of a long-lived sandbox: a round of mixed work for each line of input.

After the line `leak` it makes the Sentry hold more memory and one more descriptor for good.
"""

import fcntl
import mmap
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

PLACES = Path("/tmp"), Path("/opt/disk")
SERVER = "192.0.2.1", 4000
kept: list[object] = []


def files(turn: int) -> None:
    for place in PLACES:
        top = place / f"tree-{turn % 7}"
        (top / "inner").mkdir(parents=True)
        for size in 10, 300_000:
            (top / "draft").write_bytes(bytes(size))
            (top / "draft").rename(top / f"inner/{size}")
        (top / "link").symlink_to("inner/300000")
        with open(top / "link", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            fcntl.flock(file, fcntl.LOCK_EX)
            mapped[:4] = b"text"
            assert file.read(4) == b"text"
        shutil.rmtree(top)


def processes(turn: int) -> None:
    script = "ls /usr/bin /proc/self/fd | sort | wc -l; ulimit -v 500000; cat /proc/self/maps /missing; (sleep 9 &)"
    with subprocess.Popen(
        ["sh", "-c", script],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        assert shell.wait() == 0
    os.killpg(shell.pid, signal.SIGKILL)
    os.waitpid(-shell.pid, 0)
    with mmap.mmap(-1, 1 << 20) as shared:
        if not (child := os.fork()):
            shared[0] = 1
            os.kill(os.getpid(), signal.SIGTERM)
        assert os.waitpid(child, 0)[1] == signal.SIGTERM and shared[0] == 1


def threads_and_signals(turn: int) -> None:
    threads = [threading.Thread(target=bytearray, args=[1 << 20]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    signal.sigwait([signal.SIGALRM])


def local_sockets(turn: int) -> None:
    one, other = socket.socketpair()
    master, slave = os.openpty()
    with one, other, select.epoll() as epoll:
        epoll.register(other)
        # The last of these are still on their way when the sockets close.
        for _ in range(2):
            socket.send_fds(one, [b"x"], [slave, other.fileno()])
        assert epoll.poll()
        for fd in *socket.recv_fds(other, 1, 2)[1], master, slave:
            os.close(fd)


def network(turn: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as client, server.accept()[0] as peer:
            client.sendall(b"x")
            assert peer.recv(1) == b"x"
    with socket.create_connection(SERVER) as client:
        client.sendall(b"echo")
        assert client.recv(4) == b"echo"
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.sendto(b"x", SERVER)


def plant_leaks(turn: int) -> None:
    kept.append(open(PLACES[1] / f"leak-{turn}", "w"))
    for i in range(64):
        (PLACES[0] / f"leak-{turn}-{i}").write_bytes(bytes(4000))


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
for turn, line in enumerate(sys.stdin):
    for work in files, processes, threads_and_signals, local_sockets, network:
        work(turn)
    if line == "leak\n":
        plant_leaks(turn)
    print(turn, flush=True)
