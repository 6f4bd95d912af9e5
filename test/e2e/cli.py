"""The runtime's commands, as engines and people use them."""

import json
import os
import signal
import subprocess
from glob import glob
from pathlib import Path

from harness import host
from harness.checks import check_contains, check_equal, wait_until
from harness.oci import Config, Container, Runtime, bind, make_config, mount, shell

IDLE = shell("trap 'exit 42' USR1; while :; do sleep 100 & wait; done")


def wait_for_status(redoubt: Runtime, container: Container, status: str) -> None:
    wait_until(lambda: redoubt.state(container)["status"] == status, f"it is {status}")


def wait_for_traps(redoubt: Runtime, container: Container) -> None:
    probe = ("exec", container.id, "sh", "-c", "grep -qx sleep /proc/[0-9]*/comm")
    wait_until(lambda: redoubt(*probe).status == 0, "the shell has set its traps")


def failure(result: host.Completed) -> str:
    assert result.status > 0, f"status {result.status}"
    return result.stderr


def cgroup_file(container: Container, controller: str, v1: str, v2: str) -> str:
    unified = Path("/sys/fs/cgroup", container.id, v2)
    path = unified if unified.exists() else Path("/sys/fs/cgroup", controller, container.id, v1)
    return path.read_text().split()[0]


def test_version_and_help(redoubt: Runtime) -> None:
    check_contains(redoubt("--version").ok(), "redoubt version ")
    check_contains(redoubt("--help").ok(), "--log-format")
    check_contains(redoubt("do", "--help").ok(), "--rootfs DIR")
    check_contains(failure(redoubt("frobnicate")), 'unknown command "frobnicate"')
    check_contains(failure(redoubt("start", "--quickly", "x")), "not defined: --quickly")
    check_contains(failure(redoubt("start")), "usage: redoubt start ID")


def test_life_cycle(redoubt: Runtime) -> None:
    config = make_config(IDLE) | {"annotations": {"key": "value"}}
    with redoubt.bundle(config) as c:
        redoubt("create", f"--bundle={c.bundle}", "--pid-file", c.bundle / "pid", c.id).ok()
        state = redoubt.state(c)
        check_equal((state["id"], state["status"]), (c.id, "created"))
        check_equal((state["bundle"], state["annotations"]), (str(c.bundle), {"key": "value"}))
        check_equal((c.bundle / "pid").read_text(), str(state["pid"]))
        check_contains(failure(redoubt("create", "-b", c.bundle, c.id)), "with id exists")
        redoubt("start", c.id).ok()
        check_equal(redoubt.state(c)["status"], "running")
        check_contains(failure(redoubt("start", c.id)), "already running")
        check_contains(failure(redoubt("delete", c.id)), "not stopped: running")
        wait_for_traps(redoubt, c)
        redoubt("kill", c.id, "usr1").ok()
        wait_for_status(redoubt, c, "stopped")
        check_contains(failure(redoubt("kill", c.id, "9")), "container not running")
        check_contains(failure(redoubt("exec", c.id, "true")), "stopped container")
        redoubt("kill", "--all", c.id, "9").ok()
        redoubt("delete", c.id).ok()
        check_contains(failure(redoubt("kill", c.id)), "does not exist")
        redoubt("delete", "--force", c.id).ok()
        check_equal([*glob(f"/sys/fs/cgroup/{c.id}"), *glob(f"/sys/fs/cgroup/*/{c.id}")], [])


def test_init_ignores_what_it_does_not_handle(redoubt: Runtime) -> None:
    with redoubt.started(make_config(["sleep", "100"])) as c:
        redoubt("kill", c.id).ok()
        redoubt("exec", c.id, "true").ok()
        check_equal(redoubt.state(c)["status"], "running")
        redoubt("kill", c.id, "SIGKILL").ok()
        wait_for_status(redoubt, c, "stopped")


def test_a_signal_to_the_pid_reaches_init(redoubt: Runtime) -> None:
    with redoubt.started(make_config(IDLE)) as c:
        wait_for_traps(redoubt, c)
        os.kill(redoubt.state(c)["pid"], signal.SIGUSR1)
        wait_for_status(redoubt, c, "stopped")


def test_list_passes_over_other_runtimes(redoubt: Runtime) -> None:
    with host.scratch() as root:
        (root / "foreign").mkdir()
        (root / "foreign/state.json").write_text("{}")
        own = redoubt.with_flags("--root", str(root))
        with own.started(make_config(IDLE)) as c:
            check_equal(own("list", "-q").ok(), f"{c.id}\n")
            check_equal(json.loads(own("list", "--format", "json").ok()), [own.state(c)])
            check_equal(own("list").ok().split()[6:9:2], [c.id, "running"])
        own("delete", "--force", "foreign").ok()
        check_equal([path.name for path in root.rglob("*")], ["foreign", "state.json"])


def test_run_has_the_streams_and_the_status(redoubt: Runtime) -> None:
    result = redoubt.run(make_config(shell("tr a-z A-Z; echo oops >&2; exit 5")), stdin="hello")
    check_equal(result, host.Completed(5, "HELLO", "oops\n"))


def test_run_can_keep_the_container(redoubt: Runtime) -> None:
    with redoubt.bundle(make_config(["false"])) as c:
        check_equal(redoubt("run", "--keep", "-b", c.bundle, c.id).status, 1)
        check_equal(redoubt.state(c)["status"], "stopped")


def test_spec_is_runnable(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        redoubt("spec", "--bundle", folder).ok()
        check_contains(failure(redoubt("spec", "-b", folder)), "config.json exists")
        config = json.loads((folder / "config.json").read_text())
    config["root"]["path"] = str(host.debian_root())
    check_equal(redoubt.run(config, stdin="uname -n").ok(), "redoubt\n")


def test_the_process_is_as_configured(redoubt: Runtime) -> None:
    script = """id -u; id -G; umask; pwd; echo $HOME; ulimit -n
        grep -E 'CapBnd|NoNew' /proc/1/status"""
    config = make_config(shell(script))
    config["process"] |= {
        "user": {"uid": 8, "gid": 9, "additionalGids": [12], "umask": 0o27},
        "cwd": "/tmp/made/on/demand",
        "noNewPrivileges": True,
        "capabilities": {"bounding": ["CAP_KILL"]},
    }
    expected = """8 9 12 0027 /tmp/made/on/demand /var/mail 4096
        CapBnd: 0000000000000020 NoNewPrivs: 1"""
    check_equal(redoubt.run(config).ok().split(), expected.split())


def test_large_arguments(redoubt: Runtime) -> None:
    words = ["x" * 100_000] * 8
    config = make_config([*shell('echo $# ${#8} ${#BIG}'), "bash", *words], env=[f"BIG={words[0]}"])
    check_equal(redoubt.run(config).ok(), "8 100000 100000\n")


def test_exec(redoubt: Runtime) -> None:
    with redoubt.started(make_config(IDLE, env=["A=old", "B=kept"])) as c:
        flags = ("--env", "A=new", "--cwd", "/usr", "--user", "65534:65534")
        script = "cat; echo $A $B $PWD $(id -u); exit 7"
        result = redoubt("exec", *flags, c.id, "sh", "-c", script, stdin="in\n")
        check_equal(result, host.Completed(7, "in\nnew kept /usr 65534\n", ""))
        check_equal(redoubt("exec", c.id, "sh", "-c", "kill -9 $$").status, 137)
        missing = redoubt("exec", c.id, "nonesuch")
        check_equal(missing.status, 255)
        check_contains(missing.stderr, "executable file not found in $PATH")
        check_contains(failure(redoubt("exec", "-d", "--tty", c.id, "true")), "console socket")


def test_exec_adds_groups_privileges_and_descriptors(redoubt: Runtime) -> None:
    flags = "--additional-gids 7 --cap CAP_SYS_NICE --no-new-privs --preserve-fds 1".split()
    with redoubt.started(make_config(IDLE)) as c:
        argv = (*redoubt.argv, "exec", *flags, c.id, *shell("cat /proc/self/status - <&3"))
        *lines, passed = host.run(["bash", "-c", '"$@" 3<<<three', "-", *argv]).ok().splitlines()
        status = {name: values for name, *values in map(str.split, lines)}
        check_equal((status["Groups:"], status["NoNewPrivs:"], passed), (["7"], ["1"], "three"))
        cap_sys_nice = 23
        assert int(status["CapEff:"][0], 16) >> cap_sys_nice & 1


def test_a_detached_exec_has_a_jailed_stand_in(redoubt: Runtime) -> None:
    with redoubt.started(make_config(["sleep", "100"])) as c:
        process, pid_file = c.bundle / "process.json", c.bundle / "exec.pid"
        process.write_text(json.dumps({"args": ["/usr/bin/tail", "-f", "/dev/null"], "cwd": "/"}))
        for number in (signal.SIGTERM, signal.SIGKILL):
            redoubt("exec", "-p", process, "--detach", "--pid-file", pid_file, c.id).ok()
            proc = Path("/proc", pid_file.read_text())
            wait_until(lambda: "Seccomp:\t2" in (proc / "status").read_text(), "it is filtered")
            check_contains((proc / "status").read_text(), "CapEff:\t0000000000000000")
            check_equal(os.listdir(proc / "root"), [])
            probe = ("exec", c.id, "sh", "-c", "grep -qx tail /proc/[0-9]*/comm")
            redoubt(*probe).ok()
            os.kill(int(proc.name), number)
            wait_until(lambda: redoubt(*probe).status != 0, "the process has gone")


def test_only_the_descriptors_asked_for_are_passed(redoubt: Runtime) -> None:
    with redoubt.bundle(make_config(shell("cat <&3; ls /proc/1/fd; true"))) as c:
        run = (*redoubt.argv, "run", "--preserve-fds", "1", "-b", str(c.bundle), c.id)
        output = host.run(["bash", "-c", '"$@" 3<<<three 4</', "bash", *run]).ok()
        check_equal(output.split(), ["three", "0", "1", "2", "3"])


def test_hooks_run_in_order_with_the_state(redoubt: Runtime) -> None:
    names = "prestart createRuntime createContainer startContainer poststart poststop".split()
    with host.scratch() as folder:
        config = make_config(["true"], [bind(folder, "/opt/log", "rw")])

        def hook(name: str) -> list[Config]:
            log = "/opt/log" if name == "startContainer" else folder
            script = f'echo "$0 $WORD $(uname -r | grep -c redoubt) $(cat)" >>{log}/hooks'
            return [{"path": "/bin/sh", "args": [name, "-c", script], "env": ["WORD=set"]}]

        redoubt.run(config | {"hooks": {name: hook(name) for name in names}}).ok()
        lines = [line.split(maxsplit=3) for line in (folder / "hooks").read_text().splitlines()]
    check_equal([line[:2] for line in lines], [[name, "set"] for name in names])
    check_equal([line[2] for line in lines], list("000100"))
    statuses = [json.loads(line[3])["status"] for line in lines]
    check_equal(statuses, ["creating"] * 3 + ["created", "running", "stopped"])


def test_mounts(redoubt: Runtime) -> None:
    script = """cat /opt/a/file /opt/deep/file; echo new >/opt/a/made; cat /opt/a/secret
        for path in /opt/deep/file /opt/a/kept /opt/ro/x /x; do echo >$path || echo refused; done
        cp /bin/true /opt/small; /opt/small/true || echo noexec
        head -c 2M /dev/zero >/opt/small/big || echo full"""
    with host.scratch() as folder:
        for name in ("file", "secret", "kept"):
            (folder / name).write_text(f"{name}\n")
        mounts = [
            bind(folder, "/opt/a", "rw"),
            bind(folder / "file", "/opt/deep/file"),
            mount("/opt/ro", "tmpfs", "ro"),
            mount("/opt/small", "tmpfs", "size=1m,noexec"),
        ]
        config = make_config(shell(script), mounts)
        config["linux"] |= {"maskedPaths": ["/opt/a/secret"], "readonlyPaths": ["/opt/a/kept"]}
        expected = ["file"] * 2 + ["refused"] * 4 + ["noexec", "full"]
        check_equal(redoubt.run(config).ok().split(), expected)
        check_equal((folder / "made").read_text(), "new\n")


def test_a_link_in_the_image_cannot_lead_a_mount_out(redoubt: Runtime) -> None:
    with host.scratch() as root, host.scratch() as outside:
        for name in ("bin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        (root / "absolute").symlink_to(outside / "a")
        (root / "relative").symlink_to(f"../../../../..{outside}/b")
        mounts = [bind(host.debian_root() / "usr", "/usr")]
        mounts += [mount(f"/{name}/x", "tmpfs", "size=1m") for name in ("absolute", "relative")]
        config = make_config(shell(f"stat -fc %T {outside}/[ab]/x"), mounts, root=root)
        check_equal(redoubt.run(config).ok(), "tmpfs\ntmpfs\n")
        check_equal(os.listdir(outside), [])


def test_limits_reach_the_cgroup(redoubt: Runtime) -> None:
    config = make_config(IDLE)
    config["linux"]["resources"] = {
        "memory": {"limit": 64 << 20, "swap": 64 << 20},
        "cpu": {"quota": 50000, "period": 100000},
        "pids": {"limit": 20},
    }
    with redoubt.started(config) as c:
        check_equal(cgroup_file(c, "memory", "memory.limit_in_bytes", "memory.max"), str(64 << 20))
        check_equal(cgroup_file(c, "cpu", "cpu.cfs_quota_us", "cpu.max"), "50000")
        check_equal(cgroup_file(c, "pids", "pids.max", "pids.max"), "104")
        check_contains(Path(f"/proc/{redoubt.state(c)['pid']}/cgroup").read_text(), c.id)
        check_equal(redoubt("exec", c.id, "python3", "-c", "b'x' * (200 << 20)").status, 137)
        check_equal(redoubt("exec", c.id, "echo", "alive").ok(), "alive\n")


def test_namespaces_are_joined(redoubt: Runtime) -> None:
    with redoubt.started(make_config(IDLE) | {"hostname": "pod"}) as pause:
        links = Path(f"/proc/{redoubt.state(pause)['pid']}/ns")
        member = make_config(IDLE)
        del member["hostname"]
        member["linux"]["namespaces"] = [
            *({"type": kind} for kind in ("pid", "mount", "ipc")),
            {"type": "network", "path": str(links / "net")},
            {"type": "uts", "path": str(links / "uts")},
        ]
        with redoubt.started(member) as c:
            joined = os.readlink(f"/proc/{redoubt.state(c)['pid']}/ns/net")
            check_equal(joined, os.readlink(links / "net"))
            assert joined != os.readlink("/proc/self/ns/net")
            check_equal(redoubt("exec", c.id, "uname", "-n").ok(), "pod\n")


def test_the_seccomp_profile_holds_for_every_process(redoubt: Runtime) -> None:
    rule = {"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 18}
    config = make_config(shell("mkdir /tmp/x"))
    config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}
    check_contains(failure(redoubt.run(config)), "Invalid cross-device link")
    docker = json.loads((host.PROJECT / "test/configs/docker-default.json").read_text())
    config = make_config(IDLE)
    config["linux"]["seccomp"] = docker["linux"]["seccomp"]
    with redoubt.started(config) as c:
        check_contains(failure(redoubt("exec", c.id, "unshare", "-U", "true")), "not permitted")


def test_run_passes_signals_on(redoubt: Runtime) -> None:
    with redoubt.bundle(make_config(IDLE)) as c:
        with subprocess.Popen([*redoubt.argv, "run", "-b", c.bundle, c.id]) as run:
            wait_for_traps(redoubt, c)
            run.send_signal(signal.SIGUSR1)
        check_equal(run.returncode, 42)


def test_errors_reach_the_json_log(redoubt: Runtime) -> None:
    with redoubt.bundle(make_config(["/etc/passwd"])) as c:
        logging = redoubt.with_flags("--log", str(c.bundle / "log"), "--log-format=json")
        check_contains(failure(logging("create", "-b", c.bundle, c.id)), "permission denied")
        entry = json.loads((c.bundle / "log").read_text().splitlines()[-1])
        check_equal(entry["level"], "error")
        check_contains(entry["msg"], "permission denied")


def test_syscalls_lists_the_table(redoubt: Runtime) -> None:
    rows = json.loads(redoubt("syscalls", "--json").ok())
    check_equal((rows[0]["nr"], rows[0]["name"], rows[0]["support"]), (0, "read", "full"))
    check_equal({row["support"] for row in rows}, {"full", "partial", "none"})
    check_equal([row for row in rows if row["support"] == "partial" and not row["note"]], [])
    check_equal(len(redoubt("syscalls").ok().splitlines()), len(rows) + 1)
