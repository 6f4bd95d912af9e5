"""Clients in a sandbox and servers outside it, and the reverse, on a private network."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import host, oci
from harness.checks import check_contains, check_equal
from harness.network import INSIDE, OUTSIDE, OUTSIDE_V6, Namespace, network, nginx
from harness.oci import RUNC, Config, Runtime

SHARED = "/opt/shared"
# A certificate, a large file, a repository and an archive with one package.
MAKE_SITE = f"""
    cd {SHARED}; export HOME=/tmp; mkdir www; seq 1000000 >www/big
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \\
        -addext subjectAltName=IP:{OUTSIDE},IP:{OUTSIDE_V6} -keyout key.pem -out cert.pem
    git init -q /tmp/work; cp www/big /tmp/work; git -C /tmp/work add big
    git -C /tmp/work -c user.name=test -c user.email=test@test commit -qm first
    git clone -q --bare /tmp/work www/repo.git; git -C www/repo.git update-server-info
    mkdir -p /tmp/deb/{{DEBIAN,usr/bin}}; cd /tmp/deb
    printf '%s\\n' 'Package: greeter' 'Version: 1' 'Architecture: all' 'Maintainer: test' \\
        'Description: greets' >DEBIAN/control
    printf '#!/bin/sh\\necho greetings\\n' >usr/bin/greeter; chmod +x usr/bin/greeter
    cd {SHARED}/www; dpkg-deb -b /tmp/deb greeter.deb
    (cat /tmp/deb/DEBIAN/control; echo Filename: ./greeter.deb; stat -c 'Size: %s' greeter.deb
        echo "SHA256: $(sha256sum <greeter.deb | cut -c-64)") >Packages
"""
TLS = f"""listen [::]:443 ssl ipv6only=off; root {SHARED}/www;
    ssl_certificate {SHARED}/cert.pem; ssl_certificate_key {SHARED}/key.pem;"""
BIG_SUM = "3634730569 6888896\n"


def configure(side: Namespace, folder: Path, args: list[str]) -> Config:
    mounts = [oci.bind(folder, SHARED, "rw")]
    return side.join(oci.make_config(args, mounts, ["HOME=/tmp"], host.debian_root("network")))


@contextmanager
def site() -> Iterator[tuple[Namespace, Path]]:
    """The container's side of a network that has an HTTPS server, and that server's folder."""
    with host.scratch() as folder, network() as (inside, outside):
        RUNC.run(configure(outside, folder, oci.shell(MAKE_SITE))).ok()
        with RUNC.started(configure(outside, folder, nginx(TLS))):
            outside.wait_for_listener(443)
            yield inside, folder


def test_curl_and_git_over_tls(redoubt: Runtime) -> None:
    script = f"""
        export CURL_CA_BUNDLE={SHARED}/cert.pem GIT_SSL_CAINFO={SHARED}/cert.pem
        for server in {OUTSIDE} [{OUTSIDE_V6}]; do curl -sSf "https://$server/big" | cksum; done
        git clone -q https://{OUTSIDE}/repo.git; cksum <repo/big
    """
    with site() as (inside, folder):
        check_equal(redoubt.run(configure(inside, folder, oci.shell(script))).ok(), BIG_SUM * 3)


def test_apt_get_install_over_tls(redoubt: Runtime) -> None:
    script = f"""
        echo 'deb [trusted=yes] https://{OUTSIDE} ./' >/etc/apt/sources.list
        echo 'Acquire::https::CaInfo "{SHARED}/cert.pem";' >/etc/apt/apt.conf.d/trust
        apt-get update >&2; apt-get install -y greeter >&2; greeter
    """
    with site() as (inside, folder), host.scratch() as copy:
        host.run(["cp", "-aT", host.debian_root("network"), copy]).ok()
        config = configure(inside, folder, oci.shell(script)) | {"root": {"path": str(copy)}}
        check_equal(redoubt.run(config).ok(), "greetings\n")


def test_nginx_serves_outside_clients(redoubt: Runtime) -> None:
    script = f"curl -sSf http://{INSIDE}/big | cksum; wrk -c 20 -d 1 http://{INSIDE}/small"
    with host.scratch() as folder, network() as (inside, outside):
        (folder / "big").write_text("".join(f"{n + 1}\n" for n in range(1000000)))
        (folder / "small").write_text("text")
        with redoubt.started(configure(inside, folder, nginx(f"listen 80; root {SHARED};"))):
            inside.wait_for_listener(80)
            output = RUNC.run(configure(outside, folder, oci.shell(script))).ok()
    check_contains(output, BIG_SUM)
    assert "Socket errors" not in output and "Non-2xx" not in output, output


def test_ping(redoubt: Runtime) -> None:
    script = f"for to in {OUTSIDE} {OUTSIDE_V6}; do ping -c 2 -i 0.01 $to; done 2>&1"
    with host.scratch() as folder, network() as (inside, _):
        config = configure(inside, folder, oci.shell(script))
        config["linux"]["sysctl"] = {"net.ipv4.ping_group_range": "0 0"}
        output = redoubt.run(config).ok()
    check_equal((output.count("ttl=64"), output.count("ping:")), (4, 0))
