"""`redoubt install containerd`. Python's TOML parser and containerd's own judge the result."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from e2e.install import program, redoubt
from harness import host
from harness.checks import check_contains, check_equal

V2, V3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
OURS = {
    "runtime_type": "io.containerd.redoubt.v1",
    "pod_annotations": ["dev.redoubt.*"],
    "runtime_path": str(program().with_name("containerd-shim-redoubt-v1")),
}
RUNC = {"runtime_type": "io.containerd.runc.v2"}
HANDLERS = f'plugins."{V2}".containerd.runtimes'
DECOYS = f'''# [{HANDLERS}.redoubt]
version = 2
note = """
[{HANDLERS}.redoubt]\\
  "\\u00e9""""
when = 1979-05-27 07:32:00Z
list = [ # ]
  [1, 2], {{a = 'b\\'}}, {{a = "}}"}},
]
[[many]]
a = 1
[[many]]
a = 2'''


def handlers(config: dict[str, Any], plugin: str) -> dict[str, Any]:
    for key in "plugins", plugin, "containerd", "runtimes":
        config = config.setdefault(key, {})
    return config


def install(file: Path, *flags: str | Path) -> str:
    return redoubt("install", "containerd", "--config", file, *flags).ok()


def test_keeps_the_rest() -> None:
    ours: dict[str, object] = {"redoubt": OURS}
    both = ours | {"runc": RUNC}
    for before, plugin, added in (
        (host.run(["containerd", "config", "default"]).ok(), V2, ours),
        (DECOYS, V2, both),
        ("\ufeffversion = 2\r\n# Mine.\r\n", V2, both),
        ("oom_score = 1\n", "cri", both),
        (f"version = 3\n[plugins.'{V3}'.containerd]\n\tsnapshotter = 'x'", V3, ours),
        (f"version = 2\n[ {HANDLERS} . redoubt ] # Old.\nruntime_type = 'old'\n", V2, ours),
        (f"version = 2\n[{HANDLERS}]\nredoubt.runtime_type = 'old'\n", V2, ours),
        (f"version = 2\n{HANDLERS} = {{ a = {{ b = 1 }} }}\n", V2, ours),
    ):
        with host.scratch() as folder:
            file = folder / "config.toml"
            file.write_bytes(before.encode())
            install(file)
            after, expected = file.read_bytes().decode(), tomllib.loads(before.lstrip("\ufeff"))
            handlers(expected, plugin).update(added)
            check_equal(tomllib.loads(after.lstrip("\ufeff")), expected)
            changes = difflib.ndiff(before.splitlines(), after.splitlines())
            lost = [line for line in changes if line.startswith("- ")]
            assert all("'old'" in line or "b = 1" in line for line in lost), lost
            assert "\r" not in before or after.count("\r\n") == after.count("\n"), after
            check_contains(install(file), "already")


def test_containerd_reads_a_new_file() -> None:
    with host.scratch() as folder:
        file, policy = folder / "containerd/config.toml", folder / 'a "policy".json'
        policy.write_text('{"version": 1}')
        install(file, "--policy", policy)
        dump = tomllib.loads(host.run(["containerd", "--config", file, "config", "dump"]).ok())
        found = handlers(dump, V2)
        check_equal([found[name]["runtime_type"] for name in ("runc", "redoubt")], [RUNC["runtime_type"], OURS["runtime_type"]])
        options = Path(found["redoubt"]["options"]["ConfigPath"])
        check_equal(tomllib.loads(options.read_text()), {"policy": str(policy)})
        options.write_text("debug = true\npolicy = 'old' # Mine.\n")
        check_contains(install(file, "--policy", policy), "now has")
        check_equal(tomllib.loads(options.read_text()), {"debug": True, "policy": str(policy)})


def test_a_bad_file_is_left_alone() -> None:
    for text, cause in (
        (b"version = 2\n[plugins\n", "line 2: a table's header is not closed"),
        (b'version = 2\na = "b\n', "line 2: a string is not closed"),
        (b"version = 2\nversion = 3\n", "given in line 1 already"),
        (b"# Mine.\rversion = 2\r", "carriage return"),
        ("version =\u00a02\n".encode(), "not ASCII"),
        (b"version = 9\n", "version 9 is unknown"),
        (b"version = 2\nplugins = 1\n", "line 2: plugins should be a table"),
        (b"a = " + b"[" * 100000, "nested too deeply"),
        ("version = 2".encode("utf-16"), "UTF-8"),
        (f"version = 2\n[{HANDLERS}.redoubt.options]\ndebug = true\n".encode(), "ConfigPath"),
        (f"version = 2\n[{HANDLERS}.redoubt]\noptions = {{ ConfigPath = '/a', policy = '/b' }}".encode(), "drops"),
    ):
        with host.scratch() as folder:
            file, policy = folder / "config.toml", folder / "policy.json"
            file.write_bytes(text)
            policy.write_text('{"version": 1}')
            result = redoubt("install", "containerd", "--config", file, "--policy", policy)
            check_equal((result.status, file.read_bytes(), len([*folder.iterdir()])), (1, text, 2))
            check_contains(result.stderr, cause)


def test_a_bad_policy_is_not_installed() -> None:
    with host.scratch() as folder:
        policy = folder / "policy.json"
        policy.write_text('{"version": 1, "file": {}}')
        for given, cause in (policy, "file"), (folder / "absent", "no such file"):
            result = redoubt("install", "containerd", "--config", folder / "config.toml", "--policy", given)
            check_equal((result.status, [*folder.iterdir()]), (1, [policy]))
            check_contains(result.stderr, cause)
