"""Looking into a running container and changing it: ps, pause, update, events and features."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from harness import cgroup, host, proc, sanitizers
from harness.checks import check_contains, check_equal, wait_until
from harness.oci import Container, Runtime, bind, make_config, mount, shell

IDLE = ["sleep", "600"]


def commands_of(redoubt: Runtime, container: Container) -> list[str]:
    """A stub outlasts its program by a moment, and may then be listed with no command."""
    pids = json.loads(redoubt("ps", "--format", "json", container.id).ok())
    return sorted(proc.read(pid, "cmdline").rstrip("\0") for pid in pids)


def cgroups_of(container: Container) -> list[Path]:
    top = Path("/sys/fs/cgroup")
    return [*top.glob(container.id), *top.glob(f"*/{container.id}")]


def statistics(redoubt: Runtime, container: Container) -> Any:
    event = json.loads(redoubt("events", "--stats", container.id).ok())
    check_equal((event["type"], event["id"]), ("stats", container.id))
    return event["data"]


def seen_limits(redoubt: Runtime, container: Container) -> list[str]:
    files = [f"/sys/fs/cgroup/{name}.max" for name in ("memory", "cpu", "pids")]
    return redoubt("exec", container.id, "cat", *files).ok().splitlines()


def test_ps_shows_the_guests_processes_only(redoubt: Runtime) -> None:
    script = "/bin/true; /bin/true; /bin/true; sleep 601 & touch ready; exec sleep 602"
    with redoubt.started(make_config(shell(script))) as container:
        expected = ["sleep 601", "sleep 602"]
        wait_until(lambda: redoubt("exec", container.id, "ls", "ready").status == 0, "it is ready")
        wait_until(lambda: commands_of(redoubt, container) == expected, "both are listed")
        table = redoubt("ps", container.id, "-eo", "pid,args").ok().splitlines()
        check_equal(sorted(row.split(None, 1)[1] for row in table), ["COMMAND", *expected])
        check_contains(redoubt("ps", container.id, "-eo", "args").stderr, "couldn't find PID")
        redoubt("kill", container.id, "KILL").ok()
        wait_until(lambda: redoubt.state(container)["status"] == "stopped", "it stops")
        check_equal(commands_of(redoubt, container), [])


def test_pause_stops_a_busy_guest_and_harms_nothing(redoubt: Runtime) -> None:
    script = "trap 'exit' TERM; while :; do /bin/echo | cat >>/opt/out/count; done"
    with host.scratch() as folder:
        count = folder / "count"
        count.touch()
        config = make_config(shell(script), [bind(folder, "/opt/out", "rw")])
        with redoubt.started(config) as container:
            for _ in range(10):
                size = count.stat().st_size
                wait_until(lambda: count.stat().st_size > size, "it goes on")
                redoubt("pause", container.id).ok()
                size = count.stat().st_size
                check_equal(redoubt.state(container)["status"], "paused")
                check_equal(count.stat().st_size, size)
                redoubt("resume", container.id).ok()
            check_equal(redoubt.state(container)["status"], "running")


def test_a_paused_container(redoubt: Runtime) -> None:
    config = make_config(shell("trap exit TERM; touch ready; sleep 600 & wait"))
    with redoubt.started(config) as container:
        wait_until(lambda: redoubt("exec", container.id, "ls", "ready").status == 0, "it is ready")
        check_contains(redoubt("resume", container.id).stderr, "container not paused")
        redoubt("pause", container.id).ok()
        check_contains(redoubt("pause", container.id).stderr, "container not running")
        check_contains(redoubt("exec", container.id, "true").stderr, "in a paused container")
        check_contains(redoubt("delete", container.id).stderr, "not stopped: paused")
        redoubt("update", "--pids-limit", "9", container.id).ok()
        argv = [*redoubt.argv, "exec", "--ignore-paused", container.id, "true"]
        with subprocess.Popen(argv) as waiting:
            redoubt("resume", container.id).ok()
            check_equal(waiting.wait(60), 0)
        check_equal(seen_limits(redoubt, container)[2], "9")
        redoubt("pause", container.id).ok()
        redoubt("kill", container.id, "TERM").ok()
        redoubt("resume", container.id).ok()
        wait_until(lambda: redoubt.state(container)["status"] == "stopped", "the signal arrives")


def test_killing_a_paused_container_ends_its_helpers(redoubt: Runtime) -> None:
    """A cgroup does not count as frozen while one of its processes is dying."""
    for _ in range(5):
        with redoubt.started(make_config(IDLE)) as container:
            redoubt("pause", container.id).ok()
            redoubt("kill", container.id, "KILL").ok()
            wait_until(lambda: not cgroup.processes("pids", container.id), "no process is left")


def test_a_paused_container_with_no_cgroup_path_can_be_deleted(redoubt: Runtime) -> None:
    config = make_config(IDLE)
    config["linux"] |= {"cgroupsPath": "", "resources": {}}
    with redoubt.started(config) as container:
        redoubt("pause", container.id).ok()
        redoubt("delete", "--force", container.id).ok()
        check_equal(cgroups_of(container), [])


def test_update(redoubt: Runtime) -> None:
    with redoubt.started(make_config(IDLE)) as container:
        flags = "--memory 64m --memory-swap 64m --cpu-quota 50000 --pids-limit 1".split()
        redoubt("update", *flags, container.id).ok()
        check_contains(redoubt("exec", container.id, "true").stderr, "temporarily unavailable")
        change = {"memory": {"limit": 128 << 20, "swap": 128 << 20}, "pids": {"limit": 5}}
        redoubt("update", "-r", "-", container.id, stdin=json.dumps(change)).ok()
        redoubt("update", "--memory", "0", "--pids-limit", "0", container.id).ok()
        check_equal(seen_limits(redoubt, container), [str(128 << 20), "50000 100000", "5"])
        check_equal(statistics(redoubt, container)["memory"]["usage"]["limit"], 128 << 20)
        flags = "--memory -1 --cpu-quota -1 --pids-limit -1".split()
        redoubt("update", *flags, container.id).ok()
        check_equal(seen_limits(redoubt, container), ["max", "max 100000", "max"])
        check_equal(statistics(redoubt, container)["pids"]["limit"], 0)


def test_update_to_one_processor(redoubt: Runtime) -> None:
    with redoubt.started(make_config(IDLE)) as container:
        cpu = min(os.sched_getaffinity(0))
        redoubt("update", "--cpuset-cpus", str(cpu), container.id).ok()
        redoubt("exec", container.id, *shell("seq 100 | xargs -n 1 -P 4 /bin/true")).ok()
        wait_until(lambda: commands_of(redoubt, container) == [" ".join(IDLE)], "their stubs have gone")
        for pid in json.loads(redoubt("ps", "-f", "json", container.id).ok()):
            check_equal(os.sched_getaffinity(pid), {cpu})
    check_equal(cgroups_of(container), [])


def test_a_create_that_was_killed_before_its_record_leaves_no_cgroup(redoubt: Runtime) -> None:
    with host.scratch() as root:
        redoubt = redoubt.with_flags("--root", str(root))
        script = f"rm {root}/*/redoubt.json; kill -KILL $PPID"
        hooks = {"prestart": [{"path": "/bin/sh", "args": ["sh", "-c", script]}]}
        with redoubt.bundle(make_config(IDLE) | {"hooks": hooks}) as container:
            check_equal(redoubt("create", "-b", container.bundle, container.id).status, -9)
            assert cgroups_of(container)
            redoubt("delete", "--force", container.id).ok()
            check_equal((cgroups_of(container), list(root.iterdir())), ([], []))


def test_a_failed_update_changes_nothing(redoubt: Runtime) -> None:
    with redoubt.started(make_config(IDLE)) as container:
        check_contains(redoubt("update", "--memory", "lots", container.id).stderr, "--memory")
        wrapping = redoubt("update", "--blkio-weight", str(2**32), container.id)
        check_contains(wrapping.stderr, "--blkio-weight")
        refused = redoubt("update", "--memory", "64m", "--cpu-quota", "1", container.id)
        check_contains(refused.stderr, "cpu.quota")
        check_equal(statistics(redoubt, container)["memory"]["usage"]["limit"], 2 << 30)
        check_equal(seen_limits(redoubt, container)[0], str(2 << 30))


def test_events(redoubt: Runtime) -> None:
    config = make_config(IDLE)
    config["linux"]["resources"]["memory"] = dict.fromkeys(("limit", "swap"), sanitizers.with_room(32 << 20))
    with redoubt.started(config) as container:
        data = statistics(redoubt, container)
        assert data["cpu"]["usage"]["total"] and data["memory"]["usage"]["usage"], data
        argv = [*redoubt.argv, "events", "--interval", "100ms", container.id]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as events:
            assert events.stdout
            check_equal(json.loads(events.stdout.readline())["type"], "stats")
            hog = redoubt("exec", container.id, "python3", "-c", "b'x' * (200 << 20)")
            redoubt("kill", container.id, "KILL").ok()
            check_equal(hog.status, 137)
            assert {"type": "oom", "id": container.id} in map(json.loads, events.stdout)
            check_equal(events.wait(60), 0)


def test_every_mount_option_in_features_is_accepted(redoubt: Runtime) -> None:
    features = json.loads(redoubt("features").ok())
    check_contains(features["linux"]["capabilities"], "CAP_CHOWN")
    options = [name for name in features["mountOptions"] if name not in ("bind", "rbind")]
    mounts = [mount(f"/opt/{name}", "tmpfs", name) for name in options]
    redoubt.run(make_config(["true"], mounts)).ok()


def test_tmpcopyup(redoubt: Runtime) -> None:
    listing = "find /opt/dir -mindepth 1 -printf '%p %y %m %U:%G %l\\n' | sort; cat /opt/dir/a/b/big"
    with host.scratch() as folder:
        script = """cd "$0"; mkdir -p a/b; seq 50000 >a/b/big; ln -s /nowhere link; mkfifo fifo
            chown 5:6 a/b/big; chmod 4751 a/b/big; chmod 500 a; cd a; seq 300 | xargs touch"""
        host.run(["sh", "-ec", script, folder]).ok()
        shown = bind(folder, "/opt/dir")
        expected = redoubt.run(make_config(shell(listing), [shown])).ok()
        with host.scratch() as parent:
            host.run(["cp", "-a", folder, parent / "dir"]).ok()
            mounts = [bind(parent, "/opt", "rw"), mount("/opt/dir", "tmpfs", "tmpcopyup")]
            config = make_config(shell(f"{listing}; rm -r /opt/dir/a"), mounts)
            check_equal(redoubt.run(config).ok(), expected)
            assert (parent / "dir/a").exists(), "the covered files have changed"


def test_what_cannot_be_honoured_is_named(redoubt: Runtime) -> None:
    config = make_config(["true"])
    config["process"]["scheduler"] = {"policy": "SCHED_BATCH"}
    config["linux"]["devices"] = [{"path": "/dev/fuse", "type": "c", "major": 10, "minor": 229}]
    config["linux"]["resources"]["devices"] = [{"allow": True, "access": "rwm"}]
    ended = redoubt.run(config)
    ended.ok()
    for name in ("process.scheduler", "/dev/fuse", "--privileged"):
        check_contains(ended.stderr, name)
