"""Whole programs."""

from functools import partial

from bench.measure import configure, time_command, time_guest, workload
from bench.row import Cost, Timed
from harness.oci import Config, Runtime

CPU_ALLOWANCE = 1.5  # of the row's target
PROGRAMS = [
    ("start", "`run` of `/bin/true`, the whole lifecycle", 0.6),
    ("shell", "300 times `echo | grep` in bash", 2.5),
    ("python", "8 starts that import asyncio, unittest and three more", 1.3),
    ("compile", "`make -j2` of 24 small C files", 1.5),
    ("walk", "`grep -r` of /usr/include and `find` of /usr, three times", 2.5),
    ("untar", "headers and Python's library onto a bind mount, then `rm -r`", 2.5),
    ("redis", "redis-benchmark and its server in one sandbox", 1.5),
]


def time_program(
    row: str, runtime: Runtime, resources: Config | None = None, name: str = "container"
) -> Cost:
    if row != "start":
        return time_guest(runtime, workload(row, resources, name))
    with runtime.bundle(configure(["/bin/true"], (), resources, name)) as made:
        return time_command([*runtime.argv, "run", "--bundle", str(made.bundle), made.id])


ROWS = [
    Timed(row, work, target, partial(time_program, row), CPU_ALLOWANCE * target)
    for row, work, target in PROGRAMS
]
