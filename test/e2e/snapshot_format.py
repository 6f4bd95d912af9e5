"""The format stays as it was released: a change that fails here takes a new version."""

import os
import random
import re
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

from harness import host, oci
from harness.checks import check_equal
from harness.kept_snapshots import VERSION_1, restore_kept
from harness.oci import Runtime
from harness.snapshot_format import Snapshot

REDOUBT = oci.redoubt_on("trap")
MANUAL = (host.PROJECT / "docs/snapshot-format.md").read_text()
FIELD = struct.Struct("<2xB?28x40s")  # The size, sign and name in a struct field.
CRASH = re.compile("sandbox's kernel|BUG|Sanitizer|runtime error|internal error|talk to the sandbox")
STUCK_SECONDS = 3


def test_a_snapshot_of_version_1_is_restored(redoubt: Runtime) -> None:
    check_equal(restore_kept(VERSION_1, redoubt, "--verify").ok(), "whole\n")


def test_it_has_nearly_every_type_of_record() -> None:
    tables = re.findall(r"^\| Type \|.*?\n\n", MANUAL, re.MULTILINE | re.DOTALL)
    cells = re.findall(r"^\| (`.*?) \|", "".join(tables), re.MULTILINE)
    documented = set(re.findall(r"`(\w+)`", " ".join(cells)))
    kept = {record.type.decode() for record in Snapshot(VERSION_1).records}
    check_equal(documented ^ kept, {"console", "process"})


def tables_in(source: Path) -> Iterator[str]:
    """As the compiler saw them, since the sign of a member comes from its type."""
    built = host.build_folder() / source.relative_to(host.PROJECT).with_suffix(".o")
    for table in re.findall(r"const struct field (\w+)\[\]", source.read_text()):
        dump = host.run(["readelf", "-x", f".rodata.{table}", built]).ok()
        data = bytes.fromhex("".join(line[13:48] for line in dump.splitlines() if line.startswith("  0x")))
        fields = [FIELD.unpack_from(data, at) for at in range(0, len(data) - FIELD.size, FIELD.size)]
        members = [name.partition(b"\0")[0].decode() + "±" * signed for size, signed, name in fields if size]
        yield f"| `{table}` | {', '.join(members)} |"


def test_the_tables_of_members_are_as_the_manual_has_them() -> None:
    built = [row for source in host.PROJECT.glob("sentry/**/*.c") for row in tables_in(source)]
    check_equal(sorted(built), sorted(re.findall(r"^\| `\w+_fields` \|.*? \|", MANUAL, re.MULTILINE)))


def damage(snapshot: Snapshot, chance: random.Random) -> str:
    kind = chance.choice(sorted({r.type for r in snapshot.records if r.head + r.body}))
    record = chance.choice([r for r in snapshot.records if r.type == kind])
    data = bytearray(record.head + record.body)
    at = chance.randrange(min(len(data), chance.choice((40, len(data)))))
    data[at] = chance.choice((0, 1, 2, data[at] ^ 1, (data[at] + 2) % 256, chance.randrange(256)))
    record.head, record.body = bytes(data[: len(record.head)]), bytes(data[len(record.head) :])
    snapshot.write()
    return f"byte {at} of {kind.decode()} {snapshot.records.index(record)} is {data[at]}"


def test_wrong_values_under_a_right_checksum_never_break_the_sentry() -> None:
    """The guest runs on, and may fail or wait for ever."""
    chance, refused = random.Random(int(os.environ.get("SEED", 1))), 0
    with host.scratch() as folder:
        whole = Snapshot(Path(shutil.copytree(VERSION_1, folder / "copy")))
        for _ in range(int(os.environ.get("ROUNDS", 120))):
            whole.write()
            what = damage(Snapshot(whole.folder), chance)
            done = restore_kept(whole.folder, REDOUBT, timeout=STUCK_SECONDS)
            assert not CRASH.search(done.stderr), f"{what}: {done.stderr}"
            refused += "the snapshot is corrupt" in done.stderr
    assert refused
