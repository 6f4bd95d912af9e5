"""`redoubt do`: what it shows, what it hides, and how it ends."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness import host, oci
from harness.checks import Skip, check_contains, check_equal, wait_until
from harness.host import Word
from harness.oci import PATH, Runtime
from harness.user import ordinary_user


def sh(redoubt: Runtime, script: str, *flags: Word) -> str:
    return redoubt("do", *flags, "--", "sh", "-ec", script).ok()


def test_streams_and_status_are_the_commands(redoubt: Runtime) -> None:
    result = redoubt("do", "--", "sh", "-c", "cat; echo err >&2; exit 3", stdin="in")
    check_equal(result, host.Completed(3, "in", "err\n"))
    check_equal(redoubt("do", "sh", "-c", "kill $$; sleep 100"), host.Completed(143, "", ""))


def test_failures_have_statuses_of_their_own(redoubt: Runtime) -> None:
    check_equal(redoubt("do", "--", "nonesuch").status, 127)
    check_equal(redoubt("do", "--", "/etc/passwd").status, 126)
    for flags in (("--ro", "/nonesuch"), ("--cwd", "/nonesuch"), ("--rootfs", "/nonesuch")):
        result = redoubt("do", *flags, "--", "true")
        check_equal((result.status, result.stderr.count("\n")), (125, 1))
        check_contains(result.stderr, "/nonesuch")
    check_equal(redoubt("do", "--bogus", "--", "true").status, 125)
    check_equal(redoubt("do").status, 125)


def test_the_host_is_hidden(redoubt: Runtime) -> None:
    check_equal(sh(redoubt, "find /root /home /tmp /run /var/tmp -mindepth 1; pwd"), "/root\n")
    hidden = "/etc/shadow /etc/ssh /etc/ssl/private /etc/machine-id /etc/resolv.conf /var/lib"
    check_equal(sh(redoubt, f"for p in {hidden}; do test ! -e $p; done; id -un"), "root\n")


def test_the_environment_is_only_what_is_named(redoubt: Runtime) -> None:
    flags = ("--env", "PASSED", "--env", "SET=a=b", "--env", "ABSENT")
    result = host.run([*redoubt.argv, "do", *flags, "env"], env={"PASSED": "1", "SECRET": "2"})
    check_equal(result.ok().split(), [f"PATH={PATH}", "PASSED=1", "SET=a=b", "HOME=/root"])


def test_changes_are_thrown_away(redoubt: Runtime) -> None:
    script = "cd /usr; test ! -e redoubt-test; echo x >redoubt-test; rm bin/ls; cat redoubt-test"
    for _ in range(2):
        check_equal(sh(redoubt, script), "x\n")
    assert not os.path.exists("/usr/redoubt-test")
    assert 0 < int(sh(redoubt, "stat -fc '%b' /")) * 4096 <= 2 << 30


def test_paths_are_shown(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        (folder / "sub").mkdir()
        (folder / "file").write_text("seen\n")
        script = f"cat file /f; echo >made; echo >sub/no || echo refused; ls {folder.parent}"
        flags = ("--ro", folder / "sub", "--rw", folder, "--ro", f"{folder}/file:/f")
        output = sh(redoubt, script, *flags, "--cwd", folder)
        check_equal(output.split(), ["seen", "seen", "refused", folder.name])
        check_equal(sorted(path.name for path in folder.rglob("*")), ["file", "made", "sub"])
        here = ("env", "-C", f"{folder}/sub", *redoubt.argv, "do", "--ro", "..:/at", "pwd")
        check_equal(host.run(here).ok(), "/at/sub\n")


def test_a_root_of_ones_own_is_not_changed(redoubt: Runtime) -> None:
    root = host.debian_root()
    flags = ("--rootfs", root, "--ro", "/usr/bin:/new/point")
    script = "echo >/made; test -d /new/point; cat /etc/passwd"
    check_equal(sh(redoubt, script, *flags), (root / "etc/passwd").read_text())
    assert not (root / "made").exists() and not (root / "new").exists()


GIT_ATTEMPTS = """for attempt in "touch $g/hooks/pre-commit" "mkdir $g/hooks" "tee $g/config" \
    "rm $g/config" "mv $g/config $g/old" "mv $g $g.old" "tee $g/commondir" "ln -s . $g/commondir" \
    "ln $g/HEAD $g/commondir" "mv $g/HEAD $g/commondir" "tee $g/config.worktree"
    do $attempt 2>/dev/null && echo "$attempt"; done; echo >$g/HEAD.lock; mv $g/HEAD.lock $g/HEAD"""


def make_git_dir(path: Path) -> None:
    path.mkdir(parents=True)
    for name in ("HEAD", "config"):
        (path / name).touch()


def test_git_cannot_be_made_to_run_code_later(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        git_dirs = (".git", ".git/modules/lib/sub", ".git/worktrees/other")
        for name in git_dirs:
            make_git_dir(folder / name)
        script = f"for g in {' '.join(git_dirs)}; do {GIT_ATTEMPTS}; done; ! mv .git/modules old"
        check_equal(sh(redoubt, script, "--rw", f"{folder}:/p", "--cwd", "/p"), "")
        (folder / ".git/hooks").mkdir()
        check_equal(sh(redoubt, script, "--rw", f"{folder}:/p", "--cwd", "/p"), "")
        sh(redoubt, f"touch {folder}/.git/hooks/x", "--rw", folder, "--rw", folder / ".git/hooks")
        assert (folder / ".git/hooks/x").exists()


def test_no_number_of_submodules_leaves_one_unguarded() -> None:
    with host.scratch() as folder:
        make_git_dir(folder / ".git")
        for number in range(260):
            make_git_dir(folder / f".git/modules/{number}")
        script = "for g in /p/.git/modules/*; do true >>$g/config && echo $g; done 2>&-; touch /p/.git/index"
        done = oci.redoubt_on("trap")("do", "--rw", f"{folder}:/p", "bash", "-c", script)
        check_equal(done.ok(), "")
        check_contains(done.stderr, "more than 256 folders")


def test_a_false_git_directory_hides_no_submodule_from_the_next_run(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        submodules = ".git/modules/lib/sub", ".git/modules/lib/svn", ".git/modules/logs"
        for name in ".git", *submodules:
            make_git_dir(folder / name)
        flags = "--rw", f"{folder}:/p", "--cwd", "/p"
        sh(redoubt, "touch .git/modules/HEAD .git/modules/lib/config", *flags)
        script = f"for g in {' '.join(submodules)}; do {GIT_ATTEMPTS}; done"
        check_equal(sh(redoubt, script, *flags), "")


def test_a_mode_hides_no_submodule_from_the_next_run() -> None:
    with ordinary_user(oci.redoubt_on("trap")) as user:
        top = user.home / "project"
        for name in ".git", ".git/modules/sub":
            make_git_dir(top / name)
        host.run(["chown", "-R", f"{user.id}:{user.id}", top]).ok()
        modes = (".", 0o600), (".git", 0o600), (".git/modules", 0o100), (".git/modules", 0o400)
        for folder, mode in modes:
            (top / folder).chmod(mode)
            script = f"chmod 755 {Path('/p', folder)}; echo changed >/p/.git/modules/sub/config; echo ran"
            check_equal(user.redoubt("do", "--rw", f"{top}:/p", "sh", "-c", script).stdout, "ran\n")
            check_equal((top / ".git/modules/sub/config").read_text(), "")
            (top / folder).chmod(0o755)


def test_nor_does_a_mode_on_one_that_has_the_name_of_a_folder_of_gits() -> None:
    with ordinary_user(oci.redoubt_on("trap")) as user:
        top, submodule = user.home / "project", ".git/modules/logs"
        for name in ".git", submodule:
            make_git_dir(top / name)
        host.run(["chown", "-R", f"{user.id}:{user.id}", top]).ok()
        shell = "do", "--rw", f"{top}:/p", "--cwd", "/p", "sh", "-c"
        user.redoubt(*shell, f"touch .git/modules/HEAD && chmod 600 {submodule}").ok()
        script = f"chmod 755 {submodule}; echo changed >{submodule}/config; echo ran"
        check_equal(user.redoubt(*shell, script).stdout, "ran\n")
        check_equal((top / submodule / "config").read_text(), "")


def test_a_repository_is_guarded_on_every_way_to_it(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        make_git_dir(folder / "a/repo/.git")
        script = f"g=/all/a/repo/.git; {GIT_ATTEMPTS}; touch /all/commondir; ! mv /all/a /all/b"
        check_equal(sh(redoubt, script, "--rw", f"{folder}:/all", "--rw", f"{folder}/a/repo:/p"), "")


def test_records_are_hidden_in_a_writable_folder(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        runtime = redoubt.with_flags("--root", f"{folder}/state")
        script = "ls /p/state; ! mkdir /p/state/other && ! mv /p/state /p/old"
        check_equal(sh(runtime, script, "--name", "box", "--rw", f"{folder}:/p"), "")


def test_a_link_named_hooks_shows_nothing_hidden(redoubt: Runtime) -> None:
    with host.scratch() as folder, host.scratch() as hidden:
        (hidden / "secret").touch()
        (folder / ".git").mkdir()
        (folder / ".git/hooks").symlink_to(hidden)
        sh(redoubt, "test ! -e /p/.git/hooks/secret; ! rm /p/.git/hooks", "--rw", f"{folder}:/p")


def test_a_hidden_command_gets_a_hint(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        (folder / "bin").mkdir()
        shutil.copy("/bin/true", folder / "bin/tool")
        result = host.run([*redoubt.argv, "do", "tool"], env={"PATH": f"{folder}/bin"})
        check_equal(result.status, 127)
        check_contains(result.stderr, f"--ro {folder} ")
        redoubt("do", "--ro", folder, folder / "bin/tool").ok()


def is_alive(pid: str) -> bool:
    try:
        return "State:\tZ" not in Path("/proc", pid, "status").read_text()
    except OSError:
        return False


def test_the_sandbox_ends_with_its_caller(redoubt: Runtime) -> None:
    argv = [*redoubt.argv, "do", "sh", "-c", "echo; exec sleep 100"]
    for number, status in ((signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as caller:
            assert caller.stdout and caller.stdout.readline()
            children = Path(f"/proc/{caller.pid}/task/{caller.pid}/children").read_text().split()
            caller.send_signal(number)
        check_equal((caller.returncode, len(children)), (status, 2))
        wait_until(lambda: not any(map(is_alive, children)), "the sandbox has gone")


def test_it_needs_no_root(redoubt: Runtime) -> None:
    as_nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
    if host.run([*as_nobody, "unshare", "-Urm", "true"]).status != 0:
        raise Skip("this host has no unprivileged user namespaces")
    with host.scratch() as folder:
        program = host.copy_program(redoubt.argv[0], folder / "redoubt")
        os.chown(folder, 65534, 65534)
        script = f"id -u; touch {folder}/made; stat -c %u {folder}"
        argv: list[Word] = [*as_nobody, program, *redoubt.argv[1:], "do", "--rw", folder, "sh", "-ec", script]
        check_equal(host.run(argv).ok(), "0\n0\n")
        check_equal((folder / "made").stat().st_uid, 65534)


def test_keys_on_a_terminal_reach_the_whole_job(redoubt: Runtime) -> None:
    master, terminal = os.openpty()
    script = "read word; sleep 100 | (echo got $word; exec cat)"
    argv = ["setsid", "--ctty", *redoubt.argv, "do", "sh", "-c", script]
    with open(master, "r+b", buffering=0) as keyboard:
        with subprocess.Popen(argv, stdin=terminal, stdout=terminal) as caller:
            os.close(terminal)
            keyboard.write(b"hello\n")
            check_equal([keyboard.readline() for _ in range(2)], [b"hello\r\n", b"got hello\r\n"])
            keyboard.write(b"\x03")
        check_equal(caller.returncode, 128 + signal.SIGINT)
