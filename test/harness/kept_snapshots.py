"""The container that the snapshots in test/snapshots were taken of, and are restored into."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import host, oci
from harness.host import Completed
from harness.oci import Container, Runtime

VERSION_1 = host.PROJECT / "test/snapshots/version-1"
FLAGS = ("--private",)


@contextmanager
def kept_bundle(runtime: Runtime) -> Iterator[tuple[Container, Path]]:
    """With its root, which is empty. A program that is put in its /tmp is copied to a tmpfs."""
    with host.scratch() as root, host.scratch() as shared:
        (root / "tmp").mkdir()
        (shared / "file").write_text("h")
        config = oci.make_config(["/tmp/program"], root=root)
        config["root"]["readonly"] = False
        config["process"]["capabilities"] = dict.fromkeys(
            ("bounding", "effective", "permitted"), [f"CAP_{c}" for c in (*oci.CAPABILITIES, "SYS_ADMIN")]
        )
        config["linux"]["maskedPaths"] = config["linux"]["readonlyPaths"] = []
        config["mounts"] = [
            oci.mount("/tmp", "tmpfs", "size=1m,tmpcopyup"),
            oci.mount("/proc", "proc", "nosuid"),
            oci.mount("/dev", "tmpfs", "size=1m"),
            oci.mount("/dev/pts", "devpts", "newinstance,ptmxmode=0666"),
            oci.bind(shared, "/host", "rw"),
            oci.bind(shared, "/shown", "ro"),
        ]
        with runtime.bundle(config) as made:
            yield made, root


def restore_kept(image: Path, runtime: Runtime, *flags: str, timeout: float = host.TIME_LIMIT) -> Completed:
    with kept_bundle(runtime) as (made, _):
        return runtime("restore", "--image-path", image, *FLAGS, *flags, "-b", made.bundle, made.id, timeout=timeout)
