"""Where the fuzzers run: loopback at most, every limit set, and nothing of the host's to change."""

import ctypes
import functools
import os
import re
import select
import shutil
import subprocess
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness import faulty, host, oci, pod
from harness.checks import Skip, wait_until
from harness.oci import Config, Container, Runtime

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
PLATFORMS = ["trap", "ptrace"]
LAYER_STORE = Path("/var/tmp/redoubt-0")
DISK_SIZE = "96m"
LIMITS = {"memory": {"limit": 2 << 30}, "pids": {"limit": 512}}
GOFER_ERROR = re.compile(".*level=error.*gofer.*")
PARTNER = 1 << 32  # Is added to the seed for a pod's second member.
KILLED = "status 137"
PATIENCE, GLANCE = 60, 0.5

made: Counter[str] = Counter()
succeeded: Counter[str] = Counter()
symbols = functools.cache(faulty.Symbols)


@dataclass(frozen=True)
class Settings:
    cgroup: str
    programs: range
    trace: Path | None


class Finding(Exception):
    pass


def leave_the_host() -> None:
    """Takes this process into mount and network namespaces of its own."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS | CLONE_NEWNET) < 0:
        raise OSError(ctypes.get_errno(), "unshare")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    LAYER_STORE.mkdir(mode=0o700, exist_ok=True)
    mount_small_disk(LAYER_STORE, "700")


def mount_small_disk(folder: Path, mode: str) -> None:
    options = f"size={DISK_SIZE},nr_inodes=20000,mode={mode}"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "fuzz", folder], check=True)


@contextmanager
def small_disk() -> Iterator[Path]:
    with host.scratch() as folder:
        mount_small_disk(folder, "755")
        try:
            yield folder
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def plant_tree(folder: Path, linked: bool = True) -> None:
    """So that there is something on the host, and below a private layer, from the start."""
    for name in ("a/a", "a/b", "b"):
        (folder / name).mkdir(parents=True)
    for name, blocks in (("c", 1), ("d", 280), ("a/c", 0), ("a/a/d", 20), ("b/e", 600)):
        (folder / name).write_bytes(bytes(range(251)) * blocks)
    (folder / "b/f").symlink_to("e")
    if linked:
        (folder / "a/d").hardlink_to(folder / "c")


@dataclass(frozen=True)
class Guest:
    """One run of a fuzzer. Its root holds nothing else, and `disk` is its /disk."""

    program: str
    seed: int
    settings: Settings
    disk: Path
    cwd: str = "/disk"
    capabilities: Sequence[str] = ()
    host_sockets: bool = False  # In the namespace that leave_the_host() has made.
    policy: Path | None = None
    in_pod: bool = False
    member_of: pod.Pod | None = None

    def config(self, root: Path) -> Config:
        for name in ("proc", "sys", "dev", "tmp", "opt", "disk"):
            (root / name).mkdir(parents=True)
        shutil.copy(host.build_folder() / "test/fuzz/calls" / self.program, root)
        numbers = (self.seed, self.settings.programs.start, len(self.settings.programs))
        args = [f"/{self.program}", *map(str, numbers)]
        config = oci.make_config(args, [oci.bind(self.disk, "/disk", "rw")], root=root)
        process, linux = config["process"], config["linux"]
        capabilities = [f"CAP_{name}" for name in (*oci.CAPABILITIES, *self.capabilities)]
        process["capabilities"] = dict.fromkeys(process["capabilities"], capabilities)
        process["cwd"] = self.cwd
        linux["resources"] |= LIMITS
        linux["cgroupsPath"] = f"{self.settings.cgroup}/redoubt-fuzz-{uuid.uuid4().hex[:12]}"
        if self.member_of:
            del config["hostname"]
            marks = dict(zip(pod.CONTAINERD, ("container", self.member_of.sandbox.id)))
            for kind in ("network", "ipc", "uts"):
                pod.join(config, kind, self.member_of.pid())
            return config | {"annotations": marks}
        return pod.leave(config, "network") if self.host_sockets else config

    def on_linux(self) -> str:
        with host.scratch() as folder:
            return self.run(oci.RUNC, folder)

    def on_redoubt(self, platform: str, place: str, dawdle: int = 0) -> str:
        with host.scratch() as folder:
            log = faulty.Log(self.settings.trace or folder / "log")
            argv = ["env", f"REDOUBT_DAWDLE={dawdle}", str(faulty.program())]
            argv += ["--platform", platform, "--log", str(log.path)]
            argv += ["--policy", str(self.policy)] if self.policy else []
            runtime = Runtime(platform, (*argv, *(["--strace"] if self.settings.trace else [])))
            try:
                play = self.run_in_pod if self.in_pod else self.run
                output = play(runtime, folder, *(["--private"] if place == "layer" else []))
            except Finding as finding:
                if str(finding).startswith(KILLED) and not log.chains("ends"):
                    raise Skip("the host killed the Sentry, as it does for lack of memory") from None
                raise Finding("\n".join([*problems_in(log), str(finding)])) from None
            if problems := problems_in(log):
                raise Finding("\n".join(problems))
            return output

    def run(self, runtime: Runtime, folder: Path, *flags: str) -> str:
        output = folder / "output"
        with runtime.bundle(self.config(folder / "root")) as container, output.open("ab") as file:
            argv = [*runtime.argv, "run", *flags, "--bundle", str(container.bundle), container.id]
            child = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
            ending = await_end(child, output) or self.end_by_force(child, runtime, container)
        text = output.read_text(errors="replace")
        if ending != "status 0" or not text.endswith("done\n"):
            raise Finding(f"{ending}\nits last words:\n{host.tail(text, 3)}")
        return text

    def run_in_pod(self, runtime: Runtime, folder: Path, *flags: str) -> str:
        """Two members share the network and the disk. The sandbox's end shows what they left."""
        config = self.config(folder / "root")
        config["annotations"] = {pod.CONTAINERD[0]: "sandbox"}
        config["process"]["args"][1:] = ["pause"]
        with pod.started(runtime, config) as home, ThreadPoolExecutor() as threads:
            runs = []
            for seed in (self.seed, self.seed + PARTNER):
                (folder / str(seed)).mkdir()
                member = replace(self, seed=seed, member_of=home)
                runs.append(threads.submit(member.run, runtime, folder / str(seed), *flags))
            output = "".join(run.result() for run in runs)
            wait_until(lambda: has_stopped_by_term(home), "the pod has stopped", PATIENCE)
        return output

    def end_by_force(
        self, child: subprocess.Popen[bytes], runtime: Runtime, container: Container
    ) -> str:
        sentry = self.member_of.pid() if self.member_of else runtime.state(container)["pid"]
        gdb = ["gdb", "-batch", "-iex", "set sysroot /", "-ex", "thread apply all bt 14"]
        gdb += [str(faulty.program()), "-p", str(sentry)]
        stacks = host.run(gdb).stdout if shutil.which("gdb") else ""
        deleted = runtime("delete", "--force", container.id).status == 0
        child.kill()
        child.wait()
        return f"it hangs{'' if deleted else ', and cannot be killed'}\n{stacks}"


def has_stopped_by_term(home: pod.Pod) -> bool:
    """The signal is lost until the program waits for it."""
    home.runtime("kill", home.sandbox.id, "TERM")
    return home.status(home.sandbox) == "stopped"


def problems_in(log: faulty.Log) -> list[str]:
    """A guest outlives its gofer, so only the log tells of that one's end."""
    return [*log.problems(symbols()), *GOFER_ERROR.findall(log.text())[:1]]


def await_end(child: subprocess.Popen[bytes], output: Path) -> str | None:
    """None after PATIENCE seconds of silence. Time for which we are stopped does not count."""
    size = silence = 0.0
    with open(os.pidfd_open(child.pid), "rb") as ended:
        while silence < PATIENCE and not select.select([ended], [], [], GLANCE)[0]:
            silence = silence + GLANCE if size == output.stat().st_size else 0
            size = output.stat().st_size
    return None if child.poll() is None else f"status {child.returncode}"
