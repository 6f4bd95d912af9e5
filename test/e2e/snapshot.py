"""`checkpoint` and `restore`: what comes back, what is fresh, and what the restorer decides."""

import json
import os
import shutil

from harness import host, oci
from harness.checks import check_contains, check_equal, wait_until
from harness.oci import Runtime
from harness.snapshot import checkpoint, interpreter, interpreter_config, relay, saved

PRIVATE = "mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS"
LIBC = "import ctypes; libc = ctypes.CDLL(None, use_errno=True)"
ALLOW_ALL = {"defaultAction": "SCMP_ACT_ALLOW"}


def other_platform(redoubt: Runtime) -> Runtime:
    return oci.redoubt_on("ptrace" if redoubt.name == "trap" else "trap")


def test_a_copy_carries_on_and_the_original_is_gone(redoubt: Runtime) -> None:
    with host.scratch() as image, interpreter(redoubt) as original:
        original.do("import os", "numbers = list(range(1000))")
        checkpoint(redoubt, original, image).ok()
        check_equal(original.process.wait(30), 137)
        check_contains(redoubt("state", original.container.id).stderr, "does not exist")
        with interpreter(other_platform(redoubt), None, image, "--verify") as copy:
            check_equal(copy("sum(numbers), os.getpid()"), "(499500, 1)")
            check_equal(redoubt.state(copy.container)["status"], "running")
            check_equal(redoubt("exec", copy.container.id, "cat", "/proc/1/comm").ok(), "python3\n")
            assert copy.process.stdin
            print("os._exit(7)", file=copy.process.stdin, flush=True)
            check_equal(copy.process.wait(30), 7)


def test_copies_and_the_original_go_their_own_ways(redoubt: Runtime) -> None:
    with host.scratch() as folder, interpreter(redoubt) as original:
        image = folder / "made" / "here"
        original.do("data = bytearray(b'a' * 2**20)")
        checkpoint(redoubt, original, image, "--leave-running").ok()
        original.do("data[5] = 1")
        with interpreter(redoubt, None, image) as one, interpreter(redoubt, None, image) as two:
            shutil.rmtree(image)
            one.do("data[5] = 2")
            check_equal([python("data[5]") for python in (original, one, two)], ["1", "2", "97"])


def test_a_paused_container_stays_paused_and_takes_the_flags_of_engines(redoubt: Runtime) -> None:
    script = "n=0; while :; do n=$((n + 1)); echo $n >/tmp/new; mv /tmp/new /tmp/n; done"
    config = oci.make_config(oci.shell(script))
    flags = "--tcp-established --ext-unix-sk --shell-job --file-locks --empty-ns network".split()
    with host.scratch() as image, redoubt.started(config) as made, redoubt.bundle(config) as copy:

        def count(id: str) -> int:
            return int(redoubt("exec", id, "cat", "/tmp/n").stdout or 0)

        wait_until(lambda: count(made.id) > 3, "it counts")
        before = count(made.id)
        redoubt("pause", made.id).ok()
        flags += ["--image-path", str(image), "--work-path", str(image / "work")]
        redoubt("checkpoint", *flags, "--leave-running", made.id).ok()
        check_equal(redoubt.state(made)["status"], "paused")
        redoubt("resume", made.id).ok()
        pid_file = copy.bundle / "pid"
        flags += ["--detach", "--no-subreaper", "--no-pivot", "--pid-file", str(pid_file)]
        redoubt("restore", *flags, "--bundle", copy.bundle, copy.id).ok()
        check_equal(redoubt.state(copy)["pid"], int(pid_file.read_text()))
        first = count(copy.id)
        assert first >= before
        wait_until(lambda: count(copy.id) > first, "the copy counts on")


def test_restored_memory_is_discarded_grown_and_moved_as_any_other(redoubt: Runtime) -> None:
    fill = f"maps = [mmap.mmap(-1, 2**16, {PRIVATE}) for _ in range(4)]"
    setup = ["import mmap, os", fill, "for m in maps: m[:] = b'x' * len(m)"]
    setup += ["f = open('/etc/services', 'rb'); first = f.read(4)"]
    setup += ["copied = mmap.mmap(f.fileno(), 0, mmap.MAP_PRIVATE); copied[:4] = b'mine'"]
    with saved(redoubt, *setup) as image, interpreter(redoubt, None, image) as copy:
        copy.do("maps[0].madvise(mmap.MADV_DONTNEED, 4096, 4096)")
        check_equal(copy("maps[0][4095:4097], maps[0][8191:8193]"), r"(b'x\x00', b'\x00x')")
        copy.do("maps[1].resize(2**26)", "maps[2].resize(2**15); maps[2].resize(2**16)")
        check_equal(copy("maps[1][:].rstrip(b'\\0') == b'x' * 2**16"), "True")
        check_equal(copy("maps[2][:].rstrip(b'\\0') == b'x' * 2**15"), "True")
        check_equal(copy("copied[:4]"), "b'mine'")
        copy.do("copied.madvise(mmap.MADV_DONTNEED)")
        check_equal(copy("copied[:4] == first"), "True")
        child = "maps[3].madvise(mmap.MADV_DONTNEED) or os._exit(maps[3][0])"
        check_equal(copy(f"os.wait()[1] if os.fork() else {child}"), "0")
        check_equal(copy("maps[3][0]"), "120")


def test_what_is_mapped_where_restored_memory_was_is_not_copied(redoubt: Runtime) -> None:
    """A copy of the sparse mapping would take hours, and the sealed file cannot be mapped again."""
    setup = ["import fcntl, os", LIBC, "libc.mmap.restype = libc.mremap.restype = word = ctypes.c_long"]
    setup += ["libc.mmap.argtypes = libc.mremap.argtypes = libc.madvise.argtypes = [word] * 6"]
    setup += ["one, two = (ctypes.memset(libc.mmap(at << 44, 4096, 3, 0x32, -1, 0), 1, 4096) for at in (1, 2))"]
    with saved(redoubt, *setup) as image, interpreter(redoubt, None, image) as copy:
        copy.do("fd = os.memfd_create('sealed', os.MFD_ALLOW_SEALING); os.ftruncate(fd, 4096)")
        check_equal(copy("libc.mmap(one, 1 << 42, 3, 0x4032, -1, 0) == one"), "True")
        check_equal(copy("libc.mremap(one, 1 << 42, 1 << 42, 3, 3 << 44, 0) == 3 << 44"), "True")
        check_equal(copy("libc.mmap(two, 4096, 3, 0x11, fd, 0) == two"), "True")
        check_equal(copy("fcntl.fcntl(fd, fcntl.F_ADD_SEALS, 0x10), libc.madvise(two, 4096, 4, 0, 0, 0)"), "(0, 0)")


def test_a_copy_knows_how_large_the_children_were_that_had_just_ended(redoubt: Runtime) -> None:
    """The host takes a while to free so much, and only then tells."""
    large = f"mmap.mmap(-1, 2**29, {PRIVATE} | mmap.MAP_POPULATE)"
    child = f"os.fork() or (kept := {large}, os._exit(0))"
    for options, figure in ("os.WNOWAIT", "os.wait3(0)[2]"), ("0", "resource.getrusage(resource.RUSAGE_CHILDREN)"):
        setup = ["import mmap, os, resource", child, f"os.waitid(os.P_ALL, 0, os.WEXITED | {options})"]
        with saved(redoubt, *setup) as image, interpreter(redoubt, None, image) as copy:
            check_equal(copy(f"{figure}.ru_maxrss > 500000"), "True")


def test_a_copys_core_has_the_pages_that_it_never_touched(redoubt: Runtime) -> None:
    setup = ["import mmap, os, resource", f"m = mmap.mmap(-1, 2**20, {PRIVATE})"]
    setup += ["for i in range(64): m[2**19 + i] = 3 * i + 1"]
    with saved(redoubt, *setup) as image, interpreter(redoubt, None, image) as copy:
        copy.do("resource.setrlimit(resource.RLIMIT_CORE, (2**28, 2**28))", "os.wait() if os.fork() else os.abort()")
        check_equal(copy("bytes(range(1, 192, 3)) in open('core', 'rb').read()"), "True")


def test_a_copy_of_a_copy_has_the_pages_that_it_never_touched(redoubt: Runtime) -> None:
    with saved(redoubt, "data = b'y' * 2**23") as image:
        with interpreter(redoubt, None, image) as copy:
            checkpoint(redoubt, copy, image).ok()
        with interpreter(redoubt, None, image, "--verify") as again:
            check_equal(again("data.count(b'y')"), str(2**23))


def test_untouched_and_zero_pages_are_left_out_and_the_rest_is_loaded_lazily() -> None:
    redoubt = oci.redoubt_on("trap")
    setup = ["import mmap", f"untouched = mmap.mmap(-1, 2**30, {PRIVATE})"]
    setup += ["zeroes = bytearray(2**26); zeroes[::4096] = bytes(2**14)", "data = b'z' * 2**25"]
    resident = "int(open('/proc/self/statm').read().split()[1]) * 4096"
    with saved(redoubt, *setup) as image, interpreter(redoubt, None, image) as copy:
        assert 2**25 < sum(file.stat().st_size for file in image.iterdir()) < 2**25 + 2**24
        assert int(copy(resident)) < 2**24
        check_equal(copy("data.count(b'z'), any(zeroes)"), f"({2**25}, False)")


def test_clocks_never_go_back(redoubt: Runtime) -> None:
    read = "[time.clock_gettime_ns(id) for id in (1, 2, 3, 4, 6, 7)]"
    setup = ["import time", "time.sleep(0.3)", "sum(range(10**7))", f"before = {read}"]
    with saved(redoubt, *setup, "wall = time.time_ns()") as image:
        with interpreter(other_platform(redoubt), None, image) as copy:
            check_equal(copy(f"[a <= b for a, b in zip(before, {read})]"), str([True] * 6))
        with interpreter(redoubt, None, image, "--count-downtime") as copy:
            copy.do("downtime = time.time_ns() - wall")
            check_equal(copy("time.monotonic_ns() - before[0] >= downtime - 10**6"), "True")


def test_a_copy_has_fresh_randomness_and_is_told_so(redoubt: Runtime) -> None:
    folder = "/proc/sys/kernel/random"
    setup = ["import os, select", f"fd = os.open('{folder}/generation', os.O_RDONLY)"]
    setup += ["poller = select.epoll(); poller.register(fd, select.EPOLLIN)"]
    setup += [f"open('{folder}/boot_id').read()"]
    news = "len(select.select([fd], [], [], 0)[0]), len(poller.poll(0))"
    drawn = f"os.urandom(16), open('{folder}/boot_id').read()"
    with host.scratch() as image, interpreter(redoubt) as original:
        original.do(*setup)
        checkpoint(redoubt, original, image, "--leave-running").ok()
        check_equal(original(f"{news}, os.pread(fd, 9, 0)"), r"(0, 0, b'0\n')")
        with interpreter(redoubt, None, image) as one, interpreter(redoubt, None, image) as two:
            check_equal(one(f"{news}, os.pread(fd, 9, 0), {news}"), r"(1, 1, b'1\n', 0, 0)")
            values = [python(f"({drawn})[{i}]") for python in (original, one, two) for i in (0, 1)]
            check_equal(len(set(values)), 6)


def test_the_restorers_config_bounds_what_comes_back(redoubt: Runtime) -> None:
    strict = interpreter_config()
    strict["hostname"] = "copy"
    kept = ["CAP_KILL"]
    strict["process"]["capabilities"] = dict.fromkeys(("bounding", "effective", "permitted"), kept)
    strict["process"]["noNewPrivileges"] = True
    strict["process"]["rlimits"] = [{"type": "RLIMIT_NOFILE", "soft": 50, "hard": 100}]
    denied = [{"names": ["getpid"], "action": "SCMP_ACT_ERRNO"}]
    strict["linux"]["seccomp"] = ALLOW_ALL | {"syscalls": denied}
    lax = interpreter_config()
    lax["linux"]["seccomp"] = ALLOW_ALL | {"syscalls": [denied[0] | {"names": ["getppid"]}]}
    with saved(redoubt, "import os, resource", "os.getpid()", config=lax) as image:
        with interpreter(redoubt, strict, image) as copy:
            status = copy("open('/proc/self/status').read()")
            for line in ("CapEff:\\t0000000000000020", "CapBnd:\\t0000000000000020", "Privs:\\t1"):
                check_contains(status, line)
            check_equal(copy("resource.getrlimit(resource.RLIMIT_NOFILE)"), "(100, 100)")
            check_equal(copy("os.getpid(), os.getppid(), os.uname()[1]"), "(-1, 0, 'copy')")
        strict["process"]["user"] = {"uid": 1000, "gid": 1000}
        with redoubt.bundle(strict) as made:
            done = redoubt("restore", "--image-path", image, "--bundle", made.bundle, made.id)
        check_contains(done.stderr, "a process of user 0, but this container runs as user 1000")


def test_what_cannot_be_saved_is_named_and_the_original_runs_on(redoubt: Runtime) -> None:
    allow = "rule = (ctypes.c_uint64 * 1)(0x7fff0000 << 32 | 6)"
    program = "program = (ctypes.c_uint64 * 2)(1, ctypes.addressof(rule))"
    with host.scratch() as image, interpreter(redoubt) as python:
        python.do(LIBC, allow, program, "libc.prctl(38, 1, 0, 0, 0)")
        python.do("listener = libc.syscall(317, 1, 8, program)")
        done = checkpoint(redoubt, python, image)
        check_contains(done.stderr, "cannot save a seccomp filter with a listener")
        check_equal((done.status, os.listdir(image)), (1, []))
        check_equal(python("libc.close(listener)"), "0")
        checkpoint(redoubt, python, image).ok()


def test_threads_that_read_the_clock_or_compute_carry_on(redoubt: Runtime) -> None:
    source = r"""
        #include <pthread.h>
        #include <stdio.h>
        #include <time.h>
        #include <unistd.h>
        static _Atomic int done, wrong;
        static void *watch(void *unused) {
            for (long long last = 0; !done;) {
                struct timespec t;
                clock_gettime(CLOCK_MONOTONIC, &t);
                long long now = t.tv_sec * 1000000000LL + t.tv_nsec;
                wrong += now < last || (last && now > last + 600000000000LL);
                last = now;
            }
            return 0;
        }
        static void *compute(void *unused) {
            for (double half = 0, whole = 0; !done; half += 0.5, whole += 1)
                wrong += whole != 2 * half;
            return 0;
        }
        int main(void) {
            pthread_t threads[3];
            for (int i = 0; i < 3; i++)
                pthread_create(&threads[i], 0, i ? watch : compute, 0);
            for (int i = 0; i < 40; i++)
                usleep(1000), write(1, ".", 1);
            done = 1;
            for (int i = 0; i < 3; i++)
                pthread_join(threads[i], 0);
            printf("%d", wrong);
        }
    """
    with host.scratch() as folder:
        host.run(["gcc", "-O2", "-static", "-xc", "-o", folder / "clocks", "-"], source).ok()
        restoring = relay(redoubt, 1, 12, other_platform(redoubt))
        done = restoring.run(oci.make_config(["/opt/t/clocks"], [oci.bind(folder, "/opt/t")]))
    check_equal(done.ok(), 40 * "." + "0")
    assert len(restoring.restores) >= 5


def test_the_restorers_policy_applies(redoubt: Runtime) -> None:
    denied = ["/tmp/closed", "/etc/services"]
    with host.scratch() as folder:
        policy = {"version": 1, "files": {"deny": denied}, "syscalls": {"deny": ["getppid"]}}
        (folder / "policy.json").write_text(json.dumps(policy))
        governed = redoubt.with_flags("--policy", str(folder / "policy.json"))
        with saved(redoubt, "import os", "open('/tmp/closed', 'w').close()") as image:
            with interpreter(governed, None, image) as copy:
                for path in denied:
                    check_contains(copy(f"open('{path}')"), "PermissionError(13")
                check_equal(copy("os.getppid()"), "-1")
        for path in denied:
            with saved(redoubt, "open('/tmp/closed', 'w').close()", f"f = open('{path}')") as image:
                with governed.bundle(interpreter_config()) as made:
                    done = governed("restore", "--image-path", image, "-b", made.bundle, made.id)
            check_contains(done.stderr, "permission denied")


def test_a_vfork_outlasts_its_tracer_letting_go(redoubt: Runtime) -> None:
    """The parent is left waiting in a call whose result only its tracer's stop had held."""
    traced = "libc.ptrace(0, 0, 0, 0), os.kill(os.getpid(), 19), os._exit(subprocess.call(['sh', '-c', 'exit 7']))"
    lines = (
        "import ctypes, os, subprocess; libc = ctypes.CDLL(None); child = ctypes.c_ulong()",
        f"parent = os.fork() or ({traced})",
        "os.waitpid(parent, 0), libc.ptrace(0x4200, parent, 0, 4), libc.ptrace(7, parent, 0, 0)",  # O_TRACEVFORK
        "os.waitpid(parent, 0), libc.ptrace(0x4201, parent, 0, ctypes.byref(child))",
        "os.waitpid(child.value, 0x40000000), libc.ptrace(17, parent, 0, 0)",  # __WALL, DETACH
    )
    with saved(redoubt, *lines) as image, interpreter(redoubt, None, image) as copy:
        check_equal(copy("libc.ptrace(17, child.value, 0, 0), os.waitpid(parent, 0)[1] >> 8"), "(0, 7)")


def test_an_exit_that_waits_for_another_task_is_let_finish(redoubt: Runtime) -> None:
    """A pid namespace's init cannot end until its neighbour is reaped, which takes many calls."""
    lines = (
        "import ctypes, os, time; assert not ctypes.CDLL(None).unshare(0x30000000)",  # NEWUSER, NEWPID
        "init, other = [os.fork() or time.sleep(600) for _ in range(2)]",
    )
    reap = "os.kill(init, 9), print(flush=True), [os.getcwd() for _ in range(300)], os.waitpid(other, 0), os.wait()"
    with host.scratch() as image, interpreter(redoubt) as python:
        python.do(*lines)
        checkpoint(redoubt, python, image).ok()
        with interpreter(redoubt, None, image, "--hold-after", "150") as held:
            held(reap)
            checkpoint(redoubt, held, image).ok()
