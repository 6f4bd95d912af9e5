"""Redoubt under a real dockerd, with every hardening flag shown to have its effect."""

from harness import host
from harness.checks import check_contains, check_equal, wait_until
from harness.docker import docker_with
from harness.oci import Runtime

HARDENED = """--network=none --read-only --tmpfs /tmp:size=64m,noexec --cap-drop=ALL
    --security-opt no-new-privileges --memory 256m --cpus 0.5""".split()
OFFLINE = ["--network=none"]
ATTEMPT = """
import errno, os, socket
try:
    {}
    print("done")
except OSError as error:
    print(errno.errorcode[error.errno])
"""


def python(redoubt: Runtime, program: str, flags: list[str] = HARDENED) -> str:
    return docker_with(redoubt).run(flags, "python3", "-c", program).ok().strip()


def attempt(redoubt: Runtime, statement: str, flags: list[str] = HARDENED) -> str:
    """The name of the errno with which a Python statement fails, or "done"."""
    return python(redoubt, ATTEMPT.format(statement), flags)


def test_python_runs_on_our_kernel(redoubt: Runtime) -> None:
    check_equal(python(redoubt, "import os; print(os.uname().release)"), "6.12.0-redoubt")


def test_stdio_and_exit_status(redoubt: Runtime) -> None:
    script = "tr a-z A-Z; echo again >/dev/stdout; echo oops >&2; exit 42"
    ended = docker_with(redoubt).run([*HARDENED, "-i"], "sh", "-c", script, stdin="text\n" * 50000)
    check_equal((ended.status, ended.stderr), (42, "oops\n"))
    assert ended.stdout == "TEXT\n" * 50000 + "again\n"


def test_a_missing_program_is_127(redoubt: Runtime) -> None:
    for program in ("no-such-program", "/no/such/program"):
        check_equal(docker_with(redoubt).run(HARDENED, program).status, 127)


def test_a_file_that_is_no_program_is_126(redoubt: Runtime) -> None:
    for program in ("/etc/passwd", "/etc"):
        check_equal(docker_with(redoubt).run(HARDENED, program).status, 126)


def test_network_none(redoubt: Runtime) -> None:
    program = """if True:
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname()).sendall(b"local")
        print([name for _, name in socket.if_nameindex()], server.accept()[0].recv(5))
    """
    check_equal(python(redoubt, program), "['lo'] b'local'")


def test_read_only(redoubt: Runtime) -> None:
    check_equal(attempt(redoubt, "open('/etc/new', 'w')"), "EROFS")
    check_equal(attempt(redoubt, "open('/etc/new', 'w')", OFFLINE), "done")


def test_tmpfs_size(redoubt: Runtime) -> None:
    fill = "file = open('/tmp/big', 'wb', 0); [file.write(bytes(1 << 20)) for _ in range({})]"
    check_equal(attempt(redoubt, fill.format(63)), "done")
    check_equal(attempt(redoubt, fill.format(65)), "ENOSPC")


def test_tmpfs_noexec(redoubt: Runtime) -> None:
    copy = "os.system('cp /bin/true /tmp'); "
    check_equal(attempt(redoubt, copy + "os.execv('/tmp/true', ['true'])"), "EACCES")
    as_code = "import mmap; mmap.mmap(os.open('/tmp/true', 0), 0, prot=mmap.PROT_EXEC)"
    check_equal(attempt(redoubt, copy + as_code), "EPERM")


def test_cap_drop(redoubt: Runtime) -> None:
    give_away = "open('/tmp/file', 'w'); os.chown('/tmp/file', 1, 1)"
    check_equal(attempt(redoubt, give_away), "EPERM")
    check_equal(attempt(redoubt, give_away, OFFLINE), "done")
    status = python(redoubt, "print(open('/proc/self/status').read())")
    for kind in ("Prm", "Eff", "Bnd"):
        check_contains(status, f"Cap{kind}:\t0000000000000000")


def test_no_new_privileges(redoubt: Runtime) -> None:
    script = "chmod u+s /usr/bin/id; setpriv --reuid 1000 id -u"
    docker, flag = docker_with(redoubt), "--security-opt=no-new-privileges"
    check_equal(docker.run(OFFLINE, "sh", "-c", script).ok(), "0\n")
    check_equal(docker.run([*OFFLINE, flag], "sh", "-c", script).ok(), "1000\n")


def test_memory_limit(redoubt: Runtime) -> None:
    check_equal(python(redoubt, "print(len(b'x' * (150 << 20)) >> 20)"), "150")
    docker = docker_with(redoubt)
    with docker.detached(HARDENED, "python3", "-c", "b'x' * (1 << 30)") as name:
        check_equal(docker("wait", name).ok(), "137\n")
        wait_until(lambda: docker.inspect(name, ".State.OOMKilled") == "true", "Docker sees why")


def test_cpu_limit(redoubt: Runtime) -> None:
    """Load on the machine can only lower the share, so only the upper bound is checked."""
    program = """if True:
        import time
        wall, cpu = time.monotonic(), time.process_time()
        while time.process_time() - cpu < 1:
            sum(range(100000))
        print(1 / (time.monotonic() - wall))
    """
    share = float(python(redoubt, program))
    assert share < 0.6, f"the guest had {share:.2f} of a core"


def test_pids_limit(redoubt: Runtime) -> None:
    program = """if True:
        import os, signal
        for count in range(1, 100):
            try:
                os.fork() or signal.pause()
            except BlockingIOError:
                break
        print(count)
    """
    check_equal(python(redoubt, program, [*HARDENED, "--pids-limit=20"]), "20")


def test_default_seccomp_profile(redoubt: Runtime) -> None:
    docker, command = docker_with(redoubt), ["setarch", "--addr-no-randomize", "true"]
    check_contains(docker.run(OFFLINE, *command).stderr, "Operation not permitted")
    docker.run([*OFFLINE, "--security-opt=seccomp=unconfined"], *command).ok()


def test_user_and_volume(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        folder.chmod(0o777)
        flags = [*HARDENED, "--user=1000:2000", f"--volume={folder}:/data"]
        script = "id -u >/data/id; echo shown >/dev/stdout"
        check_equal(docker_with(redoubt).run(flags, "sh", "-c", script).ok(), "shown\n")
        made = (folder / "id").stat()
        check_equal(((folder / "id").read_text(), made.st_uid, made.st_gid), ("1000\n", 1000, 2000))


def test_exec_and_stop(redoubt: Runtime) -> None:
    docker = docker_with(redoubt)
    script = "trap 'exit 5' TERM; touch /tmp/ready; sleep infinity & wait"
    with docker.detached(HARDENED, "sh", "-c", script) as name:
        wait_until(lambda: docker("exec", name, "ls", "/tmp/ready").status == 0, "it is ready")
        ended = docker("exec", "-i", name, "sh", "-c", "cat; exit 3", stdin="text")
        check_equal((ended.status, ended.stdout), (3, "text"))
        check_equal(docker("exec", name, "no-such-program").status, 126)
        docker("stop", name).ok()
        check_equal(docker.inspect(name, ".State.ExitCode"), "5")


def test_pid_1_ignores_a_signal_without_a_handler(redoubt: Runtime) -> None:
    docker = docker_with(redoubt)
    with docker.detached(HARDENED, "sleep", "infinity") as name:
        docker("stop", "--time=1", name).ok()
        check_equal(docker.inspect(name, ".State.ExitCode"), "137")


def test_cp_and_diff_on_a_running_container(redoubt: Runtime) -> None:
    docker = docker_with(redoubt)
    with docker.detached(OFFLINE, "sleep", "infinity") as name, host.scratch() as folder:
        check_equal(docker("exec", name, "cat", "/srv/in").status, 1)
        (folder / "in").write_text("from the host")
        docker("cp", folder / "in", f"{name}:/srv/in").ok()
        docker("exec", name, "cp", "/srv/in", "/tmp/out").ok()
        docker("cp", f"{name}:/tmp/out", folder / "out").ok()
        check_equal((folder / "out").read_text(), "from the host")
        check_contains(docker("diff", name).ok(), "A /tmp/out")
