"""Reading policies, `redoubt policy`, and who chooses a container's."""

import json
from pathlib import Path

from harness import host, oci
from harness.checks import check_contains, check_equal
from harness.oci import Config, Runtime
from harness.policy import EXAMPLES, write_policy

NAMESPACE, NAMED = "io.kubernetes.cri.sandbox-namespace", "dev.redoubt.policy"
WHOLE = """{
  "version": 1,
  "files": {"read": ["/"], "write": ["/project/", "/tmp"], "exec": ["/usr", "/project"],
            "deny": ["/project//.env"], "deny_write": ["/project/Makefile"]},
  "syscalls": {"deny": ["ptrace", "mount"]},
  "egress": {"allow": ["API.Example.com.:443", "*.example.org", "192.0.2.0/24:5432"],
             "deny": ["admin.example.org"], "inspect": ["*.example.org"],
             "connections_per_minute": 600, "bytes_per_second": "10m"},
  "secrets": [{"env": "API_KEY", "file": "/nonesuch/api", "hosts": ["api.example.com"]}],
  "limits": {"exec_timeout": "30s", "ttl": "20m"},
  "audit": {"file": "/nonesuch/{id}.jsonl", "capture_code": true}
}
"""
# What is replaced in WHOLE and by what; and the line, the key and the advice that follow.
MISTAKES = [
    ('"egress"', '"egres"', 6, "egres", 'did you mean "egress"?'),
    ('"deny_write"', '"denyWrite"', 4, "files.denyWrite", 'did you mean "deny_write"?'),
    ('"hosts"', '"host"', 9, "secrets[0].host", 'did you mean "hosts"?'),
    ('"exec_timeout"', '"timeout"', 10, "limits.timeout", 'did you mean "exec_timeout"?'),
    ('"limits"', '"ttl": 1, "limits"', 10, "ttl", 'it belongs in "limits"'),
    ('"limits"', '"colour"', 10, "colour", "the keys here are version, files"),
    ('"deny_write"', '"deny"', 4, "files.deny", "given twice; merge it with that on line 4"),
    ('["/"]', '"/"', 3, "files.read", 'did you mean ["/"]?'),
    ('["/"]', "null", 3, "files.read", "expected a list, found null"),
    ('"/tmp"', "7", 3, "files.write[1]", "expected a string, found a number"),
    ('"/tmp"', '"~/tmp"', 3, "files.write[1]", "not an absolute path"),
    ('"/tmp"', '"/tmp/*.txt"', 3, "files.write[1]", 'or the folder "/tmp"'),
    ('"/tmp"', '"/tmp "', 3, "files.write[1]", "ends with a space"),
    ('"/tmp"', '"/proc/self/mem"', 3, "files.write[1]", 'name "/proc"'),
    ('"ptrace"', '"ptarce"', 5, "syscalls.deny[0]", 'did you mean "ptrace"?'),
    (":5432", ":99999", 6, "egress.allow[2]", "99999"),
    ("600", '"many"', 8, "egress.connections_per_minute", "write it as in 600"),
    ("600", "-1", 8, "egress.connections_per_minute", "such as 600"),
    ('"10m"', '"10 parsecs"', 8, "egress.bytes_per_second", "such as 256m"),
    ('"20m"', "0", 10, "limits.ttl", "leave the key out"),
    ("true", '"yes"', 11, "audit.capture_code", "expected true or false"),
    ("{id}", "{name}", 11, "audit.file", "only {id}"),
    ('"file": "/nonesuch/api", ', "", 9, "secrets[0]", "file is missing"),
    ('"version": 1', '"new": 1, "version": 2', 2, "version", "reads version 1"),
    ('"version": 1,', "", 1, "version is missing", '"version": 1'),
    ('"mount"]', '"mount",]', 5, "parse error", "remove the comma"),
    ('"mount"]},', '"mount"]}', 6, "parse error", "a comma may be missing"),
    ('"limits"', '// note\n"limits"', 10, "lexical error", "JSON has no comments"),
    ('"/tmp"', '"/tmp\\u0000"', 3, "a string", "control character"),
]


def test_a_mistake_is_named_with_its_line_its_key_and_advice(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        path = folder / "policy.json"
        for old, new, line, key, advice in MISTAKES:
            path.write_text(WHOLE.replace(old, new, 1))
            result = redoubt("policy", "check", path)
            check_equal((result.status, result.stdout), (2, ""))
            check_contains(result.stderr, f"{path}: line {line}: {key}")
            check_contains(result.stderr, advice)


def test_nothing_starts_without_its_policy(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        (folder / "empty").touch()
        (folder / "utf16").write_bytes(WHOLE.encode("utf-16"))
        (folder / "deep").write_text("[" * 100000)
        for path in map(str, (*folder.iterdir(), folder, folder / "missing", "")):
            for flags in (("do", "--policy", path), ("--policy", path, "do")):
                result = redoubt(*flags, "echo", "ran")
                check_equal((result.status, result.stdout), (125, ""))
                check_contains(result.stderr, str(path))
            result = redoubt.with_flags("--policy", str(path)).run(oci.make_config(["echo", "ran"]))
            check_equal((result.status, result.stdout), (1, ""))


def test_explain_names_the_rule_however_the_file_was_saved(redoubt: Runtime) -> None:
    questions = [
        ("/project/.env", 1, 'read /project/.env: denied by files.deny "/project/.env" ({}:4)'),
        ("/project/.env2", 0, 'write /project/.env2: allowed by files.write "/project" ({}:3)'),
        ("/project/Makefile", 0, 'denied by files.deny_write "/project/Makefile" ({}:4)'),
        ("--access=exec /tmp/x", 1, "exec /tmp/x: denied, since it is not in files.exec ({}:3)"),
        ("--access=write /dev/null", 0, "write /dev/null: allowed"),
        ("api.example.com:443", 0, 'allowed by egress.allow "API.Example.com.:443" ({}:6)'),
        ("api.example.com:80", 1, "denied, since it is not in egress.allow ({}:6)"),
        ("ADMIN.example.org.:443", 1, 'denied by egress.deny "admin.example.org" ({}:7)'),
        ("192.0.2.7:5432", 0, "192.0.2.0/24:5432"),
        ("ptrace", 1, 'call ptrace: denied by syscalls.deny "ptrace" ({}:5)'),
    ]
    with host.scratch() as folder:
        path = folder / "policy.json"
        for text in (WHOLE, "\ufeff" + WHOLE.replace("\n", "\r\n")):
            path.write_bytes(text.encode())
            for what, status, answer in questions:
                result = redoubt("policy", "explain", path, *what.split())
                check_equal(result.status, status)
                check_contains(result.stdout, answer.format(path))
        check_equal(redoubt("policy", "explain", path, "project/.env").status, 2)


def test_check_notes_what_leaves_a_gap(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        (folder / "p.json").write_text(WHOLE.replace('["api.example.com"]', '["example.net"]'))
        notes = redoubt("policy", "check", folder / "p.json").ok()
        for note in ('"/project" (', "the same job: move_mount", "cannot be reached"):
            check_contains(notes, note)
        idle = write_policy(folder / "p.json", audit={"capture_code": True})
        check_contains(redoubt("policy", "check", idle).ok(), "keeps nothing without audit.file")
    assert "note" not in redoubt("policy", "check", EXAMPLES / "data-task.json").ok()


def annotated(annotations: dict[str, str]) -> Config:
    script = "for name in a b c; do true 2>/dev/null >/tmp/$name && printf $name; done; true"
    return oci.make_config(["sh", "-c", script]) | {"annotations": annotations}


def operator(redoubt: Runtime, folder: Path) -> Runtime:
    """Its policy allows /tmp/a and /tmp/b, and that named `strict` in `red` /tmp/b and /tmp/c."""
    write_policy(folder / "first.json", files={"write": ["/tmp/a", "/tmp/b"]})
    write_policy(folder / "red/strict.json", files={"write": ["/tmp/b", "/tmp/c"]})
    write_policy(folder / "blue/loose.json")
    return redoubt.with_flags(f"--policy={folder}/first.json", f"--policy-dir={folder}")


def test_an_action_must_pass_both_policies(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        runtime = operator(redoubt, folder)
        check_equal(runtime.run(annotated({NAMESPACE: "red"})).ok(), "ab")
        check_equal(runtime.run(annotated({NAMESPACE: "red", NAMED: "strict"})).ok(), "b")
        check_equal(runtime.run(annotated({NAMESPACE: "blue", NAMED: "loose"})).ok(), "ab")
        own = ("do", "--policy", folder / "red/strict.json", *annotated({})["process"]["args"])
        check_equal(runtime(*own).ok(), "b")


def check_refused(result: host.Completed, reason: str) -> None:
    check_equal((result.status, result.stdout), (1, ""))
    check_contains(result.stderr, reason)


def test_a_name_reaches_only_its_own_namespaces_folder(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        runtime = operator(redoubt, folder)
        (folder / "red/out.json").symlink_to("../blue/loose.json")
        (folder / "red/within.json").symlink_to("strict.json")
        (folder / "green").symlink_to("blue")
        write_policy(folder / "red/trusting.json", egress={"extra_ca": "/nonesuch.pem"})
        for namespace, name, reason in (
            ("red", "loose", "the namespace red has no"),
            ("red", "../blue/loose", "expected a name"),
            ("red", f"{folder}/blue/loose", "expected a name"),
            ("red", "", "expected a name"),
            ("red", "out", "leads out of"),
            ("green", "loose", "leads out of"),
            ("red/../blue", "loose", "malformed"),
            (".", "first", "malformed"),
            ("", "first", "malformed"),
            ("red", "trusting", "for the operator's --policy alone"),
        ):
            check_refused(runtime.run(annotated({NAMESPACE: namespace, NAMED: name})), reason)
        check_equal(runtime.run(annotated({NAMESPACE: "red", NAMED: "within"})).ok(), "b")


def test_a_namespace_that_an_image_could_have_set_is_not_believed(redoubt: Runtime) -> None:
    claim = {NAMESPACE: "blue", NAMED: "loose"}
    with host.scratch() as folder:
        runtime = operator(redoubt, folder)
        check_refused(runtime.run(annotated({NAMED: "loose"})), "in no Kubernetes namespace")
        check_refused(redoubt.run(annotated(claim)), "believed only with --policy-dir")
        for mark in ({"io.container.manager": "libpod"}, {"nerdctl/name": "x"}):
            check_refused(runtime.run(annotated(claim | mark)), "could forge")
        with runtime.bundle(annotated(claim | {"again": "red"})) as made:
            path = made.bundle / "config.json"
            path.write_text(path.read_text().replace('"again"', json.dumps(NAMESPACE)))
            check_refused(runtime("run", "--bundle", made.bundle, made.id), "given twice")


def test_the_operator_can_require_a_named_policy(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        runtime = operator(redoubt, folder).with_flags("--require-named-policy")
        check_refused(runtime.run(annotated({NAMESPACE: "red"})), f"set the annotation {NAMED}")
        check_equal(runtime.run(annotated({NAMESPACE: "red", NAMED: "strict"})).ok(), "b")
        check_equal(runtime("do", "true").status, 125)
