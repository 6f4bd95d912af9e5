"""The machine that a guest sees: its own limits and settings, and nothing of the host's."""

import os
from pathlib import Path

from harness.checks import check_contains, check_equal, wait_until
from harness.oci import RUNC, Runtime, make_config, mount, redoubt_on, shell

from e2e.boundary import fenced, is_still

# One thread waits on a futex and the other in the Sentry, with CPU timers that are nearly due.
TIMED_SLEEPERS = """
import resource, signal, threading
resource.setrlimit(resource.RLIMIT_CPU, (3, 3))
signal.signal(signal.SIGPROF, lambda *_: None)
threading.Thread(target=threading.Event().wait).start()
open("/tmp/ready", "w").close()
signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
while True:
    signal.pause()
"""

SLEEPERS_WITH_MEMORY_LIMITS = """
import os, resource, signal, subprocess, threading, time
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
subprocess.Popen(["sleep", "infinity"])
if os.fork():
    threading.Thread(target=threading.Event().wait).start()
    time.sleep(1)
    open("/tmp/ready", "w").close()
signal.pause()
"""

PORT_START = "/proc/sys/net/ipv4/ip_unprivileged_port_start"

# A user opens the setting of a network of its own, and root writes to that descriptor.
WRITE_FOR_ANOTHER = f"""
import contextlib, ctypes, os, socket
ours, theirs = socket.socketpair()
if not os.fork():
    os.setresuid(1000, 1000, 1000)
    assert ctypes.CDLL(None).unshare(0x10000000 | 0x40000000) == 0  # CLONE_NEWUSER, CLONE_NEWNET
    socket.send_fds(theirs, [b"x"], [os.open("{PORT_START}", os.O_WRONLY)])
    os._exit(0)
theirs.close()
fd = socket.recv_fds(ours, 1, 1)[1][0]
with contextlib.suppress(PermissionError, FileNotFoundError):
    os.write(fd, b"7")
print(open("{PORT_START}").read(), end="")
"""


def test_limits_are_the_containers(redoubt: Runtime) -> None:
    script = "cd /sys/fs/cgroup; cat memory.max cpu.max pids.max /proc/self/cgroup; free -m"
    config = make_config(shell(script), [mount("/sys/fs/cgroup", "cgroup", "ro")])
    config["linux"]["resources"] = {
        "memory": {"limit": 64 << 20},
        "cpu": {"quota": 50000, "period": 100000},
        "pids": {"limit": 20},
    }
    lines = redoubt.run(config).ok().splitlines()
    check_equal(lines[:4], [str(64 << 20), "50000 100000", "20", "0::/"])
    check_equal(lines[5].split()[:2], ["Mem:", "64"])


def test_nothing_names_the_host(redoubt: Runtime) -> None:
    skipped = "-name mem -o -name pagemap -o -path '/proc/[0-9]*/fd*'"
    files = f"find /proc /sys -ignore_readdir_race \\( {skipped} \\) -prune -o -type f -print0"
    config = make_config(shell(f"{files} | xargs -0 cat 2>/dev/null | tr -cd '[:print:]' || true"))
    text = redoubt.run(config).ok()
    check_contains(text, "Linux version 6.12.0-redoubt")
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    for secret in (os.uname().release, boot_id, config["root"]["path"]):
        assert secret not in text, secret


def test_tools_see_only_the_sandbox(redoubt: Runtime) -> None:
    script = "ps -eo pid=,comm=; ip -brief address; cut -d. -f1 /proc/uptime; true"
    words = redoubt.run(make_config(shell(script))).ok().split()
    check_equal(words[:-1], ["1", "bash", "2", "ps", "lo", "UNKNOWN", "127.0.0.1/8", "::1/128"])
    assert int(words[-1]) < float(Path("/proc/uptime").read_text().split()[0])


def test_sysctls_come_from_the_config_and_stay_read_only(redoubt: Runtime) -> None:
    file = "/proc/sys/net/core/somaxconn"
    afresh = f"unshare -Urpf --mount-proc sh -c 'echo mounted; echo 9 >{file}'"
    config = make_config(shell(f"! echo 8 >{file}; ! {afresh}; cat {file}"))
    config["linux"]["sysctl"] = {"net.core.somaxconn": "7"}
    config["linux"]["readonlyPaths"] = ["/proc/sys"]
    check_equal(redoubt.run(config).ok(), "mounted\n7\n")


def test_a_sysctl_asks_who_writes_and_not_who_opened(redoubt: Runtime) -> None:
    as_nobody = "setpriv --reuid 65534 sh -c 'echo 8' 2>/dev/null"
    files = "/proc/sys/net/core/somaxconn /proc/sys/kernel/hostname"
    script = f"for f in {files}; do echo 7 >$f; ! {as_nobody} >$f; cat $f; done"
    config = make_config(shell(script))
    config["linux"]["readonlyPaths"] = []
    check_equal(redoubt.run(config).ok(), "7\n7\n")


def test_the_administrator_of_a_network_sets_its_sysctls(redoubt: Runtime) -> None:
    as_user = "setpriv --reuid 1000"
    as_administrator = f"{as_user} --inh-caps +net_admin --ambient-caps +net_admin"
    script = f"""{as_administrator} sh -c 'echo 7 >{PORT_START}'
        ! {as_user} sh -c 'echo 8 >{PORT_START}' 2>/dev/null; cat {PORT_START}"""
    config = make_config(shell(script))
    config["linux"]["readonlyPaths"] = []
    held = config["process"]["capabilities"]
    config["process"]["capabilities"] = {kind: [*held[kind], "CAP_NET_ADMIN"] for kind in held}
    for runtime in (RUNC, redoubt):
        check_equal(runtime.run(config).ok(), "7\n")


def test_a_sysctl_is_not_set_through_that_of_another_network(redoubt: Runtime) -> None:
    config = make_config(["python3", "-c", WRITE_FOR_ANOTHER])
    config["linux"]["readonlyPaths"] = []
    config["linux"]["sysctl"] = {"net.ipv4.ip_unprivileged_port_start": "900"}
    for runtime in (RUNC, redoubt):
        check_equal(runtime.run(config).ok(), "900\n")


def test_cpu_timers_do_not_wake_an_idle_sandbox(redoubt: Runtime) -> None:
    check_falls_still(redoubt, TIMED_SLEEPERS)


def test_limits_on_memory_do_not_wake_an_idle_sandbox() -> None:
    check_falls_still(redoubt_on("trap"), SLEEPERS_WITH_MEMORY_LIMITS)


def check_falls_still(redoubt: Runtime, program: str) -> None:
    config = make_config(["python3", "-c", program])
    with fenced(redoubt) as (runtime, group):
        config["linux"]["cgroupsPath"] = f"{group}/container"
        with runtime.started(config) as c:
            wait_until(lambda: runtime("exec", c.id, "ls", "/tmp/ready").status == 0, "it is ready")
            wait_until(lambda: is_still(group, 3), "no thread has run for three seconds", 15)
