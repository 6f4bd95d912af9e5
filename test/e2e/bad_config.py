"""A config.json that is malformed or hostile gets one line, and leaves nothing behind."""

import json
from glob import glob
from pathlib import Path

from harness import host
from harness.checks import check_contains, check_equal
from harness.oci import Config, Runtime, bind, make_config, mount


def processes_of(name: str) -> list[Path]:
    """Those that were forked with this name in their arguments, or are in a cgroup of that name."""
    found = []
    for proc in Path("/proc").glob("[0-9]*"):
        try:
            if any(name.encode() in (proc / file).read_bytes() for file in ("cmdline", "cgroup")):
                found.append(proc)
        except OSError:
            continue
    return found


def check_refused(redoubt: Runtime, config: Config | str, *parts: str) -> None:
    with host.scratch() as root, redoubt.bundle(config if isinstance(config, dict) else {}) as c:
        if isinstance(config, str):
            (c.bundle / "config.json").write_text(config)
        result = redoubt("--root", root, "create", "-b", c.bundle, "--pid-file", root / "pid", c.id)
        check_equal((result.status, result.stdout, result.stderr.count("\n")), (1, "", 1))
        for part in (f"{c.bundle}/config.json: ", *parts):
            check_contains(result.stderr, part)
        check_equal(list(root.iterdir()), [])
        check_equal([*glob(f"/sys/fs/cgroup/{c.id}"), *glob(f"/sys/fs/cgroup/*/{c.id}")], [])
        check_equal(processes_of(c.id), [])
        assert str(c.bundle) not in Path("/proc/self/mounts").read_text()


def changed(section: str, **members: object) -> Config:
    config = make_config(["true"])
    config[section] = config.get(section, {}) | members
    return config


def test_malformed(redoubt: Runtime) -> None:
    text = json.dumps(make_config(["true"]))
    check_refused(redoubt, "", "premature EOF")
    check_refused(redoubt, text[: text.index("CAP_KILL")], "process.capabilities.bounding[")
    check_refused(redoubt, changed("process", args="true"), "process.args: expected an array")
    check_refused(redoubt, changed("process", args=["a\0b"]), "process.args[0]: contains a NUL")
    check_refused(redoubt, changed("process", user={"uid": -1}), "process.user.uid")
    check_refused(redoubt, '{"vendor":' + "[" * 400_000, "vendor: nested")
    check_refused(redoubt, '{"linux":' + '{"a":' * 400_000, "linux.a: nested")


def test_missing_on_the_host(redoubt: Runtime) -> None:
    check_refused(redoubt, changed("root", path="/nonesuch"), "root.path", "no such file")
    check_refused(redoubt, changed("root", path="/etc/passwd"), "root.path", "not a directory")
    check_refused(redoubt, make_config(["true"], [bind(Path("/nonesuch"), "/opt/x")]), "mounts[9]")
    joined = [{"type": "uts"}, {"type": "pid"}, {"type": "ipc"}, {"type": "network", "path": "/no"}]
    check_refused(redoubt, changed("linux", namespaces=joined), "linux.namespaces[3].path")


def test_missing_in_the_guest(redoubt: Runtime) -> None:
    check_refused(redoubt, make_config(["nonesuch"]), "args[0]", "executable file not found")
    check_refused(redoubt, make_config(["/nonesuch"]), "args[0]", "no such file or directory")
    check_refused(redoubt, make_config(["/etc"]), "process.args[0]", "permission denied")
    check_refused(redoubt, changed("process", cwd="/etc/passwd"), "process.cwd", "not a directory")


def test_what_cannot_be_honoured(redoubt: Runtime) -> None:
    check_refused(redoubt, make_config(["true"], [mount("/opt/x", "nfs", "ro")]), "mounts[9].type")
    check_refused(redoubt, make_config(["true"], [mount("/opt/x", "tmpfs", "size=x")]), "mounts[9]")
    check_refused(redoubt, make_config(["true"], [mount("/opt/x", "tmpfs", "bogus")]), "bogus")
    check_refused(redoubt, changed("linux", resources={"cpu": {"quota": 1}}), "resources.cpu.quota")
    check_refused(redoubt, changed("linux", cgroupsPath="/.."), "linux.cgroupsPath")


def test_a_hook_that_fails_or_hangs(redoubt: Runtime) -> None:
    fails = {"path": "/bin/sh", "args": ["sh", "-c", "echo one; echo two; exit 3"]}
    hangs = {"path": "/bin/sleep", "args": ["sleep", "100"], "timeout": 1}
    check_refused(redoubt, changed("hooks", prestart=[fails]), "hooks.prestart", "exit status 3")
    check_refused(redoubt, changed("hooks", createRuntime=[hangs]), "createRuntime", "timeout")


def test_what_other_tools_write_is_read(redoubt: Runtime) -> None:
    config = make_config(["sh", "-c", "ulimit -Hf"])
    config |= {"hooks": {"prestart": None}, "new": [{}]}
    config["process"]["rlimits"] = [{"type": "RLIMIT_FSIZE", "soft": 2**64 - 1, "hard": 2**64 - 1}]
    config["linux"] |= {"maskedPaths": None, "seccomp": None}
    with redoubt.bundle(config) as c:
        text = json.dumps(json.loads((c.bundle / "config.json").read_text()), indent=2)
        (c.bundle / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
        check_equal(redoubt("run", "-b", c.bundle, c.id), host.Completed(0, "unlimited\n", ""))
