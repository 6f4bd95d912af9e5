"""fuse.py FOLDER [OP]: mounts a file system with one file, `file`, and serves it.

To stop this process is to have a mount that does not answer. It prints a line once it is
ready, another whenever the file has been closed for good, and whatever is written to the file.
It stops itself before it answers the first OP that a Sentry asks about the file.
"""

import ctypes
import errno
import os
import signal
import stat
import struct
import sys
from pathlib import Path

LOOKUP, GETATTR, SETATTR, OPEN, READ, WRITE = 1, 3, 4, 14, 15, 16
STATFS, RELEASE, FLUSH, INIT = 17, 18, 25, 26
UNANSWERED = 2, 36, 42  # FORGET, INTERRUPT and BATCH_FORGET.
ROOT, FILE = 1, 2
TEXT = b"served\n"
DIRECT_IO = 1
WRITE_HEADER = 40
REQUEST = struct.Struct("IIQQ8xI4x")


def attributes(node: int) -> bytes:
    mode = (stat.S_IFDIR if node == ROOT else stat.S_IFREG) | 0o755
    return struct.pack("QQ44xII20x", node, len(TEXT), mode, 1)


def serve(op: int, node: int, body: bytes) -> bytes | int:
    """The reply, or an errno. Nothing may be cached, but for a file that is opened to be written."""
    if op == INIT:
        return struct.pack("II12xI40x", 7, 31, 4096)
    if op == LOOKUP:
        return struct.pack("Q32x", FILE) + attributes(FILE) if body == b"file\0" else errno.ENOENT
    if op == READ:
        return TEXT[struct.unpack_from("8xQ", body)[0] :]
    if op == OPEN:
        return struct.pack("QI4x", 0, 0 if body[0] & os.O_ACCMODE else DIRECT_IO)
    if op == WRITE:
        return struct.pack("I4x", os.write(1, body[WRITE_HEADER:]))
    replies = {
        GETATTR: bytes(16) + attributes(node),
        SETATTR: bytes(16) + attributes(node),
        STATFS: bytes(80),
        RELEASE: b"",
        FLUSH: b"",
    }
    return replies.get(op, errno.ENOSYS)


def is_sentry(thread: int) -> bool:
    return Path(f"/proc/{thread}/comm").read_text() == "redoubt-sentry\n"


def main() -> None:
    stops_at = [int(op) for op in sys.argv[2:]]
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    assert ctypes.CDLL(None).mount(b"test", sys.argv[1].encode(), b"fuse", 0, options) == 0
    print(flush=True)
    while True:
        request = os.read(device, 1 << 17)
        _, op, unique, node, asker = REQUEST.unpack_from(request)
        if op in UNANSWERED:
            continue
        if op in stops_at and node == FILE and is_sentry(asker):
            stops_at.remove(op)
            signal.raise_signal(signal.SIGSTOP)
        reply = serve(op, node, request[REQUEST.size :])
        error, body = (-reply, b"") if isinstance(reply, int) else (0, reply)
        os.write(device, struct.pack("IiQ", 16 + len(body), error, unique) + body)
        if op == RELEASE:
            print(flush=True)


if __name__ == "__main__":
    main()
