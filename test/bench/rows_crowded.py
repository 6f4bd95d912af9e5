"""The whole programs again, where there is no processor to spare. runc runs the same way."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.measure import REPEATS, cpu_of_children, prepare
from bench.row import Cost, Timed
from bench.rows_programs import PROGRAMS, time_program
from harness.oci import Runtime

ALLOWANCE = 1.5  # of the row's target
CROWD = 4
HALF = {"cpu": {"quota": 50000, "period": 100000}}
ONE = {"cpu": {"cpus": "0"}}
TWO = {"cpu": {"cpus": "0-1"}}


def time_crowd(row: str, runtime: Runtime) -> Cost:
    prepare(row)
    before = cpu_of_children()
    with ThreadPoolExecutor(CROWD) as pool:
        costs = list(pool.map(partial(time_program, row, runtime, TWO), map(str, range(CROWD))))
    operations = CROWD * (REPEATS if row == "start" else 1)
    cpu = (cpu_of_children() - before) / operations
    return Cost(statistics.mean(cost.wall for cost in costs), cpu)


ROWS = [
    Timed(f"{row}@{name}", work, round(ALLOWANCE * target, 2), measure)
    for row, _, target in PROGRAMS
    for name, work, measure in (
        ("half", "with `--cpus 0.5`", partial(time_program, row, resources=HALF)),
        ("one", "on one core", partial(time_program, row, resources=ONE)),
        ("four", "four sandboxes on two cores", partial(time_crowd, row)),
    )
]
