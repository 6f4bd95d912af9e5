"""What a sandbox costs that was started beforehand."""

import json
import statistics
import time

from bench.row import Figure
from e2e.named import own_root
from harness.oci import Runtime
from harness.pool import TAKE, serving
from harness.snapshot import interpreter_config, saved

TAKES = 21


def take(redoubt: Runtime) -> float:
    """The median, with the connecting counted in. Each sandbox must then run a command."""
    samples = []
    with (
        saved(redoubt, "import json") as image,
        redoubt.bundle(interpreter_config()) as made,
        own_root(redoubt) as runtime,
        serving(runtime, 4, "--bundle", made.bundle, "--from", image) as pool,
    ):
        for _ in range(TAKES):
            start = time.perf_counter()
            with pool.connect() as client:
                client.send(TAKE)
                reply = client.recv(8192)
                samples.append(time.perf_counter() - start)
            name = json.loads(reply)["id"]
            runtime("exec", name, "true").ok()
            runtime("delete", "--force", name).ok()
            pool.wait_until_full()
    return 1000 * statistics.median(samples)


ROWS = [
    Figure(
        "pool-take",
        "a take from a warm pool, from request to reply on its socket",
        1,
        "ms",
        take,
        ours_alone=True,
    )
]
