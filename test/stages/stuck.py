"""A process that cannot exit, under `do` and the shim."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from e2e.containerd import await_status, execute, status_of
from e2e.deleting import HOLDER, await_nothing_left
from harness import host, network, oci, proc
from harness.checks import check_contains, check_equal, wait_until
from harness.containerd import own_containerd, run_flags, task, wait_until_none
from harness.remote import fuse_mount, stall, threads_of, waits_for_fuse
from harness.site import ID, site_for

TRAP = oci.redoubt_on("trap")
IS_OPEN = "test", "-e", "/dev/shm/open"


def test_a_foreground_do_is_deleted_and_ends_once_the_mount_answers() -> None:
    with site_for(TRAP) as site, ThreadPoolExecutor(1) as thread, fuse_mount(site) as server:
        flags = "--name", ID, "--rw", f"{site.folder}/remote:/opt/remote"
        do = thread.submit(site.redoubt, "do", *flags, "sh", "-c", HOLDER, timeout=180)
        wait_until(lambda: not site.redoubt("exec", ID, *IS_OPEN).status, "the file is open")
        stall(server)
        site.redoubt("kill", ID, "USR1").ok()
        wait_until(lambda: waits_for_fuse(site), "the Sentry waits")
        done = site.redoubt("delete", "--force", ID)
        check_equal((done.status, "cannot exit" in done.stderr, site.states()), (0, True, []))
        check_equal(site.redoubt("do", "--name", ID, "echo", "next").ok(), "next\n")
        server.send_signal(signal.SIGCONT)
        assert do.result().status in (128 + signal.SIGKILL, 128 + signal.SIGUSR1), do.result()
        site.check_delete_cleans_up(mounts=1)


def test_a_detached_do_is_deleted_and_its_keeper_ends_once_the_mount_answers() -> None:
    with site_for(TRAP) as site, fuse_mount(site) as server:
        flags = "--name", ID, "--rw", f"{site.folder}/remote:/opt/remote"
        site.redoubt("do", "--detach", *flags, "sh", "-c", HOLDER).ok()
        wait_until(lambda: not site.redoubt("exec", ID, *IS_OPEN).status, "the file is open")
        stall(server)
        done = site.redoubt("delete", "--force", ID)
        check_contains(done.stderr, "cannot exit")
        check_equal((done.status, site.states()), (0, []))
        server.send_signal(signal.SIGCONT)
        await_nothing_left(site, mounts=1)


def test_the_shim_goes_on_answering_and_leaves_nothing_once_the_mount_does() -> None:
    with own_containerd() as box:
        (folder := box.folder / "home/remote").mkdir()
        program = host.PROJECT / "test/harness/fuse.py"
        with network.background(*box.argv(sys.executable, "-ISB", program, folder)) as launcher:
            assert launcher.stdout and launcher.stdout.readline(), "FUSE cannot be mounted"
            [server] = (p.pid for p in box.processes() if p.command.startswith(sys.executable))
            flags = [*run_flags(box), "--mount", f"type=bind,src={folder},dst=/opt/remote,options=bind"]
            with task(box, flags, "sh", "-c", HOLDER) as name:
                wait_until(lambda: not execute(box, name, *IS_OPEN).status, "the file is open")
                proc.stop(server)
                try:
                    box.ctr("task", "kill", "--signal", "KILL", name).ok()
                    wait_until(lambda: any_waits_for_fuse({p.pid for p in box.processes()}), "it waits")
                    check_equal(status_of(box, name), "RUNNING")
                finally:
                    os.kill(server, signal.SIGCONT)
                await_status(box, name, "STOPPED")
            wait_until_none(box, [name])


def any_waits_for_fuse(pids: set[int]) -> bool:
    return any("request_wait_answer" in where for where in threads_of(pids, "wchan"))
