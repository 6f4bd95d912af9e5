"""`do --from` and `clone`."""

import json
import os
from pathlib import Path

from e2e.named import detached, own_root
from harness import host, oci
from harness.checks import check_contains, check_equal
from harness.host import Completed
from harness.oci import Runtime
from harness.policy import write_policy
from harness.snapshot import interpreter, interpreter_config, saved
from harness.terminal import on_terminal
from harness.user import ordinary_user

# Only its memory has the word that it was told last, which it tells whoever asks next.
PARROT = """mkfifo /tmp/in /tmp/out; word=none
    while :; do read -r next </tmp/in; echo "$word" >/tmp/out; word=$next; done"""
TELL = 'until [ -p /tmp/out ]; do sleep .02; done; echo "$0" >/tmp/in; cat /tmp/out'
STORE = Path(f"/var/tmp/redoubt-clones-{os.getuid()}")


def tell(runtime: Runtime, name: str, word: str) -> str:
    return runtime("exec", name, "sh", "-c", TELL, word).ok().strip()


def shell(runtime: Runtime, name: str, script: str) -> str:
    return runtime("exec", name, "sh", "-ec", script).ok()


def frozen_with(name: str) -> list[Path]:
    return [Path(folder) for folder, _, files in os.walk(STORE) if name in files]


def test_do_goes_on_from_a_snapshot(redoubt: Runtime) -> None:
    script = 'echo kept >/note; read -r line; echo "$line $(cat /note) $A"; exit 7'
    with host.scratch() as image:
        with detached(redoubt, "--env", "A=b", "--cwd", "/var", "sh", "-c", script) as runtime:
            shell(runtime, "box", "until [ -s /note ]; do sleep .02; done")
            runtime("checkpoint", "--image-path", image, "box").ok()
            check_equal(runtime("list", "-q").ok(), "")
            for word in ("one", "two"):
                done = runtime("do", "--from", image, stdin=f"{word}\n")
                check_equal(done, Completed(7, f"{word} kept b\n", ""))
            beside = runtime("do", "--from", image, "sh", "-c", "cat /note -; echo $A $PWD; exit 3", stdin="in\n")
            check_equal(beside, Completed(3, "kept\nin\nb /var\n", ""))
            check_equal(runtime("do", "--from", image, "absent").status, 127)
            check_equal(runtime("do", "--from", image, "--timeout", "200ms", "sleep", "600").status, 124)
            runtime("do", "--from", image, "--name", "again", "-d", "sh", "-c", "exit 5").ok()
            check_equal(runtime("wait", "again").status, 5)


def test_a_snapshot_chooses_nothing_of_the_hosts(redoubt: Runtime) -> None:
    with host.scratch() as image, host.scratch() as data:
        (data / "file").write_text("private")
        flags = ["--ro", f"{data}:/data", "--allow", "example.test:443"]
        with detached(redoubt, *flags, "sleep", "600") as runtime:
            runtime("checkpoint", "--image-path", image, "box").ok()
            bare = runtime("do", "--from", image, "cat", "/data/file")
            assert bare.status and "private" not in bare.stdout, bare
            check_contains(bare.stderr, f"--allow example.test:443 --ro {data}:/data")
            given = runtime("do", "--from", image, *flags, "cat", "/data/file")
            check_equal(given, Completed(0, "private", ""))
        with detached(redoubt, "--rootfs", host.debian_root(), "sleep", "600") as runtime:
            runtime("checkpoint", "--image-path", image, "box").ok()
            refused = runtime("do", "--from", image)
            check_equal(refused.status, 125)
            check_contains(refused.stderr, f"--rootfs {host.debian_root()}")
    with saved(redoubt) as image:
        check_contains(redoubt("do", "--from", image).stderr, "--bundle")
    check_contains(redoubt("do", "--from", "/nonexistent").stderr, "--from: open the snapshot")


def test_clones_go_their_own_ways(redoubt: Runtime) -> None:
    with detached(redoubt, "sh", "-c", PARROT) as runtime:
        tell(runtime, "box", "before")
        shell(runtime, "box", "echo before >/note")
        check_equal(runtime("clone", "box", "a", "b"), Completed(0, "a\nb\n", ""))
        for name in ("box", "a", "b"):
            check_equal(tell(runtime, name, name), "before")
            check_equal(shell(runtime, name, f"cat /note; echo {name} >/note"), "before\n")
        runtime("delete", "--force", "box").ok()
        runtime("pause", "a").ok()
        runtime("clone", "a", "c").ok()
        check_equal((tell(runtime, "c", "c"), shell(runtime, "c", "cat /note")), ("a", "a\n"))
        runtime("clone", "--ttl", "300ms", "b", "brief").ok()
        check_equal(runtime("wait", "brief").status, 124)


def test_clones_and_the_original_share_no_writes(redoubt: Runtime) -> None:
    """The original has a file open, and shows a part of the same folder read-only elsewhere."""
    describe = "cd /data; stat -c '%n %F %a %u %h %y' *; readlink link; cat sub/* /again/*"
    with host.scratch() as data:
        host.run(["sh", "-ec", """cd "$0"; mkdir sub; echo old >sub/file; ln sub/file hard; mkfifo fifo
            ln -s /etc/shadow link; truncate -s 1G holes; chown 12 holes; touch "${0##*/}" """, data]).ok()
        mounts = ["--rw", f"{data}:/data", "--ro", f"{data}/sub:/again"]
        with detached(redoubt, *mounts, "sh", "-c", f"exec 3>>/data/log 4</data/hard; {PARROT}") as runtime:
            tell(runtime, "box", "ready")
            before = shell(runtime, "box", describe)
            runtime("clone", "box", "a").ok()
            shell(runtime, "box", "echo new >/data/sub/file; touch /data/added; rm /data/link")
            check_equal(shell(runtime, "a", describe), before)
            shell(runtime, "a", "echo mine >/data/mine")
            check_equal(((data / "mine").exists(), (data / "hard").read_text()), (False, "new\n"))
            runtime("clone", "a", "b").ok()
            runtime("delete", "--force", "a").ok()
            check_equal(shell(runtime, "b", "cat /data/mine /data/hard"), "mine\nold\n")
            (frozen,) = frozen_with(data.name)
            assert (frozen / "holes").stat().st_blocks < 1000
            runtime("delete", "--force", "b").ok()
            check_equal(frozen_with(data.name), [])
        with detached(redoubt, *mounts[:2], "sleep", "600") as runtime:
            runtime("clone", "--share", "/data", "box", "sharer").ok()
            shell(runtime, "sharer", "echo ours >/data/ours")
            check_equal((data / "ours").read_text(), "ours\n")


def test_a_bundles_container_is_cloned_with_its_root(redoubt: Runtime) -> None:
    with host.scratch() as root, own_root(redoubt) as runtime:
        for name in ("bin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        (root / "note").write_text("old\n")
        config = oci.make_config(["sh", "-c", PARROT], [oci.bind(host.debian_root() / "usr", "/usr")], root=root)
        config["root"]["readonly"] = False
        with runtime.started(config) as made:
            tell(runtime, made.id, "before")
            runtime("clone", made.id, "a").ok()
            shell(runtime, made.id, "echo new >/note")
            check_equal(shell(runtime, "a", "cat /note; echo mine >/note"), "old\n")
            check_equal((tell(runtime, "a", "a"), (root / "note").read_text()), ("before", "new\n"))
            limits = [json.loads(runtime("events", "--stats", n).ok())["data"]["pids"]["limit"] for n in (made.id, "a")]
            assert limits[0] == limits[1] > 0, limits
            (made.bundle / "config.json").write_text(json.dumps(config))
            check_contains(runtime("clone", made.id, "b").stderr, "has changed since")


def test_a_guest_cannot_choose_what_its_copies_are_shown(redoubt: Runtime) -> None:
    with host.scratch() as data, host.scratch() as private:
        (data / "sub").mkdir()
        with detached(redoubt, "--rw", f"{data}:/data", "--ro", f"{data}/sub:/sub", "sleep", "600") as runtime:
            check_contains(runtime("clone", "--share", "/data", "box", "a").stderr, "could replace")
            shell(runtime, "box", f"mv /data/sub /data/old; ln -s {private} /data/sub")
            check_contains(runtime("clone", "box", "a").stderr, "a link that the original may have made")


def test_a_clone_has_what_was_open_on_a_host_mount(redoubt: Runtime) -> None:
    lines = [
        "import os, mmap, socket; os.chdir('/opt/d'); old = open('old')",
        "log = os.open('log', os.O_RDWR | os.O_CREAT); os.write(log, b'1'); m = mmap.mmap(log, 1)",
        "gone = os.open('gone', os.O_RDWR | os.O_CREAT); os.write(gone, b'g'); os.unlink('gone')",
        "s = socket.socket(socket.AF_UNIX); s.bind('sock'); s.listen(); tcp = socket.create_server(('127.0.0.1', 80))",
        "os.mkfifo('fifo'); fifo = os.open('fifo', os.O_RDWR); os.write(fifo, b'f')",
    ]
    use = """socket.socket(socket.AF_UNIX).connect('sock'); socket.create_connection(('127.0.0.1', 80))
os.write(log, b'2'); m[0] = 65
print(open('log').read(), old.read(), os.pread(gone, 1, 0), os.read(fifo, 1)); sys.exit()
"""
    with host.scratch() as folder, own_root(redoubt) as runtime:
        (folder / "old").write_text("old")
        with interpreter(runtime, interpreter_config([oci.bind(folder, "/opt/d", "rw")])) as python:
            python.do(*lines)
            runtime("clone", python.container.id, "a").ok()
            python.do("os.write(log, b'later'); m[0] = 66")
        said = runtime("attach", "--linger", "60s", "a", stdin=use).ok()
        check_equal((said, (folder / "log").read_text()), ("None\nNone\nA2 old b'g' b'f'\n", "Blater"))


def test_a_layer_is_saved_over_two_generations(redoubt: Runtime) -> None:
    change = """mkdir -p /srv/a; echo new >/srv/a/f; rm /etc/services; mv /usr/share/doc /etc/passwd /srv
        ln /srv/passwd /srv/hard; ln -s x /srv/link; chmod 700 /usr/bin/cat; echo more >>/etc/group"""
    describe = "stat -c '%n %F %a %h %s' /srv/* /usr/bin/cat; ls /etc /srv/doc; cat /srv/a/f /srv/hard /etc/group"
    with host.scratch() as image, detached(redoubt, "--rootfs", host.debian_root(), "sleep", "600") as runtime:
        before = shell(runtime, "box", f"{change}; {describe}"), runtime("diff", "box").ok()
        runtime("clone", "box", "a").ok()
        runtime("checkpoint", "--image-path", image, "a").ok()
        runtime("do", "--rootfs", host.debian_root(), "--from", image, "--name", "b", "-d").ok()
        check_equal((shell(runtime, "b", describe), runtime("diff", "b").ok()), before)


def test_what_ran_on_a_terminal_goes_on(redoubt: Runtime) -> None:
    with host.scratch() as image, own_root(redoubt) as runtime:
        with on_terminal([*runtime.argv, "do", "--name", "box", "sh"]) as (terminal, _):
            terminal.type("word=kept; echo $word$word\n")
            terminal.expect("keptkept")
            runtime("clone", "box", "a").ok()
            runtime("checkpoint", "--image-path", image, "box").ok()
        check_contains(runtime("attach", "--linger", "60s", "a", stdin="echo $word; exit\n").stdout, "kept")
        check_contains(runtime("do", "--from", image).stderr, "add --tty")
        for command, shown in {(): "kept!", ("sh",): "\n!"}.items():
            with on_terminal([*runtime.argv, "do", "--from", image, *command]) as (terminal, process):
                terminal.type("tty; echo $word!; exit\n")
                terminal.expect(shown)
                check_equal(process.wait(host.TIME_LIMIT), 0)


def test_a_clone_keeps_the_policy(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        policy = write_policy(folder / "p.json", files={"deny": ["/etc/passwd"]})
        with detached(redoubt, "--policy", policy, "sleep", "600") as runtime:
            policy.unlink()
            runtime("clone", "box", "a").ok()
            check_contains(runtime("exec", "a", "cat", "/etc/passwd").stderr, "Permission denied")
            brief = write_policy(folder / "brief.json", limits={"ttl": "300ms"})
            runtime("--policy", brief, "clone", "--ttl", "1h", "a", "b").ok()
            check_equal(runtime("wait", "b").status, 124)


def test_a_clone_that_fails_leaves_no_copy(redoubt: Runtime) -> None:
    with detached(redoubt, "sleep", "600") as runtime:
        for words, cause in [
            (["absent", "a"], "container does not exist"),
            (["box", "a", "box"], "container with id exists: box"),
            (["box", "a", "a"], "container with id exists: a"),
            (["box", "a/b"], "invalid id"),
            (["--share", "/usr", "box", "a"], "--share: nothing at /usr"),
            (["--ttl", "soon", "box", "a"], "--ttl"),
        ]:
            done = runtime("clone", *words)
            check_equal((done.status, done.stdout, runtime("list", "-q").ok()), (1, "", "box\n"))
            check_contains(done.stderr, cause)
        runtime("kill", "box", "KILL").ok()
        runtime("wait", "box")
        check_contains(runtime("clone", "box", "a").stderr, "stopped")


def test_an_ordinary_user_saves_and_clones(redoubt: Runtime) -> None:
    with ordinary_user(redoubt) as user:
        runtime, store = user.redoubt, Path(f"/var/tmp/redoubt-clones-{user.id}")
        runtime("do", "--name", "box", "-d", "--rw", ".:/data", "sh", "-c", PARROT).ok()
        tell(runtime, "box", "before")
        shell(runtime, "box", "mkdir /data/shut; echo old >/data/shut/file; chmod 0 /data/shut")
        runtime("clone", "box", "a").ok()
        shell(runtime, "box", "echo new >/data/shut/file")
        check_equal(shell(runtime, "a", "cat /data/shut/file"), "old\n")
        runtime("delete", "--force", "a").ok()
        store.rmdir()
        runtime("checkpoint", "--image-path", "image", "box").ok()
        check_equal(runtime("do", "--from", "image", "--cow", ".:/data", "sh", "-c", TELL).ok(), "before\n")


def test_a_private_container_copies_up_from_its_image(redoubt: Runtime) -> None:
    config = oci.make_config(["ls", "/etc"], [oci.mount("/etc", "tmpfs", "tmpcopyup")])
    with redoubt.bundle(config) as made:
        check_contains(redoubt("run", "--private", "-b", made.bundle, made.id).ok(), "passwd")
