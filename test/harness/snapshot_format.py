"""Reads and rewrites a snapshot's files, by docs/snapshot-format.md alone."""

import io
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MANIFEST = "redoubt-snapshot.json"


def number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value // 128)


def blob(data: bytes) -> bytes:
    return number(len(data)) + data


def read_number(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * read_number(stream)


def read_blob(stream: io.BytesIO) -> bytes:
    return stream.read(read_number(stream))


@dataclass
class Record:
    type: bytes
    head: bytes
    body: bytes


class Snapshot:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_text())
        self.records: list[Record] = []
        stream = io.BytesIO(self.file(0).read_bytes())
        types: list[bytes] = []
        while index := read_number(stream):
            if index > len(types):
                types.append(read_blob(stream).removesuffix(b"\0"))
            self.records.append(Record(types[index - 1], read_blob(stream), read_blob(stream)))
        self.order = stream.read()

    def file(self, index: int) -> Path:
        return self.folder / f"redoubt-part.{self.manifest['generation']:08x}.{index}"

    def largest_file(self) -> Path:
        return max(map(self.file, range(len(self.manifest["files"]))), key=lambda f: f.stat().st_size)

    def write(self) -> None:
        """With the right size and checksum."""
        types: list[bytes] = []
        state = b""
        for record in self.records:
            is_new = record.type not in types
            types += [record.type] if is_new else []
            state += number(types.index(record.type) + 1)
            state += blob(record.type + b"\0") if is_new else b""
            state += blob(record.head) + blob(record.body)
        state += number(0) + self.order
        self.file(0).write_bytes(state)
        self.manifest["files"][0] = {"size": len(state), "crc32": zlib.crc32(state)}
        (self.folder / MANIFEST).write_text(json.dumps(self.manifest, indent=1) + "\n")

    def require_of_processor(self, instructions: str, registers: int) -> None:
        stream = io.BytesIO(self.records[0].head)
        read_blob(stream)
        read_number(stream)
        self.records[0].head = blob(f"{instructions}\0".encode()) + number(registers) + stream.read()
