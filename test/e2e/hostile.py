"""A hostile guest in a pod, and seen from outside; its strays; and the loss of the template."""

import os
import signal
from pathlib import Path

from harness import cgroup, host, oci, pod, proc
from harness.checks import Skip, check_contains, check_equal, wait_until
from harness.oci import Config, Container, Runtime
from harness.results import FAIL, read_results
from harness.snapshot import checkpoint, interpreter, interpreter_config, saved
from harness.suites import PROGRAM_TIME_LIMIT
from harness.user import ordinary_user

PROGRAMS = "/opt/tests"
TEMPLATE_PID = "2"
READ_OWN_MEMORY = """
import ctypes, os
text = ctypes.create_string_buffer(b"on")
print(os.pread(os.open("/proc/self/mem", os.O_RDONLY), 2, ctypes.addressof(text)).decode())
"""


def programs() -> Config:
    return oci.bind(host.build_folder() / "test/syscalls", PROGRAMS)


def test_a_silent_member_holds_up_no_other_and_can_be_killed(redoubt: Runtime) -> None:
    script = f"exec {PROGRAMS}/hostile_forks --helper be_silent {pod.VOLUME}/silent"
    with pod.started(redoubt) as p:
        other, silent = p.add(), p.add(p.config(script, [programs()]))
        wait_until((p.volume / "data/silent").exists, "it has fallen silent")
        check_equal(p.sh(other, "echo on | cat"), "on\n")
        redoubt("pause", silent.id).ok()
        check_equal(p.sh(other, "echo on | cat"), "on\n")
        redoubt("resume", silent.id).ok()
        redoubt("kill", silent.id, "KILL").ok()
        p.await_stop(silent)
        wait_until(lambda: not p.stubs(silent), "its stubs have gone, and its stray")
        redoubt("delete", silent.id).ok()
        check_equal(cgroup.folders(silent.id), [])
        check_equal(p.sh(other, "echo on | cat"), "on\n")


# It shares the Sentry, and the user id that most of the hostile tests take.
BYSTANDER = f"""
import mmap, os, time
os.setuid(65534)
text, kept = b"canary" * 2000, [mmap.mmap(-1, 12000, flags) for flags in (mmap.MAP_PRIVATE, mmap.MAP_SHARED)]
file, (source, sink) = os.open("/tmp/canary", os.O_RDWR | os.O_CREAT), os.pipe()
os.write(file, text), [memory.write(text) for memory in kept], ready()
while not os.path.exists("{pod.VOLUME}/over"):
    os.write(sink, text)
    assert os.read(source, 12000) == os.pread(file, 12000, 0) == kept[0][:] == kept[1][:] == text
    time.sleep(0.01)
open("{pod.VOLUME}/unharmed", "w")
"""


def test_a_member_that_tampers_with_its_stub_harms_no_other(redoubt: Runtime) -> None:
    chosen = {"stub": "'*'", "memory": "'*kept_mapping*'", "forks": "'an_order*'", "entries": "'jumps_*' '*32_bit*'"}
    script = "; ".join(f"{PROGRAMS}/hostile_{name} --seconds 100 {tests}" for name, tests in chosen.items())
    with pod.started(redoubt) as p:
        p.background(p.add(), BYSTANDER)
        ended = redoubt.run(p.config(f"set -e; {script}", [programs()]), timeout=PROGRAM_TIME_LIMIT)
        check_equal([result for result in read_results("hostile", "a pod", ended) if result.verdict == FAIL], [])
        check_contains(ended.stdout, "PASS jumps_into_the_stub")
        (p.volume / "data/over").touch()
        wait_until((p.volume / "data/unharmed").exists, "the other has worked on, and lost nothing")


def stubs_by_inner_pid(container: Container) -> dict[str, int]:
    found = {}
    for pid in cgroup.processes("pids", container.id):
        try:
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        except (FileNotFoundError, ProcessLookupError):
            continue
        if lines[0].endswith("redoubt-stub") and "State:\tZ (zombie)" not in lines:
            found[next(line for line in lines if line.startswith("NSpid")).split()[-1]] = pid
    return found


def count_suspended(container: Container) -> int:
    return sum(proc.thread_states(pid) == {"T"} for pid in stubs_by_inner_pid(container).values())


def test_honest_programs_do_not_notice_that_their_stubs_were_suspended() -> None:
    redoubt = oci.redoubt_on("trap")
    child = "os.fork() or os._exit(len(os.read(source, 1)))"
    with host.scratch() as image, interpreter(redoubt) as original:
        original.do("import os, resource, signal", "source, sink = os.pipe()")
        original.do(f"stopped = {child}", f"limited = {child}", "os.kill(stopped, signal.SIGSTOP)")

        def both_are_suspended() -> bool:
            original.do("resource.prlimit(limited, resource.RLIMIT_CPU, (1000, 1000))")
            return count_suspended(original.container) == 2

        wait_until(both_are_suspended, "the host has stopped both stubs")
        redoubt("pause", original.container.id).ok()
        redoubt("resume", original.container.id).ok()
        checkpoint(redoubt, original, image, "--leave-running").ok()
        with interpreter(redoubt, None, image) as copy:
            for python in original, copy:
                python.do("os.kill(stopped, signal.SIGCONT)", "os.write(sink, b'ab')")
                check_equal(python("[os.wait()[1] >> 8 for _ in 'ab']"), "[1, 1]")


def test_what_was_wiped_after_a_restore_cannot_be_brought_back() -> None:
    redoubt = oci.redoubt_on("trap")
    helper = [f"{PROGRAMS}/hostile_bypass", "--helper", "wipe_a_key"]
    config = interpreter_config([programs()])
    start = f"helper = subprocess.Popen({helper}, stdin=-1, stdout=-1, stderr=-2, text=True)"
    with saved(redoubt, "import subprocess", start, "helper.stdout.readline()", config=config) as image:
        with interpreter(redoubt, config, image) as python:
            check_equal(python("helper.communicate('go')[0]"), repr("wiped\n"))


def test_its_own_rules_hold_on_a_host_that_gives_no_proc() -> None:
    """Linux refuses an ordinary user a new /proc while a part of the old one is covered."""
    cover = ["unshare", "--mount", "sh", "-ec", 'mount --bind /dev/null /proc/version; exec "$@"', "sh"]
    with ordinary_user(oci.redoubt_on("trap")) as user:
        host.copy_program(host.build_folder() / "test/syscalls/hostile_bypass", user.home / "tests")
        for name in "a_filter_that_judges_memory", "a_limit_on_memory", "a_seal":
            do = ["do", "--ro", f"{user.home}:/opt", "--", "/opt/tests", "--seconds", "100", f"{name}_*"]
            done = host.run([*cover, *user.redoubt.argv, "--debug", *do])
            check_contains(done.stderr, "no /proc for the sandbox")
            check_contains(done.ok(), f"PASS {name}")


def test_the_log_tells_once_of_stubs_that_are_killed_for_not_stopping() -> None:
    two_tests = [f"{PROGRAMS}/hostile_stops", "--seconds", "100", "a_stub_that_runs_on_*_is_killed"]
    with host.scratch() as folder:
        logged = oci.redoubt_on("trap").with_flags("--log", str(folder / "log"))
        with logged.started(oci.make_config(["sleep", "600"], [programs()])) as made:
            check_equal(logged("exec", made.id, *two_tests).ok().count("PASS"), 2)
        check_equal((folder / "log").read_text().count("it has tampered with its stub"), 1)


def title_of(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().strip(b"\0 ")
    except (FileNotFoundError, ProcessLookupError):
        return b"gone"


def has_spares(container: Container) -> bool:
    """The template and the spares have no title."""
    titles = sorted(map(title_of, stubs_by_inner_pid(container).values()))
    return titles == [b"", b"", b"", b"sleep 600"]


def test_a_spare_takes_the_place_of_a_template_that_the_host_kills(redoubt: Runtime) -> None:
    with redoubt.started(oci.make_config(["env", "env", "env", "sleep", "600"])) as made:
        wait_until(lambda: has_spares(made), "the program runs, and spare stubs are ready")
        template = stubs_by_inner_pid(made)[TEMPLATE_PID]
        os.kill(template, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{template}"), "the Sentry has reaped it")
        command = ("env",) * 8 + ("python3", "-c", READ_OWN_MEMORY)
        check_equal(redoubt("exec", made.id, *command).ok(), "on\n")


def kill_template(container: Container) -> None:
    """Before a container's third program it has no spare."""
    stubs = stubs_by_inner_pid(container)
    template = stubs[min(stubs, key=int)]
    os.kill(template, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{template}"), "the Sentry has reaped it")


def test_a_container_that_can_run_no_more_programs_is_ended(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        logged = redoubt.with_flags("--log", str(folder / "log"))
        with logged.started(oci.make_config(["sleep", "600"])) as made:
            kill_template(made)
            check_equal(redoubt.state(made)["status"], "running")
            assert redoubt("exec", made.id, "true").status
            wait_until(lambda: redoubt.state(made)["status"] == "stopped", "it has ended")
        check_contains((folder / "log").read_text(), f"container {made.id} is ended: the host has")


def test_the_loss_of_a_members_template_ends_no_other(redoubt: Runtime) -> None:
    with pod.started(redoubt) as p:
        other, struck = p.add(), p.add()
        kill_template(struck)
        assert redoubt("exec", struck.id, "true").status
        p.await_stop(struck)
        kill_template(p.sandbox)
        with redoubt.bundle(p.config()) as late:
            refused = redoubt("create", "--bundle", late.bundle, late.id)
        check_contains(refused.stderr, "the pod must be made anew")
        check_equal(p.sh(other, "echo on | cat"), "on\n")


def set_last_pid(sentry: int, below_limit: int) -> None:
    """In the sandbox's own pid namespace."""
    script = f"echo $(($(cat pid_max) - {below_limit})) >ns_last_pid"
    host.run(["nsenter", "-t", str(sentry), "--pid", "sh", "-ec", f"cd /proc/sys/kernel; {script}"]).ok()


def test_a_stray_is_found_after_the_pids_have_wrapped_round() -> None:
    if not os.path.exists("/proc/sys/kernel/ns_last_pid"):
        raise Skip("the host cannot set a namespace's last pid")
    redoubt = oci.redoubt_on("trap")
    age = "for ((i = 0; i < 1100; i++)); do (:); done"
    silence = f"exec {PROGRAMS}/hostile_forks --helper be_silent /opt/out/silent"
    with host.scratch() as out:
        config = oci.make_config(["sleep", "600"], [programs(), oci.bind(out, "/opt/out", "rw")])
        with redoubt.started(config) as made:
            sentry = redoubt.state(made)["pid"]
            set_last_pid(sentry, 5000)
            redoubt("exec", made.id, "bash", "-c", age).ok()
            set_last_pid(sentry, 1)
            redoubt("exec", "--detach", made.id, "bash", "-c", silence).ok()
            wait_until((out / "silent").exists, "it has forked and fallen silent", host.TIME_LIMIT)
            # The shell's own stubs bear the name too, until the host has torn them down.
            wait_until(lambda: len(silent_ones(made)) == 3, "only the two and the stray are left")
            redoubt("exec", made.id, "bash", "-c", "kill -KILL -1").ok()
            wait_until(lambda: not silent_ones(made), "they have gone, and the stray")


def test_the_search_for_strays_passes_over_an_orphan_of_another_user() -> None:
    """What an operator leaves in the pid namespace becomes a child that the Sentry may not signal."""
    redoubt = oci.redoubt_on("trap")
    orphan = "setpriv --reuid 1234 sh -c 'sleep 600 &' </dev/null >/dev/null 2>&1"
    silence = f"exec {PROGRAMS}/hostile_forks --helper be_silent /opt/out/silent"
    with host.scratch() as out:
        config = oci.make_config(["sleep", "600"], [programs(), oci.bind(out, "/opt/out", "rw")])
        with redoubt.started(config) as made:
            host.run(["nsenter", "-t", str(redoubt.state(made)["pid"]), "--pid", "sh", "-c", orphan]).ok()
            redoubt("exec", "--detach", made.id, "bash", "-c", silence).ok()
            wait_until((out / "silent").exists, "it has forked and fallen silent", host.TIME_LIMIT)
            redoubt("exec", made.id, "bash", "-c", "kill -KILL -1").ok()
            wait_until(lambda: not silent_ones(made), "they have gone, and the stray")
            redoubt("exec", made.id, "true").ok()


def silent_ones(container: Container) -> list[int]:
    stubs = stubs_by_inner_pid(container).values()
    return [pid for pid in stubs if b"be_silent" in title_of(pid)]
