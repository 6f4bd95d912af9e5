"""A guest takes all that it can of one thing, in a small sandbox. See test/limits/hoarder.h."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from harness import cgroup, host, network, oci, pod, sanitizers
from harness.checks import Skip, check_contains, check_equal
from harness.oci import Config, Container, Runtime
from harness.snapshot import interpreter, interpreter_config

SOURCES = host.PROJECT / "test/limits"
MEMORY, PIDS, HOST_DESCRIPTORS = 16 << 20, 24, 1024
UNLIMITED = [{"type": f"RLIMIT_{kind}", "soft": 1 << 20, "hard": 1 << 20} for kind in ("NOFILE", "SIGPENDING")]
SANITIZED = sanitizers.are_built_in()

ON_BOTH_PLATFORMS = ("threads", "processes", "zombies", "memory")
KILLED = ["memory", "memory_file", "shared_mapping", "populated_mapping", "attached_segment"]
KILLED += ["allocated_file", "allocated_named_file", "copied_file"]
BROKERED = ("brokered_tcp_buffers", "brokered_udp_buffers")
# The host's own records of 65,530 mappings would not fit, nor on cgroup v2 its sockets' buffers.
LARGER = {"mappings": 64 << 20} | dict.fromkeys(BROKERED, 128 << 20)


def cramped(runtime: Runtime) -> Runtime:
    return Runtime(runtime.name, ("prlimit", f"--nofile={HOST_DESCRIPTORS}", *runtime.argv))


def small(config: Config, memory: int = MEMORY) -> Config:
    config["linux"]["resources"] |= {"memory": {"limit": memory, "swap": memory}, "pids": {"limit": PIDS}}
    config["process"]["rlimits"] = UNLIMITED
    return config


@contextmanager
def started(runtime: Runtime, config: Config) -> Iterator[Container]:
    """A sanitized Sentry would not fit, so it is a pod's, and holds a member to the limits."""
    if not SANITIZED:
        with cramped(runtime).started(config) as made:
            yield made
        return
    sandbox = pod.sandbox_config()
    sandbox["linux"]["namespaces"] = config["linux"]["namespaces"]
    sandbox["linux"]["resources"] = oci.make_config([])["linux"]["resources"]
    with pod.started(cramped(runtime), sandbox) as p:
        joining = p.config()
        config["linux"]["namespaces"] = joining["linux"]["namespaces"]
        del config["hostname"]
        member = p.add(config | {"annotations": joining["annotations"]})
        # Its gofer is sanitized too.
        for name in ("memory.memsw.limit_in_bytes", "memory.limit_in_bytes", "memory.max"):
            if (path := cgroup.folder("memory", member.id) / name).exists():
                path.write_text(str(2 << 30))
        yield member


def hoard(name: str, runtime: Runtime) -> None:
    if SANITIZED and name in KILLED:
        raise Skip("the sanitizers' own memory would be what runs out")
    if sanitizers.seek_races() and name == "ignored_timers":
        raise Skip("under ThreadSanitizer so many timers that never rest can take minutes")
    with host.scratch() as folder, ExitStack() as stack:
        mounts = [oci.bind(host.build_folder() / "test/limits", "/opt/tests"), oci.bind(folder, "/opt/host", "rw")]
        config = small(oci.make_config(["sleep", "infinity"], mounts), LARGER.get(name, MEMORY))
        capabilities = config["process"]["capabilities"]
        capabilities |= dict.fromkeys(capabilities, [*capabilities["bounding"], "CAP_SYS_ADMIN"])
        if name in BROKERED:
            stack.enter_context(network.namespace()).join(config)
        with started(runtime, config) as made:
            done = runtime("exec", made.id, "/opt/tests/hoards", "--seconds", "100", name)
            check_contains(done.ok(), f"PASS {name}")
            check_equal(runtime.state(made)["status"], "running")


def hoard_test(name: str) -> Callable[..., None]:
    return partial(hoard, name) if name in ON_BOTH_PLATFORMS else partial(hoard, name, oci.redoubt_on("trap"))


for source in sorted(SOURCES.glob("*.c")):
    for found in re.findall(r"^(?:HOARD|TEST)\((\w+)", source.read_text(), re.M):
        globals()[f"test_{found}"] = hoard_test(found)

FILL = """def fill(take):
    held = []
    while True:
        try: held.append(take())
        except OSError as error: return held, error.strerror"""


# Each of its children, once continued, takes its part of the reserve.
CROWD = """def hoard():
    names = map(str, itertools.count())
    return fill(lambda: os.open(f"/opt/host/{os.getpid()}.{next(names)}", os.O_CREAT))
def stopped_child():
    if not (pid := os.fork()):
        os.kill(os.getpid(), signal.SIGSTOP), hoard(), os.kill(os.getpid(), signal.SIGSTOP)
    return os.waitpid(pid, os.WUNTRACED)[0]"""


def test_the_runtime_is_heard_without_descriptors() -> None:
    runtime = cramped(oci.redoubt_on("trap"))
    with host.scratch() as folder:
        config = interpreter_config()
        config["mounts"].append(oci.bind(folder, "/opt/host", "rw"))
        with interpreter(runtime, config) as python:
            python.do("import itertools, os, resource, signal", f"exec({FILL!r})", f"exec({CROWD!r})")
            python.do("signal.pthread_sigmask(0, [signal.SIGUSR1])", "crowd = [stopped_child() for _ in range(16)]")
            python.do("held, why = hoard()")
            check_contains(python("why"), "Too many open files in system")
            python.do("resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2)", "len(bytearray(1 << 20))")
            check_equal(runtime("exec", python.container.id, "echo", "served").ok(), "served\n")
            python.do("for pid in crowd: os.kill(pid, signal.SIGCONT), os.waitpid(pid, os.WUNTRACED)")
            runtime("kill", python.container.id, "USR1").ok()
            check_contains(python("signal.sigwait([signal.SIGUSR1])"), "SIGUSR1")
            assert runtime("exec", python.container.id, "true").status != 0
            python.do("for fd in held: os.close(fd)")
            runtime("exec", python.container.id, "true").ok()


def test_a_command_runs_beside_a_hoard() -> None:
    if sanitizers.seek_races():
        raise Skip("ThreadSanitizer's shadow of the hoard is four times its size, in the same cgroup")
    runtime = oci.redoubt_on("trap")
    with interpreter(runtime, small(interpreter_config(), (512 if SANITIZED else 96) << 20)) as python:
        python.do("import os", f"exec({FILL!r})")
        python.do("import itertools", "users = (1000 + count // 50 for count in itertools.count())")
        python.do("held, why = fill(lambda: (os.setresuid(next(users), 0, 0), os.write(os.pipe()[1], bytes(65536))))")
        check_contains(python("why"), "Cannot allocate memory")
        check_equal(runtime("exec", python.container.id, "echo", "served").ok(), "served\n")
