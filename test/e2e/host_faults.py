"""A host that fails: killed processes, racing commands, full disks and a mount that does not answer.

The first two are tried at the stages where most can go wrong; stages/every.py tries them at all.
"""

import os
import select
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness import host, network, oci
from harness.checks import Skip, check_contains, check_equal, wait_until
from harness.faults import HELPERS, RUNTIME, check_explained, kill_and_wait, trial
from harness.oci import Runtime
from harness.remote import fuse_mount, stall, waits_for_fuse
from harness.site import ID, Site, fill, site_for

TRAP = oci.redoubt_on("trap")
IDLE = ["sleep", "infinity"]
READ = "exec", ID, "cat", "/opt/remote/file"
NO_SPACE = "no space left on device"


def last(stages: list[str], call: str) -> int:
    return max(i for i, name in enumerate(stages) if name == call)


def test_delete_cleans_up_after_a_runtime_that_was_killed() -> None:
    with trial(TRAP, governed=False) as t:
        create, delete = t.stages("create"), t.stages("delete")
        for stage in last(create, "mkdir"), create.index("sendmsg"), last(create, "sendmsg"):
            t.strike(RUNTIME, "create", stage)
        for stage in delete.index("rmdir") + 1, last(delete, "unlinkat"), last(delete, "rmdir"):
            t.strike(RUNTIME, "delete", stage)


def test_delete_cleans_up_after_a_helper_that_was_killed() -> None:
    with trial(TRAP) as t:
        for victim in HELPERS:
            assert t.strike(victim, "start", 0), victim


def test_a_restore_whose_broker_cannot_start_says_why() -> None:
    with trial(TRAP) as t:
        t.prepare("restore")
        (t.site.folder / "keys/key").write_text("")
        done = t.run("restore")
        check_explained(done)
        check_contains(done.stderr, "keys/key")
        t.site.check_nothing_is_left()


def test_commands_that_race_leave_a_whole_container_or_none() -> None:
    with trial(TRAP, governed=False) as t:
        create = t.stages("create")
        for stage in last(create, "mkdir"), create.index("sendmsg"):
            t.race(["delete", "create"], "create", stage)
        t.race(["delete", "create"], "delete", 0)


def test_a_pause_holds_up_no_signal_and_spares_a_successor() -> None:
    with trial(TRAP, governed=False) as t:
        t.race(["pause"], "kill gently", 0)
        # By its lock it has chosen a container. A sanitizer's start makes stages before that.
        t.race(["delete", "create"], "pause", t.stages("pause").index("flock"))


def test_a_pause_under_the_old_freezer_saves_nobody_from_death() -> None:
    with trial(TRAP, governed=False) as t:
        t.site.use_old_freezer()
        t.race(["pause"], "delete", 0)
        t.race(["pause"], "kill", 0)


def test_a_paused_broker_whose_sentry_was_killed_is_thawed_to_finish_its_work() -> None:
    with trial(TRAP) as t, t.at("delete paused", -1) as delete:
        t.kill_helpers("sentry")
        while delete.stage != "write":
            assert delete.advance(), "nothing is thawed"
        assert t.helper("broker")
        delete.release()
        delete.finish().ok()


def start(site: Site, config: oci.Config) -> None:
    site.redoubt("create", "--bundle", site.bundle(config), ID).ok()
    site.redoubt("start", ID).ok()


def test_a_full_state_folder_is_named_and_stops_no_delete() -> None:
    with site_for(TRAP) as site:
        site.small_disk(site.root, "size=64k,nr_inodes=12")
        bundle, disk = site.bundle(oci.make_config(IDLE)), site.seen(site.root)
        ballast = fill(disk).rename(disk / "@ballast")
        while (done := site.redoubt("create", "--bundle", bundle, ID)).status:
            check_contains(done.stderr, NO_SPACE)
            site.check_nothing_is_left(mounts=1)
            os.truncate(ballast, ballast.stat().st_size - 4096)
        assert ballast.stat().st_size < 64 << 10
        fill(disk).rename(disk / "@more")
        site.redoubt("start", ID).ok()
        site.redoubt("exec", ID, "true").ok()
        site.check_delete_cleans_up(mounts=1)


def test_a_state_folder_without_inodes_is_named() -> None:
    with site_for(TRAP) as site:
        site.small_disk(site.root, "size=1m,nr_inodes=1")
        bundle, inodes = site.bundle(oci.make_config(IDLE)), 1
        while (done := site.redoubt("create", "--bundle", bundle, ID)).status:
            check_contains(done.stderr, NO_SPACE)
            site.check_nothing_is_left(mounts=1)
            inodes += 1
            site("mount", "-o", f"remount,nr_inodes={inodes}", site.root).ok()
        assert inodes > 1
        site.check_delete_cleans_up(mounts=1)


FILLER = """cd "$0"; echo kept >first; ! cat /dev/zero >big; ! echo more >second
    rm big; echo again >second; cat first second"""


def test_a_full_mount_is_an_errno_and_passes(redoubt: Runtime) -> None:
    with site_for(redoubt) as site:
        site.small_disk(site.folder / "disk", "size=256k")
        start(site, oci.make_config(IDLE, [oci.bind(site.folder / "disk", "/opt/disk", "rw")]))
        done = site.redoubt("exec", ID, "bash", "-ec", FILLER, "/opt/disk")
        check_equal((done.ok(), done.stderr.lower().count(NO_SPACE)), ("kept\nagain\n", 2))
        site.check_delete_cleans_up(mounts=1)


REFILLER = """
import os
os.chdir("/opt/disk")
log, free = os.open("log", os.O_WRONLY | os.O_CREAT), os.statvfs(".").f_bfree
uses = {
    "write": lambda: os.pwrite(log, b"x", 0),
    "allocate": lambda: os.posix_fallocate(log, 0, 1),
    "link": lambda: (os.symlink("x" * 999, "link"), os.unlink("link")),
    "count": lambda: os.statvfs(".").f_bfree == free or exit("the space is still counted"),
}
for name, use in uses.items():
    for _ in range(20):
        with open("big", "wb") as big:
            big.write(bytes(free * 4096))
        os.unlink("big")
        use()
        os.ftruncate(log, 0)
    print(name)
"""


def test_a_removed_file_gives_its_space_back_at_once(redoubt: Runtime) -> None:
    for size in "8k", "4m":  # The gofer hears of a small file later, and of a large one at once.
        with site_for(redoubt) as site:
            site.small_disk(site.folder / "disk", f"size={size}")
            disk = oci.bind(site.folder / "disk", "/opt/disk", "rw")
            start(site, oci.make_config(IDLE, [disk]))
            done = site.redoubt("exec", ID, "python3", "-c", REFILLER)
            check_equal(done.ok().split(), ["write", "allocate", "link", "count"])


def test_a_full_disk_under_the_layer_is_an_errno_and_passes(redoubt: Runtime) -> None:
    root = ("--rootfs", host.debian_root())
    script = """cd /; echo kept >first; ! cat /dev/zero >big; ! echo x >>/usr/bin/perl
        perl -e 'print "whole\\n"'; rm big; head -c 1M /dev/zero >second; cat first"""
    with site_for(redoubt) as site:
        site("mount", "-t", "tmpfs", "-o", "size=2m", "small", "/var/tmp").ok()
        done = site.redoubt("do", *root, "bash", "-ec", script)
        check_equal((done.ok(), done.stderr.lower().count(NO_SPACE)), ("whole\nkept\n", 2))
        site.check_nothing_is_left()


# `syncfs` comes first, or it would make up for the others.
WRITER = """
import ctypes, mmap, os
os.chdir("/opt/disk")
text = b"synced!" * 999
os.write(source := os.open("source", os.O_RDWR | os.O_CREAT), text)
def mapped(fd):
    os.ftruncate(fd, len(text))
    (memory := mmap.mmap(fd, 0)).write(text)
    return memory
def piped():
    os.write((ends := os.pipe())[1], text)
    return ends[0]
ways = dict(
    syncfs=(0, lambda fd: (os.write(fd, text), ctypes.CDLL(None).syncfs(fd))),
    fsync=(0, lambda fd: (os.write(fd, text), os.fsync(fd))),
    fdatasync=(0, lambda fd: (os.write(fd, text), os.fdatasync(fd))),
    reader=(0, lambda fd: (os.write(fd, text), os.fsync(os.open("draft", os.O_RDONLY)))),
    mapped=(0, lambda fd: (mapped(fd), os.fsync(fd))),
    msync=(0, lambda fd: mapped(fd).flush()),
    O_SYNC=(os.O_SYNC, lambda fd: os.write(fd, text)),
    O_DSYNC=(os.O_DSYNC | os.O_APPEND, lambda fd: os.write(fd, text)),
    RWF_SYNC=(0, lambda fd: os.pwritev(fd, [text], 0, os.RWF_SYNC)),
    RWF_DSYNC=(0, lambda fd: os.pwritev(fd, [text], 0, os.RWF_DSYNC)),
    sendfile=(os.O_SYNC, lambda fd: os.sendfile(fd, source, 0, len(text))),
    splice=(os.O_SYNC, lambda fd: os.splice(piped(), fd, len(text))),
    copy=(os.O_SYNC, lambda fd: os.copy_file_range(source, fd, len(text), 0)),
)
for name, (flags, write) in ways.items():
    write(os.open("draft", os.O_RDWR | os.O_CREAT | flags))
    os.rename("draft", name)
os.fsync(os.open(".", os.O_RDONLY))
print(*ways, flush=True)
os.read(os.pipe()[0], 1)
"""


@contextmanager
def journalled_disk(site: Site) -> Iterator[tuple[Path, Path]]:
    """A mounted ext4 that commits only when it is told to, and its image."""
    image, disk = site.folder / "image", site.folder / "disk"
    disk.mkdir()
    host.run(["mkfs.ext4", "-q", image, "4M"]).ok()
    if site("mount", "-o", "loop,commit=600,noauto_da_alloc", image, disk).status:
        raise Skip("no loop device can be mounted")
    yield disk, image


def test_what_was_synced_outlasts_the_sandbox_and_the_hosts_cache(redoubt: Runtime) -> None:
    """A copy of the image is what a loss of power would leave."""
    with site_for(redoubt) as site, journalled_disk(site) as (disk, image):
        config = oci.make_config(["python3", "-Sc", WRITER], [oci.bind(disk, "/opt/disk", "rw")])
        with network.background(
            *site.redoubt.argv, "run", "--bundle", site.bundle(config), ID
        ) as run:
            assert run.stdout and (ways := run.stdout.readline().decode().split())
            for pid in site.pids():
                kill_and_wait(pid)
        after = site.folder / "after"
        after.mkdir()
        host.run(["cp", image, f"{image}.after"]).ok()
        site("mount", "-o", "loop", f"{image}.after", after).ok()
        found = {path.name: path.read_bytes() for path in site.seen(after).iterdir() if path.is_file()}
        check_equal([way for way in ways if found.get(way) != b"synced!" * 999], [])
        site.check_delete_cleans_up(mounts=2)


def start_on_mount(site: Site, args: list[str]) -> None:
    start(site, oci.make_config(args, [oci.bind(site.folder / "remote", "/opt/remote")]))


def test_a_mount_that_does_not_answer_holds_up_only_its_users(redoubt: Runtime) -> None:
    with site_for(redoubt) as site, ThreadPoolExecutor(1) as thread, fuse_mount(site) as server:
        start_on_mount(site, IDLE)
        check_equal(site.redoubt(*READ).ok(), "served\n")
        assert select.select([server.stdout], [], [], 30)[0], "the cache keeps the file open"
        stall(server)
        reader = thread.submit(site.redoubt, *READ)
        wait_until(lambda: waits_for_fuse(site), "the reader waits")
        check_equal(
            site.redoubt("exec", ID, "head", "-c5", "/etc/passwd", timeout=40).ok(), "root:"
        )
        site.redoubt("kill", ID, "TERM").ok()
        site.check_delete_cleans_up(mounts=1)
        check_equal(reader.result().status, 137)


def test_a_create_that_waits_for_a_mount_can_be_deleted() -> None:
    with site_for(TRAP) as site, ThreadPoolExecutor(1) as thread, fuse_mount(site) as server:
        bundle = site.bundle(
            oci.make_config(IDLE, [oci.bind(site.folder / "remote/file", "/opt/file")])
        )
        stall(server)
        create = thread.submit(site.redoubt, "create", "--bundle", bundle, ID)
        wait_until(lambda: waits_for_fuse(site), "it waits")
        site.check_delete_cleans_up(mounts=1)
        assert create.result().status
        check_explained(create.result())
