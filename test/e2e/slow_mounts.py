"""The Sentry waits for a mount's server without the kernel lock, so the other tasks go on."""

from concurrent.futures import ThreadPoolExecutor
from signal import SIGCONT

from e2e.host_faults import IDLE, TRAP, start
from harness import fuse, oci, proc
from harness.checks import check_equal, wait_until
from harness.remote import fuse_mount
from harness.site import ID, site_for


def check_holds_up_only_its_caller(op: int, script: str) -> None:
    with site_for(TRAP) as site, ThreadPoolExecutor(1) as thread, fuse_mount(site, op) as server:
        start(site, oci.make_config(IDLE, [oci.bind(site.folder / "remote", "/opt/remote", "rw")]))
        caller = thread.submit(site.redoubt, "exec", ID, "sh", "-c", script)
        try:
            wait_until(lambda: proc.thread_states(server.pid) == {"T"}, "the Sentry has asked")
            check_equal(site.redoubt("exec", ID, "echo", "on").ok(), "on\n")
            assert not caller.done(), "the caller did not wait for the server"
        finally:
            server.send_signal(SIGCONT)
        caller.result().ok()


def test_the_attributes_of_a_file_that_was_just_found() -> None:
    check_holds_up_only_its_caller(fuse.GETATTR, "test -e /opt/remote/file")


def test_a_close_after_writing() -> None:
    check_holds_up_only_its_caller(fuse.FLUSH, ": >>/opt/remote/file")


def test_an_exit_with_a_file_open_for_writing() -> None:
    check_holds_up_only_its_caller(fuse.FLUSH, "exec 3>>/opt/remote/file")
