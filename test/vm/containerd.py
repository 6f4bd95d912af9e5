"""The shim on the emulated host, whose cgroups are systemd's and may be of version 2."""

import json
import os
import subprocess
from pathlib import Path

from harness import host
from harness.checks import check_contains, check_equal, wait_until
from harness.containerd import IMAGE, RUNTIME_TYPE, make_image, memory_in
from harness.host import Completed, Word

LIMIT = 48 << 20
PATIENCE = 300
COPIED = ["--snapshotter", "native"]  # This kernel has no modules, and so no overlay.


def ctr(*args: Word) -> Completed:
    return host.run(["ctr", *args], timeout=PATIENCE)


def check_metrics(name: str) -> None:
    metrics = json.loads(ctr("task", "metrics", "--format", "json", name).ok())
    unified = Path("/sys/fs/cgroup/cgroup.controllers").exists()
    used, limit = memory_in(metrics)
    time = metrics["cpu"]["usage_usec"] if unified else metrics["cpu"]["usage"]["total"]
    assert 0 < metrics["memory"]["anon" if unified else "rss"] < used, metrics
    assert 0 < used < limit == LIMIT and time > 0 and metrics["pids"]["current"] > 0, metrics


def check_task(events: Path) -> None:
    flags = ["--runtime", RUNTIME_TYPE, "--memory-limit", str(LIMIT), "--cgroup", "system.slice:shim:one"]
    ctr("run", "--detach", *COPIED, *flags, IMAGE, "one", "sleep", "3600").ok()
    check_contains(host.run(["systemctl", "is-active", "shim-one.scope"]).ok(), "active")
    check_metrics("one")
    hog = "dd if=/dev/zero of=/dev/null bs=200M count=1".split()
    check_equal(ctr("task", "exec", "--exec-id", "hog", "one", *hog).status, 137)
    wait_until(lambda: "/tasks/exit" in events.read_text(), "the exit is told", PATIENCE)
    check_contains(events.read_text().partition("/tasks/exit")[0], "/tasks/oom")
    ctr("task", "delete", "--force", "one")
    check_equal(ctr("task", "list", "--quiet").ok(), "")


def test_metrics_and_lack_of_memory() -> None:
    env = os.environ | {"PATH": f"{host.build_folder()}:/usr/sbin:/usr/bin"}
    with host.scratch() as folder, (folder / "log").open("w") as log, (folder / "events").open("w") as events:
        (folder / "config.toml").write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')
        (folder / "image.tar").write_bytes(make_image([IMAGE]))
        argv: list[Word] = ["containerd", "--config", folder / "config.toml", "--root", folder / "root"]
        started = [subprocess.Popen(argv, env=env, stdout=log, stderr=log)]
        try:
            wait_until(lambda: ctr("version").status == 0, "containerd answers", PATIENCE)
            started.append(subprocess.Popen(["ctr", "events"], stdout=events, stderr=log))
            ctr("image", "import", *COPIED, folder / "image.tar").ok()
            check_task(folder / "events")
        finally:
            for process in started:
                process.kill()
                process.wait()
