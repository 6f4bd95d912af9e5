"""The audit log, captured code, and what `do` and --report say of denials."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from e2e.named import detached, own_root, state
from harness import host, oci, pod
from harness.audit import read_log
from harness.checks import Skip, check_contains, check_equal, wait_until
from harness.internet import OTHER, internet
from harness.network import OUTSIDE
from harness.oci import Runtime
from harness.policy import write_policy
from harness.user import ordinary_user


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def capturing() -> Iterator[tuple[Path, Path]]:
    """A policy and its log."""
    with host.scratch() as folder:
        log = folder / "log"
        yield write_policy(folder / "p.json", audit={"file": str(log), "capture_code": True}), log


def captured(log: Path) -> set[bytes]:
    """Each copy is named by its hash, and the log names each."""
    copies = {path.name: path.read_bytes() for path in Path(f"{log}.code").iterdir()}
    check_equal({sha256(data) for data in copies.values()}, set(copies))
    check_equal({line["captured"] for line in read_log(log) if "captured" in line}, set(copies))
    return set(copies.values())


def test_the_log_tells_what_ran(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        script = "cd /tmp; /usr/bin/true a 'b c' ''; exit 3"
        done = redoubt("do", "--audit", folder / "new/{id}.jsonl", "sh", "-c", script)
        (log,) = (folder / "new").iterdir()
        start, shell, true, ended, stop = lines = read_log(log)
        check_equal((done.status, done.stderr, log.stat().st_mode & 0o777), (3, "", 0o600))
        check_equal({f"{line['sandbox']}.jsonl" for line in lines}, {log.name})
        check_equal([start["event"], ended["status"], stop["event"]], ["start", 3, "stop"])
        check_equal((shell["args"], shell["pid"]), (["sh", "-c", script], 1))
        check_equal(true["args"], ["/usr/bin/true", "a", "b c", ""])
        check_equal((true["path"], true["cwd"]), ("/usr/bin/true", "/tmp"))
        check_equal(true["sha256"], sha256(Path("/usr/bin/true").read_bytes()))


def test_arguments_are_whole_and_stay_text(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        script = r"""long=$(printf %0100000d 0)
            /bin/true $'"}\n{\\\e[2J\xff\xc3\xa9\xe2\x80\xa8\xc2\x85' $long $long $long last"""
        redoubt("do", "--audit", folder / "log", "bash", "-c", script).ok()
        odd = '"}\n{\\\x1b[2J\xff\xe9\u2028\xc2\x85'
        last = read_log(folder / "log", "exec")[-1]
        check_equal(last["args"], ["/bin/true", odd, *["0" * 100000] * 3, "last"])
        assert b"\x1b" not in (folder / "log").read_bytes()


def test_a_changed_program_is_hashed_again(redoubt: Runtime) -> None:
    with host.scratch() as folder, host.scratch() as shown:
        program = Path(shutil.copy("/usr/bin/true", shown / "p"))
        before = program.read_bytes()
        wait_until(lambda: time.time() > program.stat().st_ctime + 0.2, "its time has settled")
        script = """./p; ./p; touch -r p /tmp/times
            printf X | dd of=p bs=1 seek=9 conv=notrunc status=none; touch -r /tmp/times p; ./p"""
        flags = ("--audit", str(folder / "log"), "--rw", str(shown), "--cwd", str(shown))
        redoubt("do", *flags, "sh", "-ec", script).ok()
        runs = [line for line in read_log(folder / "log", "exec") if line["args"] == ["./p"]]
        contents = (before, before, program.read_bytes())
        check_equal([line["sha256"] for line in runs], [sha256(data) for data in contents])
        assert before != contents[-1]


def test_code_that_the_guest_wrote_is_kept(redoubt: Runtime) -> None:
    script = r"""cd /tmp
        cp /usr/bin/true program; ./program
        printf '#!/bin/sh\n: run\n' >run; chmod +x run; ./run
        echo ': argument' >argument; echo data >data; sh argument data
        echo ': redirected' >redirected; sh <redirected
        echo ': piped' | bash
        bash <(echo ': substituted')
        echo 'not code' | sh -c cat >/dev/null
        rm program run argument redirected"""
    with capturing() as (policy, log):
        redoubt("do", "--policy", policy, "bash", "-ec", script).ok()
        scripts = {f": {how}\n".encode() for how in ("argument", "redirected", "piped", "substituted")}
        programs = {Path("/usr/bin/true").read_bytes(), b"#!/bin/sh\n: run\n"}
        check_equal(captured(log), scripts | programs)


def test_the_input_of_exec_and_attach_is_kept(redoubt: Runtime) -> None:
    with capturing() as (policy, log), detached(redoubt, "--policy", policy, "cat") as runtime:
        runtime("exec", "box", "wc", stdin="by exec\n" * 20000).ok()
        runtime("attach", "--linger", "1ms", "box", stdin="by attach\n").ok()
        sent = [(line["source"], line["sha256"]) for line in read_log(log, "input")]
        hashes = sha256(b"by exec\n" * 20000), sha256(b"by attach\n")
        check_equal(sent, list(zip(("sentry", "runtime"), hashes, strict=True)))
        runtime("delete", "--force", "box").ok()
        check_equal(captured(log), {b"by exec\n" * 20000, b"by attach\n"})


def test_a_large_copy_is_cut_and_says_so(redoubt: Runtime) -> None:
    with capturing() as (policy, log):
        script = "cp /usr/bin/true /tmp/p; truncate -s 33M /tmp/p; /tmp/p"
        redoubt("do", "--policy", policy, "sh", "-ec", script).ok()
        line = read_log(log, "exec")[-1]
        whole = Path("/usr/bin/true").read_bytes().ljust(33 << 20, b"\0")
        check_equal((line["sha256"], line["size"], line["truncated"]), (sha256(whole), 33 << 20, True))
        assert captured(log) == {whole[: 32 << 20]}


def test_the_stop_of_a_killed_sentry_is_logged(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        with detached(redoubt, "--audit", folder / "log", "sleep", "600") as runtime:
            os.kill(int(str(state(runtime, "pid"))), signal.SIGKILL)
            check_equal(runtime("wait", "box").status, 137)
            check_equal([line["event"] for line in read_log(folder / "log")], ["start", "exec", "stop"])
        argv = [*redoubt.argv, "do", "--audit", str(folder / "other"), "sh", "-c", "echo; sleep 600"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as caller:
            assert caller.stdout and caller.stdout.readline()
            caller.kill()
        wait_until(lambda: b'"stop"' in (folder / "other").read_bytes(), "the stop is logged")


def test_a_log_that_the_guest_could_change_is_refused(redoubt: Runtime) -> None:
    with host.scratch() as shown, host.scratch() as folder:
        (folder / "inward").symlink_to(shown)
        (shown / "outward").symlink_to(folder)
        (folder / "linked").touch()
        os.link(folder / "linked", folder / "second")
        for log in (shown / "new/log", folder / "inward/log", shown / "outward/log", folder / "linked"):
            done = redoubt("do", "--rw", shown, "--audit", log, "echo", "ran")
            check_equal((done.status, done.stdout), (125, ""))
            check_contains(done.stderr, f"audit log {log}: ")
        check_equal([path.name for path in shown.iterdir()], ["outward"])
        redoubt("do", "--ro", shown, "--audit", shown / "log", "true").ok()


FULL_DISK = """mount -t tmpfs -o size=64k small "$0"; cd "$0"
"$@" do --audit log bash -c 'n=0; while /bin/true $n 2>/dev/null; do n=$((n+1)); done; echo $n'
cp log ../log
"$@" do --audit log echo ran || echo $?"""


def test_what_cannot_be_logged_is_refused(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        (folder / "small").mkdir()
        done = host.run(["unshare", "--mount", "sh", "-ec", FULL_DISK, folder / "small", *redoubt.argv])
        ran, second_status = done.ok().split()
        lines = read_log(folder / "log")
        allowed = [line for line in lines if line.get("path") == "/usr/bin/true" and "rule" not in line]
        assert int(ran) > 0
        check_equal((len(allowed), lines[-1]["event"], second_status), (int(ran), "stop", "125"))
        check_contains(done.stderr, "it cannot be recorded: No space left on device")
        check_contains(done.stderr, "the audit log cannot be written")


FLOOD = """import os
def attempt(path):
    try: os.open(path, os.O_RDONLY)
    except PermissionError: pass
for _ in range(500): attempt("/etc/passwd")
attempt("/etc/group")
for _ in range(500): attempt("/etc/passwd")"""


def test_only_repeats_are_merged(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        policy = write_policy(folder / "p.json", files={"deny": ["/etc/passwd", "/etc/group"]})
        flags = ("--policy", str(policy), "--audit", str(folder / "log"), "--env", "HOME=/")
        redoubt("do", *flags, "python3", "-S", "-c", FLOOD).ok()
        lines = read_log(folder / "log", "file")
        told = [line["path"] for line in lines for _ in range(line.get("repeats", 1))]
        check_equal(told, ["/etc/passwd"] * 500 + ["/etc/group"] + ["/etc/passwd"] * 500)
        assert len(lines) < 200
        check_contains(lines[0]["rule"], 'files.deny "/etc/passwd"')


def test_denials_are_told_without_a_log(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        rules = {"files": {"write": ["/tmp"]}, "syscalls": {"deny": ["chroot"]}}
        policy = write_policy(folder / "p.json", **rules)
        script = r"exec 2>/tmp/e; touch /opt; mkdir /new $'/\e[2J;x'; chroot / true; chroot / true"
        done = redoubt("do", "--policy", policy, "--report", folder / "r", "bash", "-c", script)
        check_contains(done.stderr, "redoubt: denied write of /new, by files.write")
        check_contains(done.stderr, "--allow-write /new would allow it\n")
        check_contains(done.stderr, "--allow-write PATH would allow it\n")
        check_contains(done.stderr, 'denied the system call chroot, by syscalls.deny "chroot"')
        assert "\x1b" not in done.stderr
        last = json.loads((folder / "r").read_text())["denials"][-1]
        check_equal((last["event"], last["action"], last["count"]), ("syscall", "chroot", 2))
        with detached(redoubt, "--policy", policy, "sleep", "600") as runtime:
            for name in ("/first", "/second"):
                runtime("exec", "--report", folder / "r", "box", "mkdir", name)
                denials = json.loads((folder / "r").read_text())["denials"]
                check_equal([denial["target"] for denial in denials], [name])


def test_each_of_two_policies_has_its_log(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        first = write_policy(folder / "p.json", audit={"file": f"{folder}/first-{{id}}"})
        write_policy(folder / "team/policy.json", audit={"file": f"{folder}/second"})
        runtime = redoubt.with_flags("--policy", str(first), "--policy-dir", str(folder))
        names = {"dev.redoubt.policy": "policy", "io.kubernetes.cri.sandbox-namespace": "team"}
        with runtime.started(oci.make_config(["sleep", "600"]) | {"annotations": names}) as made:
            runtime("exec", made.id, "true").ok()
        lines = read_log(folder / f"first-{made.id}")
        check_equal([line["event"] for line in lines], ["start", "exec", "exec", "exit", "stop"])
        check_equal(read_log(folder / "second"), lines)


ERRANDS = f"""! cat /etc/shadow; ! getent hosts evil.example.net; ! (: </dev/tcp/{OTHER}/80)
(: </dev/tcp/{OUTSIDE}/8080); getent hosts api.example.com"""


def test_a_pods_lines_name_their_container(redoubt: Runtime) -> None:
    with host.scratch() as folder, internet() as net:
        log = folder / "log"
        egress = {"allow": ["api.example.com:80", f"{OUTSIDE}:8080"], "resolvers": [OUTSIDE]}
        policy = net.policy(audit={"file": str(log)}, files={"deny": ["/etc/shadow"]}, egress=egress)
        first = net.config(["sleep", "infinity"]) | {"annotations": {pod.CONTAINERD[0]: "sandbox"}}
        with pod.started(redoubt.with_flags("--policy", policy), first) as made:
            resolver = oci.bind(net.folder / "resolv.conf", "/etc/resolv.conf")
            member = made.add(made.config(mounts=[resolver]))
            made.sh(member, ERRANDS)
            check_equal(redoubt("exec", "--timeout", "100ms", member.id, "sleep", "600").status, 124)
            with made.runtime.bundle(made.config(mounts=[oci.bind(folder, "/opt/l", "rw")])) as other:
                refused = made.runtime("create", "--bundle", other.bundle, other.id)
                check_contains(refused.stderr, "the guest could change it")
        lines = read_log(log)
        check_equal({line["sandbox"] for line in lines}, {made.sandbox.id})
        own = {line["event"] for line in lines if line["container"] == made.sandbox.id}
        check_equal(own - {"exit"}, {"start", "exec", "stop"})
        events = {line["event"] for line in lines if line["container"] == member.id}
        check_equal(events, {"start", "exec", "file", "dns", "connect", "timeout", "exit", "stop"})


def test_attempts_on_the_network_are_told_with_their_flag(redoubt: Runtime) -> None:
    with host.scratch() as folder, internet() as net:
        script = f"getent hosts api.example.com; : </dev/tcp/{OUTSIDE}/8080"
        do = partial(net.host_of(redoubt), "do", "--audit", folder / "log")
        done = do("bash", "-c", script)
        (line,) = read_log(folder / "log", "connect")
        check_equal((line["source"], line["address"], line["port"]), ("broker", OUTSIDE, 8080))
        flags = re.findall(r"; (--allow \S+) would allow it", done.stderr)
        check_equal(flags, ["--allow api.example.com", f"--allow {OUTSIDE}:8080"])
        check_equal(do(*" ".join(flags).split(), "bash", "-ec", script).stderr, "")


def test_the_recorder_is_confined(redoubt: Runtime) -> None:
    with capturing() as (policy, _), detached(redoubt, "--policy", policy, "cat") as runtime:
        record = json.loads(Path(runtime.argv[-1], "box/redoubt.json").read_text())
        recorder = Path(f"/proc/{record['recorder']['pid']}")
        for line in ("Seccomp:\t2\n", f"CapPrm:\t{0:016}\n"):
            check_contains((recorder / "status").read_text(), line)
        check_equal(list((recorder / "root").iterdir()), [])
        (code,) = (fd for fd in (recorder / "fd").iterdir() if fd.is_dir())
        assert os.path.samefile(code, f"{code}/..")
        os.kill(record["recorder"]["pid"], signal.SIGKILL)
        done = runtime("exec", "box", "echo", "unrecorded")
        check_equal((done.status, done.stdout), (255, ""))


def test_it_needs_no_root(redoubt: Runtime) -> None:
    with ordinary_user(redoubt) as user:
        log = user.home / "log"
        policy = write_policy(user.home / "p.json", audit={"file": str(log), "capture_code": True})
        user.redoubt("do", "--policy", policy, "sh", "-c", "echo : mine >/tmp/s; sh /tmp/s").ok()
        check_equal((captured(log), read_log(log)[-1]["event"]), ({b": mine\n"}, "stop"))


def test_a_long_input_is_cut_and_a_huge_program_is_not_run(redoubt: Runtime) -> None:
    with capturing() as (policy, log):
        script = "wc -c; cp /usr/bin/true /tmp/p; truncate -s 2049M /tmp/p; /tmp/p"
        flags = ("--policy", policy, "--disk", "4g")
        done = redoubt("do", *flags, "sh", "-c", script, stdin="x" * (33 << 20))
        check_equal((done.status, done.stdout), (126, f"{33 << 20}\n"))
        (line,) = read_log(log, "input")
        check_equal((line["size"], line["truncated"]), (33 << 20, True))
        assert captured(log) == {b"x" * (32 << 20)}
        check_contains(read_log(log, "exec")[-1]["rule"], "File too large")


def test_input_that_is_spliced_is_kept(redoubt: Runtime) -> None:
    code = """import os
r, w = os.pipe()
os.splice(0, w, 100)
os.splice(0, 1, 100)
os.write(1, os.read(r, 100))"""
    with capturing() as (policy, log):
        redoubt("do", "--policy", policy, "python3", "-c", code, stdin="s" * 150).ok()
        check_equal(captured(log), {b"s" * 150})


def test_a_flood_is_slowed_and_buries_nothing(redoubt: Runtime) -> None:
    script = "for ((n = 0; n < 4500; n++)); do [ -e /usr/games/$n ]; done; /usr/bin/true hidden"
    with host.scratch() as folder:
        policy = write_policy(folder / "p.json", files={"deny": ["/usr/games"]})
        flags = ("--policy", policy, "--audit", folder / "log", "--rootfs", host.debian_root())
        began = time.monotonic()
        redoubt("do", *flags, "bash", "-c", script).ok()
        assert time.monotonic() - began > 1.4, "1,500 lines beyond the burst take 1.5 s"
        paths = [line["path"] for line in read_log(folder / "log", "file")]
        check_equal(paths, [f"/usr/games/{n}" for n in range(4500)])
        check_equal(read_log(folder / "log", "exec")[-1]["args"][-1], "hidden")


def test_a_hash_is_kept_for_later_sandboxes_unless_it_is_damaged(redoubt: Runtime) -> None:
    program = Path("/usr/bin/bash")
    wanted = sha256(program.read_bytes())

    def was_read(runtime: Runtime, log: Path) -> bool:
        runtime("do", "--detach", "--name", "box", "--audit", log, program).ok()
        record = json.loads(Path(runtime.argv[-1], "box/redoubt.json").read_text())
        read = int(Path(f"/proc/{record['recorder']['pid']}/io").read_text().split()[1])
        runtime("delete", "--force", "box").ok()
        check_equal(read_log(log, "exec")[-1]["sha256"], wanted)
        return read >= program.stat().st_size

    kind = host.run(["stat", "--file-system", "--format=%T", program]).ok().strip()
    age = time.time() - program.stat().st_ctime
    if kind not in ("ext2/ext3", "xfs", "btrfs", "overlayfs") or age < 310:
        raise Skip(f"{program} is new, or not on a local disk")
    with host.scratch() as folder, own_root(redoubt) as runtime:
        check_equal([was_read(runtime, folder / "log") for _ in range(2)], [True, False])
        hashes = Path(runtime.argv[-1], "@hashes")
        hashes.write_bytes(hashes.read_bytes().replace(wanted.encode(), b"0" * 64))
        assert was_read(runtime, folder / "log")


def test_without_a_policy_a_failed_command_is_told_of_the_network(redoubt: Runtime) -> None:
    with host.scratch() as folder, internet() as net:
        do = partial(net.host_of(redoubt), "do", "--report", folder / "r")
        for script, target in (
            ("getent hosts api.example.com", "api.example.com"),
            (f": </dev/tcp/{OUTSIDE}/8080", f"{OUTSIDE}:8080"),
        ):
            check_contains(do("bash", "-c", script).stderr, f"; --allow {target} would allow it\n")
            (denial,) = json.loads((folder / "r").read_text())["denials"]
            check_equal(denial["target"], target.split(":")[0])
            do("--allow", target, "bash", "-c", script).ok()
            check_equal(do("bash", "-c", f"({script}) 2>/dev/null; true").stderr, "")
