"""A small Internet in namespaces of the test's own: a name server, and servers at its addresses.

Port 7 echoes TCP and UDP, 22 speaks first, 80 and 8080 are HTTP, and 443 and 8443 are HTTPS.
The last asks every client for a second hello.
"""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import host, oci
from harness.host import Completed
from harness.network import OUTSIDE, OUTSIDE_V6, Namespace, background, network
from harness.oci import Config, Runtime

OTHER = "192.0.2.77"
"""A second address of the same servers."""
ZONE = {
    "api.example.com": [OUTSIDE, OUTSIDE_V6],
    "evil.example.net": [OUTSIDE],
    "*.example.org": [OUTSIDE],
    "other.example.com": [OTHER],
    "db.team.svc.cluster.local": [OUTSIDE],
    "loop.example.com": ["127.0.0.1"],
}
RESOLV_CONF = f"nameserver {OUTSIDE}\nsearch team.svc.cluster.local\noptions ndots:5\n"
HOSTS = f"127.0.0.1 localhost\n{OTHER} listed.example.com # a comment\n"
AS_HOST = 'for f in hosts resolv.conf; do mount --bind "$0/$f" /etc/$f; done; exec "$@"'


@dataclass(frozen=True)
class Internet:
    inside: Namespace
    outside: Namespace
    folder: Path
    """Has cert.pem, which is the servers' certificate and its own authority."""

    def heard(self) -> list[str]:
        """A line for each query, connection, datagram, server name and Host that has arrived."""
        return (self.folder / "heard").read_text().splitlines()

    def host_of(self, redoubt: Runtime, side: Namespace | None = None) -> Runtime:
        """Redoubt on a host whose resolver is this one, and whose network is `side` or the inside."""
        prefix = (side or self.inside).enter("unshare", "--mount", "sh", "-ec", AS_HOST, self.folder)
        return Runtime(redoubt.name, (*map(str, prefix), *redoubt.argv))

    def policy(self, **sections: object) -> str:
        path = self.folder / "policy.json"
        path.write_text(json.dumps({"version": 1, **sections}))
        return str(path)

    def config(self, args: Sequence[str]) -> Config:
        """A container with this network, given as an engine would give it."""
        files = [oci.bind(self.folder / n, f"/etc/{n}", "rw") for n in ("hosts", "resolv.conf")]
        return self.inside.join(oci.make_config(args, files))

    def in_container(self, redoubt: Runtime, egress: object, *args: str) -> Completed:
        return redoubt.with_flags("--policy", self.policy(egress=egress)).run(self.config(args))

    def under_do(self, redoubt: Runtime, egress: object, *args: str) -> Completed:
        flags = ("--policy", self.policy(egress=egress), "--rootfs", host.debian_root())
        return self.host_of(redoubt)("do", *flags, "--", *args)


def make_certificate(folder: Path, names: Sequence[str]) -> None:
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    alternatives = "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)
    files = ("-keyout", folder / "key.pem", "-out", folder / "cert.pem")
    host.run([*request.split(), "-addext", alternatives, *files]).ok()


@contextmanager
def internet(zone: Mapping[str, Sequence[str]] = ZONE) -> Iterator[Internet]:
    servers = Path(__file__).with_name("internet_servers.py")
    with host.scratch() as folder, network() as (inside, outside):
        outside.ip(f"address add {OTHER}/24 dev wire")
        files = {"zone.json": json.dumps(zone), "hosts": HOSTS, "resolv.conf": RESOLV_CONF}
        for name, text in files.items():
            (folder / name).write_text(text)
        make_certificate(folder, list(zone))
        with background(*outside.enter(sys.executable, "-I", servers, folder)) as process:
            assert process.stdout and process.stdout.readline(), "the servers did not start"
            yield Internet(inside, outside, folder)
