"""A restored guest is held to the restorer's policy, whatever it had when it was saved."""

import hashlib
import os
import subprocess
from pathlib import Path

from e2e.named import detached
from harness import host, oci
from harness.audit import read_log
from harness.checks import check_contains, check_equal, wait_until
from harness.oci import Runtime
from harness.policy import write_policy
from harness.snapshot import interpreter, interpreter_config, saved

LIBC = (
    "import ctypes, os, subprocess",
    "libc = ctypes.CDLL(None)",
    "libc.mmap.restype = ctypes.c_void_p",
)
# How a file is opened and mapped, and the lists that then refuse it.
MAPPINGS = (("O_RDWR", 3, 1, ("deny", "deny_write")), ("O_RDONLY", 5, 2, ("deny", "exec")))
PROBE = """for name; do cat $name >/dev/null 2>&1 && printf y || printf n; done
    chroot / true || printf " held"
"""
SCRIPT = "#!/bin/sh\necho saved\n"


def under(redoubt: Runtime, folder: Path, **sections: object) -> Runtime:
    return redoubt.with_flags("--policy", str(write_policy(folder / "p.json", **sections)))


def test_calls_are_denied_and_programs_are_logged(redoubt: Runtime) -> None:
    lines = (
        *LIBC,
        "[libc.getpid() for _ in range(500)]",
        f"open('/tmp/s', 'w').write({SCRIPT!r})",
        "os.chmod('/tmp/s', 0o755)",
    )
    with host.scratch() as folder, saved(redoubt, *lines) as image:
        audit = {"file": str(folder / "log"), "capture_code": True}
        strict = under(redoubt, folder, syscalls={"deny": ["getpid", "mkdir"]}, audit=audit)
        with interpreter(strict, image=image) as copy:
            check_equal(copy("{libc.getpid() for _ in range(500)}"), "{-1}")
            check_contains(copy("os.mkdir('/tmp/d')"), "Operation not permitted")
            check_equal(copy("subprocess.check_output('/tmp/s')"), repr(b"saved\n"))
        check_equal({line["name"] for line in read_log(folder / "log", "syscall")}, {"getpid", "mkdir"})
        script = read_log(folder / "log", "exec")[0]
        digest = hashlib.sha256(SCRIPT.encode()).hexdigest()
        check_equal((script["path"], script["sha256"]), ("/tmp/s", digest))
        check_equal((folder / "log.code" / script["captured"]).read_text(), SCRIPT)
        (typed,) = read_log(folder / "log", "input")
        check_contains((folder / "log.code" / typed["captured"]).read_text(), "os.mkdir('/tmp/d')")


def test_a_saved_mapping_gives_no_more_than_the_rules(redoubt: Runtime) -> None:
    with host.scratch() as folder, host.scratch() as data:
        config = interpreter_config([oci.bind(data, "/opt/data", "rw")])
        for path in ("/tmp/f", "/opt/data/f"):
            for opened, prot, kind, refusing in MAPPINGS:
                lines = (
                    f"open('{path}', 'w').write('text')",
                    f"fd = os.open('{path}', os.{opened})",
                    f"at = libc.mmap(None, 4096, {prot}, {kind}, fd, 0)",
                    "os.close(fd)",
                )
                with saved(redoubt, *LIBC, *lines, config=config) as image:
                    for key in refusing:
                        strict = under(redoubt, folder, files={key: ["/usr" if key == "exec" else path]})
                        with strict.bundle(config) as made:
                            done = strict("restore", "--image-path", image, "-b", made.bundle, made.id)
                        check_contains(f"{path} {key}: {done.stderr}", "permission denied")


def test_a_saved_mapping_cannot_become_code(redoubt: Runtime) -> None:
    lines = (
        "open('/tmp/f', 'w').write('text')",
        "at = libc.mmap(None, 4096, 1, 2, os.open('/tmp/f', 0), 0)",
    )
    with host.scratch() as folder, saved(redoubt, *LIBC, *lines) as image:
        strict = under(redoubt, folder, files={"exec": ["/usr"]})
        for runtime, result in ((redoubt, "0"), (strict, "-1")):
            with interpreter(runtime, image=image) as copy:
                check_equal(copy("libc.mprotect(ctypes.c_void_p(at), 4096, 5)"), result)


def test_time_limits_hold(redoubt: Runtime) -> None:
    with host.scratch() as folder, saved(redoubt) as image:
        with interpreter(under(redoubt, folder, limits={"exec_timeout": "100ms"}), image=image) as copy:
            check_equal(redoubt("exec", copy.container.id, "sleep", "600").status, 124)
        brief = under(redoubt, folder, limits={"ttl": "100ms"}, audit={"file": str(folder / "log")})
        with brief.bundle(interpreter_config()) as made:
            argv = [*brief.argv, "restore", f"--image-path={image}", "-b", str(made.bundle), made.id]
            with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as restored:
                assert restored.wait(host.TIME_LIMIT) != 0
        check_equal([line["detail"] for line in read_log(folder / "log", "timeout")], ["ttl"])


def test_do_from_is_held_to_its_own_policy(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        with detached(redoubt, "sh", "-c", "echo key >/tmp/key; read go; cat /tmp/key") as runtime:
            wait_until(lambda: not runtime("exec", "box", "test", "-s", "/tmp/key").status, "it waits")
            runtime("checkpoint", "--image-path", folder / "image", "box").ok()
        check_contains(redoubt("do", "--from", folder / "image", stdin="go\n").ok(), "key\n")
        policy = write_policy(folder / "p.json", files={"deny": ["/tmp/key"]})
        flags = ("--from", folder / "image", "--policy", policy, "--audit", folder / "log")
        check_contains(redoubt("do", *flags, stdin="go\n").stderr, "denied read of /tmp/key")
        check_equal([line["path"] for line in read_log(folder / "log", "file")], ["/tmp/key"])


def test_a_clone_is_denied_every_name_that_its_original_is(redoubt: Runtime) -> None:
    denied = ["/p/key", "/p/keys/key", "/all/p/key", "/p/link", "/q/link", "/q/inner", "/all/loose"]
    with host.scratch() as folder, host.scratch() as own:
        for name in ("p/key", "p/keys/key", "p/plain", "q/plain"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch()
        for link in ("p/link", "q/link", "loose"):
            os.link(folder / "p/key", folder / link)
        os.link(folder / "p/keys/key", folder / "q/inner")
        rules = {"files": {"deny": ["/p/key", "/p/keys"]}, "syscalls": {"deny": ["chroot"]}}
        policy = write_policy(own / "p.json", **rules, audit={"file": f"{own}/{{id}}"})
        shown = (f"--rw={folder}/p:/p", f"--rw={folder}/q:/q", f"--ro={folder}:/all")
        with detached(redoubt, "--policy", policy, *shown, "sleep", "600") as runtime:
            runtime("clone", "box", "second").ok()
            runtime("clone", "second", "third").ok()
            for box in ("box", "second", "third"):
                got = runtime("exec", box, "sh", "-c", PROBE, "sh", *denied, "/p/plain").ok()
                check_equal((box, got), (box, "nnnnnnny held"))
                check_equal([line["path"] for line in read_log(own / box, "file")], denied)
