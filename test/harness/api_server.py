"""api_server.py FOLDER: a service on ports 80 and 443 that repeats what it is sent.

It appends each request to FOLDER/seen, and prints a line when it is ready.
"""

import base64
import gzip
import hashlib
import json
import select
import ssl
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from typing import Any

FOLDER = Path(sys.argv[1])
WEBSOCKET_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
released = threading.Semaphore(0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args: Any) -> None:
        pass

    @property
    def key(self) -> bytes:
        return self.headers.get("Authorization", "").encode()

    def pieces(self) -> Iterator[bytes]:
        yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            yield self.rfile.read(size + 2)[:size]
            if not size:
                return

    def start(self, status: int, **headers: object) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def reply(self, body: bytes, status: int = 200, **headers: object) -> None:
        self.start(status, Content_Length=len(body), **headers)
        self.wfile.write(body)

    def chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def do_GET(self) -> None:
        seen = {"host": self.headers["Host"], "path": self.path, "key": self.key.decode()}
        with open(FOLDER / "seen", "a") as file:
            file.write(json.dumps(seen) + "\n")
        self.body = b"".join(self.pieces())
        getattr(self, "serve_" + (self.path.split("/")[1] or "echo"))()

    do_POST = do_GET

    def serve_echo(self) -> None:
        self.reply(self.key + b"\n", X_Key=self.key.decode())

    def serve_bytes(self) -> None:
        """A chunk and a TLS record for each byte."""
        self.start(200, Transfer_Encoding="chunked")
        for byte in self.key:
            self.chunk(bytes([byte]))
        self.chunk(b"")

    def serve_mirror(self) -> None:
        self.reply(self.body)

    def serve_unmeasured(self) -> None:
        self.start(200, Connection="close")
        self.wfile.write(self.key)

    def serve_events(self) -> None:
        self.start(200, Transfer_Encoding="chunked", Content_Type="text/event-stream")
        self.chunk(b"data: " + self.key + b"\n\n")
        released.acquire()
        self.chunk(b"data: last\n\n")
        self.chunk(b"")

    def serve_release(self) -> None:
        released.release()
        self.reply(b"")

    def serve_gzip(self) -> None:
        if self.path.endswith("/always") or "gzip" in self.headers.get("Accept-Encoding", ""):
            self.reply(gzip.compress(self.key), Content_Encoding="gzip")
        else:
            self.reply(self.key)

    def serve_redirect(self) -> None:
        self.reply(b"", 302, Location=f"https://{self.path.split('/')[2]}/echo")

    def serve_socket(self) -> None:
        """Answers one short message with it and the key, in two fragments."""
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_SALT).encode())
        accept = base64.b64encode(digest.digest()).decode()
        self.start(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept)
        length, mask = self.rfile.read(2)[1] & 0x7F, self.rfile.read(4)
        text = bytes(b ^ mask[i % 4] for i, b in enumerate(self.rfile.read(length))) + self.key
        for flags, part in ((0x01, text[:-9]), (0x80, text[-9:])):
            self.wfile.write(bytes([flags, len(part)]) + part)
        self.close_connection = True

    def serve_git(self) -> None:
        if not self.key:
            self.reply(b"", 401, WWW_Authenticate='Basic realm="git"')
            return
        listing = self.command == "GET"
        argv = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * listing, "repo"]
        output = subprocess.check_output(argv, input=self.body, cwd=FOLDER)
        kind = "advertisement" if listing else "result"
        opening = b"001e# service=git-upload-pack\n0000" * listing
        self.reply(opening + output, Content_Type=f"application/x-git-upload-pack-{kind}")


class Server(ThreadingMixIn, HTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def server_bind(self) -> None:
        """HTTPServer's would look a name up."""
        TCPServer.server_bind(self)

    def finish_request(self, request: Any, address: Any) -> None:
        if self.server_address[1] == 80:
            super().finish_request(request, address)
            return
        with context.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)
            secured.setblocking(False)
            secured.unwrap()

    def handle_error(self, *args: Any) -> None:
        """Tests break connections on purpose."""


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(FOLDER / "server.pem", FOLDER / "server.key")
context.set_alpn_protocols(["h2", "http/1.1"])
plain, secure = Server(("", 80), Handler), Server(("", 443), Handler)
for server in (plain, secure):
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(flush=True)
# In a box it is no child of the test's, so it ends when nobody reads its output any more.
watcher = select.poll()
watcher.register(sys.stdout, select.POLLERR)
watcher.poll()
