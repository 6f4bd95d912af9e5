"""A service that wants a key, in a network of its own, and the means to look for that key."""

import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import host, network
from harness.host import Word
from harness.oci import Runtime
from harness.user import ordinary_user

ADDRESS, ELSEWHERE = "192.0.2.1", "192.0.2.3"
HOSTS = {"api.test": ADDRESS, "other.test": ADDRESS, "forged.test": ADDRESS, "far.test": ELSEWHERE}
CERTIFIED = "DNS:api.test,DNS:other.test,DNS:far.test,IP:" + ADDRESS
PLACEHOLDER = re.compile("redoubt-placeholder-[0-9a-f]{32}")
HOLDERS = {"redoubt-broker", "redoubt-vault"}
PAGE, SMALL_MAPPING = 4096, 1 << 20
SHADOW_SIZE = 1 << 36  # No mapping is this large but the address sanitizer's own.
MAPPING = re.compile(r"^(\w+)-(\w+) .*?^Rss: +(\d+) .*?^Swap: +(\d+) ", re.M | re.S)


def new_key() -> str:
    return "sk-" + secrets.token_hex(16)


@dataclass(frozen=True)
class Api:
    folder: Path
    key: str = field(default_factory=new_key)

    @property
    def stars(self) -> str:
        return "*" * len(self.key)

    @property
    def key_file(self) -> Path:
        return self.folder / "keys/api"

    def furnish(self) -> None:
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        script = f"""cd "$0"
            {request} -subj /CN=Test -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign
            {request} -subj /CN=Server -keyout server.key -out server.pem -CA ca.pem \\
                -CAkey ca.key -addext subjectAltName={CERTIFIED} -addext basicConstraints=CA:FALSE"""
        host.run(["sh", "-ec", script, self.folder]).ok()
        (self.folder / "hosts").write_text("".join(f"{a} {name}\n" for name, a in HOSTS.items()))
        (self.folder / "seen").touch()
        (self.folder / "logs").mkdir()
        os.chmod(self.folder / "logs", 0o1777)
        self.key_file.parent.mkdir()
        self.key_file.write_text(self.key + "\n")

    def server(self) -> list[Word]:
        return [sys.executable, host.PROJECT / "test/harness/api_server.py", self.folder]

    def policy(self, secret: dict[str, Any] | None = None, **egress: object) -> str:
        """KEY is a secret for api.test, unless `secret` is empty, and each name is allowed."""
        usual = {"env": "KEY", "file": str(self.key_file), "hosts": ["api.test"]}
        rules = {"allow": [*HOSTS], "extra_ca": str(self.folder / "ca.pem")} | egress
        policy = {
            "version": 1,
            "egress": {key: value for key, value in rules.items() if value is not None},
            "secrets": [] if secret == {} else [usual | (secret or {})],
            "audit": {"file": str(self.folder / "logs/audit")},
        }
        path = self.folder / f"policy-{secrets.token_hex(4)}.json"
        path.write_text(json.dumps(policy))
        return str(path)

    def seen(self) -> list[tuple[str, str]]:
        """The host and the Authorization of each request that the service got."""
        lines = map(json.loads, (self.folder / "seen").read_text().splitlines())
        return [(line["host"], line["key"]) for line in lines]

    def audited(self, event: str, *members: str) -> list[tuple[object, ...]]:
        lines = map(json.loads, (self.folder / "logs/audit").read_text().splitlines())
        return [tuple(map(line.get, members)) for line in lines if line["event"] == event]

    def check_files_lack_key(self, *folders: Path) -> None:
        for path in (p for folder in (self.folder / "logs", *folders) for p in folder.rglob("*")):
            assert not path.is_file() or self.key.encode() not in path.read_bytes(), path


@contextmanager
def serving(*argv: Word) -> Iterator[None]:
    with network.background(*argv) as server:
        assert server.stdout and server.stdout.readline(), "the service did not start"
        yield


@contextmanager
def api_beside(redoubt: Runtime) -> Iterator[tuple[Api, Runtime]]:
    """The runtime runs in the service's network, knows its names, and has the key in $KEY.

    If the folder has a bundle.pem, that is its host's bundle of CAs.
    """
    with host.scratch() as folder, network.namespace() as net:
        api = Api(folder)
        api.furnish()
        net.ip(*(f"address add {address}/32 dev lo" for address in (ADDRESS, ELSEWHERE)))
        script = """mount --bind "$0/hosts" /etc/hosts
            [ ! -e "$0/bundle.pem" ] || mount --bind "$0/bundle.pem" /etc/ssl/certs/ca-certificates.crt
            KEY=$(cat "$0/keys/api" 2>/dev/null) XDG_STATE_HOME="$0/state" exec "$@" """
        prefix = map(str, net.enter("unshare", "--mount", "sh", "-ec", script, folder))
        with serving(*net.enter(*api.server())):
            yield api, Runtime(redoubt.name, (*prefix, *redoubt.argv))


@contextmanager
def api_beside_user(redoubt: Runtime) -> Iterator[tuple[Api, Runtime]]:
    """The same for an ordinary user, whose key it is."""
    with ordinary_user(redoubt) as user, api_beside(user.redoubt) as (api, runtime):
        shutil.copy(api.folder / "hosts", user.home.parent / "etc")
        os.chown(api.key_file, user.id, user.id)
        os.chmod(api.key_file, 0o600)
        yield api, runtime


def family(pid: int) -> Iterator[int]:
    yield pid
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            children = (task / "children").read_text().split()
        except (FileNotFoundError, ProcessLookupError):
            continue
        for child in children:
            try:
                yield from list(family(int(child)))
            except (FileNotFoundError, ProcessLookupError):
                continue


def touched(pagemap: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The runs of pages that are present or swapped out. Reading the others would make them."""
    if end - start <= SMALL_MAPPING:
        yield start, end
        return
    tops = os.pread(pagemap, (end - start) // PAGE * 8, start // PAGE * 8)[7::8]
    for run in re.finditer(rb"[\x40-\xff]+", tops):
        yield start + run.start() * PAGE, start + run.end() * PAGE


def memory_of(pid: int) -> Iterator[bytes]:
    with open(f"/proc/{pid}/mem", "rb") as memory, open(f"/proc/{pid}/pagemap", "rb") as pagemap:
        for low, high, *sizes in MAPPING.findall(Path(f"/proc/{pid}/smaps").read_text()):
            start, end = int(low, 16), int(high, 16)
            is_untouched = end - start > SMALL_MAPPING and sizes == ["0", "0"]
            if is_untouched or end - start >= SHADOW_SIZE or end >= 1 << 63:
                continue
            for first, last in touched(pagemap.fileno(), start, end):
                try:
                    yield os.pread(memory.fileno(), last - first, first)
                except OSError:
                    continue  # The kernel's own pages.


def holders(text: str, pids: list[int]) -> set[str]:
    """The names of those that have the text in their memory."""
    found = set()
    for pid in pids:
        try:
            if any(text.encode() in part for part in memory_of(pid)):
                found.add(Path(f"/proc/{pid}/comm").read_text().strip())
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found
