"""Linux as the oracle for whole programs."""

import difflib
import functools
import textwrap

from harness import host, oci
from harness.oci import RUNC, Runtime

TIME_LIMIT = 180


def run_script(runtime: Runtime, script: str, root: str) -> str:
    """The script starts in /tmp, a tmpfs. /opt/host is an empty folder on the host's disk."""
    with host.scratch() as folder:
        mounts = [oci.bind(folder, "/opt/host", "rw")]
        command = oci.shell(textwrap.dedent(script))
        config = oci.make_config(command, mounts, ["HOME=/tmp"], host.debian_root(root))
        return runtime.run(config, timeout=TIME_LIMIT).ok()


@functools.cache
def on_linux(script: str, root: str) -> str:
    return run_script(RUNC, script, root)


def check_same_as_linux(redoubt: Runtime, script: str, root: str = "base") -> None:
    """The script must succeed under both, and print the same."""
    expected, actual = on_linux(script, root), run_script(redoubt, script, root)
    assert expected, "the script prints nothing to compare"
    lines = difflib.unified_diff(expected.splitlines(), actual.splitlines(), "linux", "redoubt")
    assert actual == expected, "\n".join(line.rstrip() for line in lines)
