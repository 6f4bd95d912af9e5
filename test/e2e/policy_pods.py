"""Rules on files where containers share a kernel."""

import json
import shutil
import uuid
from pathlib import Path

from harness import host, oci, pod
from harness.checks import check_contains, check_equal
from harness.oci import Config, Runtime
from harness.policy import write_policy

GIVER = """import os, socket
listener = socket.socket(socket.AF_UNIX)
listener.bind("\\0gifts")
listener.listen()
program = os.memfd_create("tool")
os.write(program, open("/bin/true", "rb").read())
gifts = [os.open("/opt/own", 0), os.open("/opt/own/key", os.O_PATH)]
gifts.append(os.open(f"/proc/self/fd/{program}", 0))
os.close(program)
ready()
socket.send_fds(listener.accept()[0], [b"x"], gifts)"""

TAKER = """import os, socket
giver = socket.socket(socket.AF_UNIX)
giver.connect("\\0gifts")
folder, key, program = (f"/proc/self/fd/{fd}" for fd in socket.recv_fds(giver, 1, 3)[1])
for attempt in (lambda: open(f"{folder}/plain"), lambda: open(f"{folder}/key"), lambda: open(key),
                lambda: os.rename(f"{folder}/key", f"{folder}/moved"), lambda: os.execv(program, ["t"])):
    try: attempt(); print(end="y")
    except PermissionError: print(end="n")"""


def test_a_descriptor_from_another_member_brings_its_rules(redoubt: Runtime) -> None:
    with host.scratch() as folder, host.scratch() as own:
        for name in ("plain", "key"):
            (own / name).touch()
        policy = write_policy(folder / "p.json", files={"deny": ["/opt/own/key"], "exec": ["/usr"]})
        with pod.started(redoubt.with_flags("--policy", str(policy))) as made:
            made.background(made.add(made.config(mounts=[oci.bind(own, "/opt/own", "rw")])), GIVER)
            check_equal(made.python(made.add(), TAKER), "ynnnn")


def running_nothing(redoubt: Runtime, folder: Path) -> Runtime:
    return redoubt.with_flags("--policy", str(write_policy(folder / "p.json", files={"exec": []})))


def run_in(runtime: Runtime, folder: Path, config: Config) -> host.Completed:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return runtime("run", "--bundle", folder, uuid.uuid4().hex)


def test_only_the_engines_pause_program_is_exempt(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        (folder / "root").mkdir()
        for name in ("sh", "true"):
            shutil.copy(host.debian_root() / "bin/busybox", folder / "root" / name)
        runtime = running_nothing(redoubt, folder)
        config = oci.make_config(["/sh", "-c", "echo ran; /true"], root=folder / "root")
        config["root"]["readonly"] = True
        claim = {pod.CONTAINERD[0]: "sandbox"}
        config["annotations"] = claim
        done = run_in(runtime, folder / "k8s.io/bundle", config)
        check_equal((done.status, done.stdout), (126, "ran\n"))
        others: tuple[tuple[str, Config], ...] = (
            ("moby", {}),
            ("k8s.io", {"annotations": {}}),
            ("k8s.io", {"annotations": claim | {"nerdctl/name": "a"}}),
            ("k8s.io", {"root": config["root"] | {"readonly": False}}),
        )
        for place, changes in others:
            done = run_in(runtime, folder / place / "bundle", config | changes)
            check_equal(done.stdout, "")
            check_contains(done.stderr, "permission denied")


def test_a_member_does_not_share_the_exemption(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        runtime = running_nothing(redoubt, folder)
        (folder / "root").mkdir()
        shutil.copy(host.debian_root() / "bin/busybox", folder / "root/sleep")
        config = oci.make_config(["/sleep", "600"], root=folder / "root")
        config["root"]["readonly"] = True
        first, bundle = uuid.uuid4().hex, folder / "k8s.io/first"
        bundle.mkdir(parents=True)
        config["annotations"] = {pod.CONTAINERD[0]: "sandbox"}
        (bundle / "config.json").write_text(json.dumps(config))
        try:
            runtime("create", "--bundle", bundle, first).ok()
            for kind in ("network", "ipc", "uts"):
                pod.join(config, kind, json.loads(runtime("state", first).ok())["pid"])
            del config["hostname"]
            config["annotations"] = dict(zip(pod.CONTAINERD, ("container", first), strict=True))
            check_contains(run_in(runtime, folder / "k8s.io/second", config).stderr, "permission denied")
        finally:
            runtime("delete", "--force", first)
