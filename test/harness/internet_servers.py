"""internet_servers.py FOLDER: the far side of harness.internet. It notes all that it hears."""

import json
import socket
import ssl
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

FOLDER = Path(sys.argv[1])
ZONE: dict[str, list[str]] = json.loads((FOLDER / "zone.json").read_text())
HEARD = (FOLDER / "heard").open("ab", buffering=0)
FAMILIES = {1: socket.AF_INET, 28: socket.AF_INET6}


def note(text: str) -> None:
    HEARD.write(f"{text}\n".encode())


def answer(query: bytes) -> bytes:
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode("latin-1"))
        at += 1 + query[at]
    name, kind, end = ".".join(labels), int.from_bytes(query[at + 1 : at + 3]), at + 5
    note(f"dns {name} {kind}" + (f" {query[end:]!r}" if query[end:] else ""))
    known = ZONE.get(name.lower(), ZONE.get(".".join(["*", *labels[1:]])))
    found = [
        socket.inet_pton(FAMILIES[kind], address)
        for address in known or []
        if kind == (28 if ":" in address else 1)
    ]
    head = query[:2] + struct.pack("!5H", 0x8180 if known else 0x8183, 1, len(found), 0, 0)
    records = (struct.pack("!3HIH", 0xC00C, kind, 1, 60, len(data)) + data for data in found)
    return head + query[12:end] + b"".join(records)


def echo_datagram(data: bytes) -> bytes:
    note(f"udp {data[:40]!r}")
    return data


def echo(connection: socket.socket) -> None:
    note("tcp")
    while data := connection.recv(65536):
        connection.sendall(data)


def greet_and_reset(connection: socket.socket) -> None:
    connection.sendall(b"hello\n")
    connection.recv(1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def http(connection: socket.socket) -> None:
    """Answers each request with its Host."""
    host = b""
    for line in connection.makefile("rb"):
        if line.lower().startswith(b"host:"):
            host = line[5:].strip()
            note(f"http {host.decode()}")
        elif not line.strip():
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(host), host))


def tls_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(FOLDER / "cert.pem", FOLDER / "key.pem")
    context.sni_callback = lambda connection, name, context: note(f"tls {name}")
    return context


def serve_streams(port: int, serve: Callable[[socket.socket], None]) -> None:
    def serve_one(connection: socket.socket) -> None:
        with connection, suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            serve(connection)

    def accept() -> None:
        while True:
            threading.Thread(target=serve_one, args=listener.accept()[:1]).start()

    listener = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    threading.Thread(target=accept).start()


def serve_datagrams(port: int, reply: Callable[[bytes], bytes]) -> None:
    def serve() -> None:
        while True:
            data, sender = server.recvfrom(65536)
            server.sendto(reply(data), sender)

    server = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    server.bind(("::", port))
    threading.Thread(target=serve).start()


def main() -> None:
    usual, choosy = tls_context(), tls_context()
    choosy.set_ecdh_curve("secp384r1")
    serve_datagrams(53, answer)
    for port in (7, 443):
        serve_datagrams(port, echo_datagram)
    serve_streams(7, echo)
    serve_streams(22, greet_and_reset)
    for port in (80, 8080):
        serve_streams(port, http)
    serve_streams(443, lambda plain: http(usual.wrap_socket(plain, server_side=True)))
    serve_streams(8443, lambda plain: http(choosy.wrap_socket(plain, server_side=True)))
    print(flush=True)


if __name__ == "__main__":
    main()
