"""Snapshots that are damaged or do not fit, and checkpoints that fail."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import host, oci
from harness.checks import check_contains, check_equal
from harness.host import Completed
from harness.oci import Config, Runtime
from harness.snapshot import checkpoint, interpreter, interpreter_config, saved
from harness.snapshot_format import MANIFEST, Snapshot

REDOUBT = oci.redoubt_on("trap")


def restore(image: Path, *flags: str, config: Config | None = None) -> Completed:
    with REDOUBT.bundle(config or interpreter_config()) as made:
        done = REDOUBT("restore", "--image-path", image, *flags, "--bundle", made.bundle, made.id)
        check_contains(REDOUBT("state", made.id).stderr, "does not exist")
        return done


def check_refused(done: Completed, reason: str) -> None:
    check_contains(done.stderr, reason)
    check_equal((done.status, len(done.stderr.splitlines())), (1, 1))


@contextmanager
def copy_of(image: Path) -> Iterator[Snapshot]:
    with host.scratch() as folder:
        yield Snapshot(Path(shutil.copytree(image, folder / "copy")))


def flip_a_bit(file: Path) -> None:
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def test_damage_is_named() -> None:
    with saved(REDOUBT, "data = b'a' * 2**24") as image:
        check_refused(restore(image.parent), "there is no snapshot")
        with copy_of(image) as copy:
            flip_a_bit(copy.largest_file())
            restore(copy.folder).ok()
            check_refused(restore(copy.folder, "--verify"), "has the wrong checksum")
            os.truncate(copy.largest_file(), 2**23)
            check_refused(restore(copy.folder), "the snapshot is cut short")
            copy.largest_file().unlink()
            check_refused(restore(copy.folder), "is missing")
            flip_a_bit(copy.file(0))
            check_refused(restore(copy.folder), "the snapshot is corrupt")
            copy.file(0).unlink()
            copy.file(0).symlink_to(Snapshot(image).file(0))
            check_refused(restore(copy.folder), "is no regular file")
            os.truncate(copy.folder / MANIFEST, 40)
            check_refused(restore(copy.folder), "corrupt or cut short")


def test_only_the_owners_regular_files_are_opened() -> None:
    with saved(REDOUBT) as image:
        os.chown(Snapshot(image).largest_file(), 4321, 4321)
        check_refused(restore(image), "has another owner")
        (image / MANIFEST).unlink()
        os.mkfifo(image / MANIFEST)
        check_refused(restore(image), "is no regular file")


def test_a_newer_version_and_a_missing_cpu_feature_are_named() -> None:
    with saved(REDOUBT) as image:
        snapshot = Snapshot(image)
        # No processor has both.
        snapshot.require_of_processor("sse4_2 avx512er xop", 3)
        snapshot.write()
        done = restore(image)
        check_refused(done, "which this one lacks")
        assert "with avx512er," in done.stderr or "with xop," in done.stderr
        snapshot.require_of_processor("", 1 << 40)
        snapshot.write()
        check_refused(restore(image), "vector registers that this one lacks")
        (image / MANIFEST).write_text(json.dumps({"version": 2, "files": "in another way"}))
        check_refused(restore(image), "the snapshot has version 2")


def test_a_changed_root_is_named() -> None:
    with host.scratch() as folder:
        root, image = folder / "root", folder / "image"
        root.mkdir()
        shutil.copy(host.debian_root() / "bin/busybox", root)
        config = oci.make_config(["/busybox", "sleep", "1000"], root=root)
        config["root"]["readonly"] = False
        with REDOUBT.started(config) as made:
            REDOUBT("checkpoint", "--image-path", image, made.id).ok()
        with open(root / "busybox", "ab") as program:
            program.write(b"a later release")
        check_refused(restore(image, config=config), "busybox")
        (root / "busybox").unlink()
        check_refused(restore(image, config=config), "busybox")


@contextmanager
def small_disk(options: str) -> Iterator[Path]:
    with host.scratch() as folder:
        host.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder]).ok()
        try:
            yield folder
        finally:
            host.run(["umount", "--lazy", folder]).ok()


def test_a_full_disk_leaves_the_last_snapshot_and_the_original(redoubt: Runtime) -> None:
    with small_disk("size=24m") as image, interpreter(redoubt) as python:
        python.do("data = b'first'")
        checkpoint(redoubt, python, image, "--leave-running").ok()
        files = sorted(os.listdir(image))
        python.do("data = b'x' * 2**25")
        check_refused(checkpoint(redoubt, python, image), "no space left on device")
        check_equal((python("len(data)"), sorted(os.listdir(image))), (str(2**25), files))
        with interpreter(redoubt, None, image, "--verify") as copy:
            check_equal(copy("data"), "b'first'")


def test_a_checkpoint_that_is_killed_leaves_both_whole() -> None:
    with host.scratch() as image, interpreter(REDOUBT) as python:
        python.do("data = b'first'")
        checkpoint(REDOUBT, python, image, "--leave-running").ok()
        files = set(os.listdir(image))
        python.do("data = b'x' * 2**25")
        # It gets no further than its first attempt to make what was written last.
        stop = ["strace", "-o", "/dev/null", "-e", "inject=fsync:signal=KILL"]
        argv = [*stop, *REDOUBT.argv, "checkpoint", "--image-path", str(image), python.container.id]
        check_equal(host.run(argv).status, -9)
        assert set(os.listdir(image)) > files
        # And this one no further than the second file that the Sentry asks for.
        argv[4] = "inject=sendmsg:signal=KILL:when=3"
        check_equal(host.run(argv).status, -9)
        check_equal(python("len(data)"), str(2**25))
        with interpreter(REDOUBT, None, image, "--verify") as copy:
            check_equal(copy("data"), "b'first'")
        checkpoint(REDOUBT, python, image).ok()
        check_equal((len(os.listdir(image)), set(os.listdir(image)) & files), (len(files), {MANIFEST}))


def test_a_snapshot_in_a_noexec_folder_runs_its_code(redoubt: Runtime) -> None:
    setup = ["import ctypes, mmap", "page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)"]
    setup += ["page.write(bytes.fromhex('b82a000000c3'))"]  # It returns 42.
    setup += ["address = ctypes.addressof(ctypes.c_char.from_buffer(page))"]
    with small_disk("size=64m,noexec") as image, interpreter(redoubt) as python:
        python.do(*setup)
        checkpoint(redoubt, python, image).ok()
        with interpreter(redoubt, None, image) as copy:
            check_equal(copy("ctypes.CFUNCTYPE(ctypes.c_int)(address)()"), "42")


def test_a_file_with_the_snapshots_inode_number_is_not_taken_for_it() -> None:
    """Each new tmpfs counts its inodes from the start."""
    redoubt = oci.redoubt_on("trap")
    with small_disk("size=64m") as image:
        with interpreter(redoubt) as python:
            python.do("import mmap", "old = mmap.mmap(-1, 2**24, mmap.MAP_PRIVATE); old[:] = b'x' * len(old)")
            checkpoint(redoubt, python, image).ok()
        with interpreter(redoubt, None, image) as copy:
            copy.do("old.close()", "files = [open(f'/tmp/{i}', 'wb+') for i in range(12)]")
            copy.do("maps = [f.truncate(2**20) and mmap.mmap(f.fileno(), 0, mmap.MAP_PRIVATE) for f in files]")
            copy.do("for m in maps: m.madvise(mmap.MADV_DONTNEED)")
