"""Real jobs, on a bind mount."""

from functools import partial

from bench.measure import time_guest, workload
from bench.row import Cost, Timed
from harness.oci import Runtime

JOBS = [
    ("build", "`make -j2` of Redoubt", "build"),
    ("cpython", "ten modules of CPython's test suite", "base"),
    ("git", "`git clone` and `git status` of 20,000 files", "base"),
]


def time_job(row: str, root: str, runtime: Runtime) -> Cost:
    return time_guest(runtime, workload(row, root=root))


ROWS = [Timed(row, work, 1.3, partial(time_job, row, root)) for row, work, root in JOBS]
