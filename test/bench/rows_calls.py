"""Single operations, which micro.c repeats."""

from functools import partial

from bench.measure import configure, guest_mounts, time_guest
from bench.row import Cost, Timed
from harness.oci import Runtime

CALLS = [
    ("getpid", "", 1),
    ("clock", "`clock_gettime`", 1.5),
    ("lseek", "a loop of calls that must cross", 4),
    ("sparse", "the same, one call every 200 us", 50),
    ("stat", "a cached path of four names", 1.5),
    ("open", "the same path, with `close`", 2),
    ("read4k", "`pread` of an image file", 4),
    ("tmpfile", "create, write 4 KiB, close and unlink on tmpfs", 1),
    ("mmap", "map, touch and unmap one page", 3),
    ("fault", "the first touch of a page", 1.2),
    ("fork", "with `exit` and `wait`", 3),
    ("spawn", "`posix_spawn` of `/bin/true`, with `wait`", 2.5),
    ("thread", "create and join", 2),
    ("signal", "`raise` and its handler", 2),
    ("futex", "a round trip between two threads", 1.2),
    ("pipe", "a one-byte round trip between two processes", 1.2),
    ("tcp", "the same over loopback", 1),
    ("tcp64k", "64 KiB writes over loopback", 1.5),
]


def time_call(row: str, runtime: Runtime) -> Cost:
    return time_guest(runtime, configure(["/opt/micro", row], guest_mounts()))


ROWS = [Timed(row, work, target, partial(time_call, row)) for row, work, target in CALLS]
