"""The sandbox's main process: imports the modules that it is given, and then runs one task.

Opening /work/output starts the task, /work/task.py, whose output it carries. When that ends, the
task's exit status is in /work/status.
"""

import importlib
import os
import random
import runpy
import signal
import sys
from pathlib import Path

for module in sys.argv[1:]:
    importlib.import_module(module)
os.makedirs("/work")
os.chdir("/work")
os.mkfifo("output")

output = os.open("output", os.O_WRONLY)  # The snapshot is taken while this waits.
if os.fork() == 0:
    random.seed()  # Or every copy would draw the same numbers.
    os.dup2(output, 1)
    os.dup2(output, 2)
    runpy.run_path("task.py", run_name="__main__")
    sys.exit()
code = os.waitstatus_to_exitcode(os.wait()[1])
Path("status").write_text(str(code if code >= 0 else 128 - code))
os.close(output)
signal.pause()  # The results are copied out of a sandbox that still runs.
