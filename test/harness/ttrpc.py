"""Just enough of ttrpc and of protocol buffers to talk to a shim."""

import socket
import struct
from dataclasses import dataclass
from pathlib import Path

from harness import host

Fields = dict[int, int | str | bytes]
HEADER = struct.Struct(">IIBB")
REQUEST, RESPONSE = 1, 2
INVALID, DEADLINE, NOT_FOUND, EXISTS, EXHAUSTED, PRECONDITION, UNIMPLEMENTED = 3, 4, 5, 6, 8, 9, 12


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def encode(fields: Fields) -> bytes:
    packed = b""
    for number, value in fields.items():
        if isinstance(value, int):
            packed += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            packed += varint(number << 3 | 2) + varint(len(data)) + data
    return packed


def take_varint(data: bytes) -> tuple[int, bytes]:
    length = next(i for i, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(data[:length])), data[length:]


class Message:
    """Numbers and nested messages by their fields' numbers. What is absent is 0 or empty."""

    def __init__(self, data: bytes) -> None:
        self.numbers: dict[int, int] = {}
        self.parts: dict[int, bytes] = {}
        while data:
            key, data = take_varint(data)
            value, data = (8, data) if key & 7 == 1 else take_varint(data)
            if key & 7 == 0:
                self.numbers[key >> 3] = value
            else:
                self.parts[key >> 3], data = data[:value], data[value:]

    def number(self, field: int) -> int:
        return self.numbers.get(field, 0)

    def text(self, field: int) -> str:
        return self.parts.get(field, b"").decode()

    def part(self, field: int) -> "Message":
        return Message(self.parts.get(field, b""))


@dataclass(frozen=True)
class Reply:
    stream: int
    code: int
    text: str
    payload: Message

    def ok(self) -> Message:
        assert self.code == 0, f"code {self.code}: {self.text}"
        return self.payload


def request(method: str, payload: bytes, timeout_ns: int = 0, version: int = 2) -> bytes:
    return encode({1: f"containerd.task.v{version}.Task", 2: method, 3: payload, 4: timeout_ns})


class Client:
    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(host.TIME_LIMIT)
        self.socket.connect(str(path))
        self.reader = self.socket.makefile("rb")
        self.stream = -1

    def send(self, body: bytes, kind: int = REQUEST, length: int | None = None) -> int:
        self.stream += 2
        self.socket.sendall(HEADER.pack(length or len(body), self.stream, kind, 0) + body)
        return self.stream

    def receive(self) -> Reply:
        length, stream, kind, _ = HEADER.unpack(self.reader.read(HEADER.size))
        assert kind == RESPONSE
        body = Message(self.reader.read(length))
        return Reply(stream, body.part(1).number(1), body.part(1).text(2), body.part(2))

    def call(self, method: str, fields: Fields) -> Reply:
        self.send(request(method, encode(fields)))
        return self.receive()

    def close(self) -> None:
        self.reader.close()
        self.socket.close()
