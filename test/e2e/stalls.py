"""What waits for a stalled gofer holds up nothing else."""

import os
import signal

from e2e.coherence import gofer_of, is_asleep
from harness import proc
from harness.checks import check_equal, wait_until
from harness.oci import Runtime
from harness.snapshot import interpreter

CHILDREN = """
import os, resource, signal, threading  # wait4() would import the second, through the gofer.
def child():
    ready, tell = os.pipe()
    if pid := os.fork():
        os.read(ready, 1)
        return pid
    os.write(tell, b'.')
    signal.pause()
pinned, others = child(), [child(), child()]
reader = threading.Thread(target=os.read, args=(os.open(f'/proc/{pinned}/statm', 0), 100))
def end(pid):
    os.kill(pid, signal.SIGKILL)
    return os.wait4(pid, 0)[1]
"""


def test_a_dead_stub_whose_file_is_being_opened_holds_up_no_other(redoubt: Runtime) -> None:
    with interpreter(redoubt) as python:
        python.do(f"exec({CHILDREN!r}, globals())")
        gofer = int(gofer_of(python.process.pid).name)
        proc.stop(gofer)
        try:
            python.do("reader.start()")
            wait_until(lambda: is_asleep(python.container), "the reader waits for the gofer")
            python.do("os.kill(pinned, signal.SIGKILL)")
            wait_until(lambda: is_asleep(python.container), "its stub is dead")
            check_equal(python("[end(pid) for pid in others]"), "[9, 9]")
        finally:
            os.kill(gofer, signal.SIGCONT)
        check_equal(python("end(pinned)"), "9")
