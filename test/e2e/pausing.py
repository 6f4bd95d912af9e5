"""Commands that meet a `pause` half way."""

import os
from collections.abc import Sequence

from harness import oci, pod
from harness.checks import check_contains, check_equal, wait_until
from harness.faults import Trial, trial
from harness.host import Completed, Word
from harness.site import ID
from harness.stages import held

TRAP = oci.redoubt_on("trap")
IDLE = ["sleep", "infinity"]
PAUSED = "the container has been paused"


def paused_at(t: Trial, call: str, words: Sequence[Word], earlier: int = 0) -> Completed:
    with held(t.site.launcher, [*t.site.argv, *words], [call, "exit_group"]) as command:
        for _ in range(earlier + 1):
            command.advance()
        check_equal(command.stage, call)
        t.run("pause").ok()
        command.release()
        done = command.finish()
    check_equal(t.status(), "paused")
    return done


def check_failed(done: Completed, reason: str = PAUSED) -> None:
    assert done.status, done
    check_contains(done.stderr, reason)


def test_a_start_finishes_and_the_program_runs_once_it_is_resumed() -> None:
    with trial(TRAP, governed=False) as t:
        t.site.bundle(oci.make_config(["sh", "-c", ": >/tmp/ran; exec sleep infinity"]))
        for words in t.words("start"), t.words("run detached"):
            if "start" in words:
                t.run("create").ok()
            paused_at(t, "unlinkat", words).ok()
            t.run("resume").ok()
            has_run = "exec", ID, "test", "-e", "/tmp/ran"
            wait_until(lambda: not t.site.redoubt(*has_run).status, "it has run")
            t.site.check_delete_cleans_up()


def test_a_start_whose_hook_is_paused_can_be_repeated() -> None:
    with trial(TRAP, governed=False) as t:
        hooks = {"startContainer": [{"path": "/bin/true"}]}
        t.site.bundle(oci.make_config(IDLE) | {"hooks": hooks})
        t.run("create").ok()
        check_failed(paused_at(t, "sendmsg", t.words("start")))
        t.run("resume").ok()
        check_equal(t.status(), "created")
        t.run("start").ok()


def test_a_foreground_run_whose_hook_is_paused_goes_on() -> None:
    with trial(TRAP, governed=False) as t:
        hooks = {"startContainer": [{"path": "/bin/true"}]}
        bundle = t.site.bundle(oci.make_config(["true"]) | {"hooks": hooks})
        with held(t.site.launcher, [*t.site.argv, "run", "-b", bundle, ID], ["connect"]) as run:
            run.advance()
            t.run("pause").ok()
            run.release()
            for _ in range(2):  # Each takes as long as `run` would to give up.
                check_failed(t.site.redoubt("diff", ID))
            t.run("resume").ok()
            run.finish().ok()


def test_a_copy_fails_and_can_be_repeated() -> None:
    with trial(TRAP, governed=False) as t:
        t.prepare("resume")
        copy = "cp", t.site.folder / "brief", f"{ID}:/tmp"
        check_failed(t.site.redoubt(*copy))
        t.run("resume").ok()
        check_equal(t.site.redoubt("exec", ID, "ls", "/tmp").ok(), "")
        t.site.redoubt(*copy).ok()
        check_equal(t.site.redoubt("exec", ID, "ls", "/tmp").ok(), "brief\n")


def test_an_exec_fails_and_its_program_never_runs() -> None:
    with trial(TRAP, governed=False) as t:
        t.prepare("exec")
        for command in ["exec"], ["exec", "--timeout", "10m"]:
            check_failed(paused_at(t, "sendmsg", [*command, ID, "touch", "/tmp/ran"]))
            t.run("resume").ok()
            wait_until(lambda: not t.helper("timer"), "no watchdog is left")
            check_equal(t.site.redoubt("exec", ID, "ls", "/tmp").ok(), "")


def test_a_checkpoint_fails_leaves_no_file_and_can_be_repeated() -> None:
    with trial(TRAP, governed=False) as t:
        for earlier in 0, 1:  # As it asks, and as it hands over the first file.
            t.prepare("checkpoint")
            check_failed(paused_at(t, "sendmsg", t.words("save"), earlier))
            check_equal(os.listdir(t.site.folder / "saved"), [])
            t.run("checkpoint").ok()
            t.site.check_nothing_is_left()


def test_an_exec_in_a_member_names_its_paused_pod() -> None:
    with pod.started(TRAP) as p:
        member = p.add()
        TRAP("pause", p.sandbox.id).ok()
        check_failed(TRAP("exec", member.id, "true"), "the container's pod has been paused")
        check_failed(TRAP("diff", member.id), "the container's pod has been paused")
        TRAP("resume", p.sandbox.id).ok()
        p.sh(member, "true")
