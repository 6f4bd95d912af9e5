"""What tmpfs, pipes and terminals do that takes a configuration of its own to see."""

import subprocess
import textwrap

from harness import host
from harness.checks import check_equal
from harness.oci import RUNC, Config, Runtime, make_config, mount


def python(program: str, *mounts: Config) -> Config:
    return make_config(["python3", "-c", textwrap.dedent(program)], mounts)


def check_both_print(redoubt: Runtime, config: Config, expected: str) -> None:
    for runtime in (RUNC, redoubt):
        check_equal(runtime.run(config).ok(), expected)


def test_a_mapping_cannot_outgrow_a_tmpfs(redoubt: Runtime) -> None:
    program = """
        import mmap, os, signal
        fd = os.open('/opt/small/file', os.O_RDWR | os.O_CREAT)
        os.ftruncate(fd, 8 << 20)
        if not os.fork():
            mmap.mmap(fd, 0).write(b'x' * (8 << 20))
            os._exit(0)
        print(signal.Signals(os.WTERMSIG(os.wait()[1])).name, os.statvfs('/opt/small').f_bfree)
    """
    config = python(program, mount("/opt/small", "tmpfs", "size=1m"))
    check_both_print(redoubt, config, "SIGBUS 0\n")


def test_splicing_with_the_standard_streams(redoubt: Runtime) -> None:
    program = """
        import os
        read_end, write_end = os.pipe()
        file = os.open('/tmp/file', os.O_RDWR | os.O_CREAT)
        os.splice(0, write_end, 4)
        os.splice(0, file, 100)
        os.splice(file, 1, 4, offset_src=0)
        os.splice(read_end, 1, 100)
        os.sendfile(1, file, 4, 100)
    """
    argv: list[host.Word] = [*redoubt.argv, "do", "--rootfs", host.debian_root(), "--"]
    argv += ["python3", "-c", textwrap.dedent(program)]
    output = subprocess.check_output(argv, input=b"one two three", timeout=host.TIME_LIMIT)
    check_equal(output, b"two one three")


def test_vhangup(redoubt: Runtime) -> None:
    program = """
        import ctypes, errno, fcntl, os, signal, termios
        if os.fork():
            os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
        master, slave = os.openpty()
        os.setsid()
        fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGHUP, lambda *_: print('SIGHUP'))
        print(ctypes.CDLL(None).vhangup(), os.read(slave, 1), os.isatty(slave))
        os.write(os.open(os.readlink(f'/proc/self/fd/{slave}'), os.O_RDWR | os.O_NOCTTY), b'again')
        print(os.read(master, 100))
    """
    config = python(program)
    config["process"]["capabilities"] = dict.fromkeys(
        ("bounding", "effective", "permitted"), ["CAP_SYS_TTY_CONFIG"]
    )
    check_both_print(redoubt, config, "SIGHUP\n0 b'' False\nb'again'\n")


def test_allocating_more_than_the_memory_limit_is_refused(redoubt: Runtime) -> None:
    program = """
        import errno, os
        for fd in os.memfd_create('large'), os.open('/opt/large/file', os.O_RDWR | os.O_CREAT):
            os.posix_fallocate(fd, 0, 1 << 20)
            try:
                os.posix_fallocate(fd, 0, 512 << 20)
            except OSError as error:
                print(errno.errorcode[error.errno], os.fstat(fd).st_size)
    """
    config = python(program, mount("/opt/large", "tmpfs", "size=1g"))
    config["linux"]["resources"] |= {"memory": {"limit": 128 << 20, "swap": 128 << 20}}
    check_equal(redoubt.run(config).ok(), "ENOSPC 1048576\n" * 2)


def test_who_maps_much_shared_memory_has_private_pages_to_die_with(redoubt: Runtime) -> None:
    """The host frees those at once, which spares the others until the Sentry frees the rest."""
    program = """
        import mmap, os, signal

        def private():
            return next(int(line.split()[1]) for line in open('/proc/self/status') if 'RssAnon' in line)

        def gained_by_child(size):
            source, sink = os.pipe()
            if not os.fork():
                before, memory = private(), mmap.mmap(-1, size)
                os.write(sink, b'%d' % round((private() - before) / 4096))
                signal.pause()
            return int(os.read(source, 10))

        print([gained_by_child(megabytes << 20) for megabytes in (32, 64, 512, 64)])
    """
    config = python(program)
    config["linux"]["resources"] |= {"memory": {"limit": 256 << 20, "swap": 256 << 20}}
    check_equal(redoubt.run(config).ok(), "[0, 1, 1, 0]\n")


def test_small_shared_mappings_add_up_to_private_pages_to_die_with(redoubt: Runtime) -> None:
    program = """
        import mmap

        def private():
            return next(int(line.split()[1]) for line in open('/proc/self/status') if 'RssAnon' in line)

        before, held = private(), []
        for _ in range(5):
            held.append(mmap.mmap(-1, 16 << 20))
            print(round((private() - before) / 4096), end=' ')
    """
    config = python(program)
    config["linux"]["resources"] |= {"memory": {"limit": 256 << 20, "swap": 256 << 20}}
    check_equal(redoubt.run(config).ok(), "0 0 0 1 1 ")


def test_private_pages_to_die_with_do_not_pile_up_in_forks(redoubt: Runtime) -> None:
    program = """
        import mmap, os

        def private():
            return next(int(line.split()[1]) for line in open('/proc/self/status') if 'RssAnon' in line)

        before, memory = private(), mmap.mmap(-1, 64 << 20)
        if os.fork():
            os.wait()
        print(round((private() - before) / 4096))
    """
    config = python(program)
    config["linux"]["resources"] |= {"memory": {"limit": 256 << 20, "swap": 256 << 20}}
    check_equal(redoubt.run(config).ok(), "0\n1\n")
