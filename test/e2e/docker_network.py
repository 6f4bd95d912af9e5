"""Docker's and podman's networks, inside the box, which has no route out."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from harness.checks import check_contains, check_equal, wait_until
from harness.docker import Docker, in_both

FETCH = "busybox wget -qO- http://{}/hostname"


def serving(port: int) -> list[str]:
    return ["busybox", "httpd", "-f", "-p", str(port), "-h", "/etc"]


def fetching(place: str) -> list[str]:
    return FETCH.format(place).split()


def wait_for_listener(docker: Docker, name: str, port: int) -> None:
    listening = ("exec", name, "grep", f":{port:04X} 0", "/proc/net/tcp", "/proc/net/tcp6")
    wait_until(lambda: docker(*listening).stdout, "the server listens")


@contextmanager
def bridge(docker: Docker) -> Iterator[str]:
    name = uuid.uuid4().hex
    docker("network", "create", name).ok()
    try:
        yield name
    finally:
        docker("network", "rm", name)


def names_and_ports(docker: Docker) -> None:
    with bridge(docker) as net:
        flags = ["--network", net, "--hostname", "server", "--publish", "127.0.0.1::80"]
        with docker.detached(flags, *serving(80)) as name:
            wait_for_listener(docker, name, 80)
            check_equal(docker.run(["--network", net], *fetching(name)).ok().strip(), "server")
            shared = ["--network", f"container:{name}"]
            check_equal(docker.run(shared, *fetching("127.0.0.1")).ok().strip(), "server")
            url = f"http://{docker('port', name, '80').ok().strip()}/hostname"
            fetch = f"import urllib.request as r; print(r.urlopen('{url}').read().strip())"
            check_equal(docker.inside("python3", "-c", fetch).ok(), "b'server'\n")


def host_network(docker: Docker) -> None:
    with docker.detached(["--network=host"], *serving(8123)) as name:
        listening = ("ss", "-Hltn", "sport = 8123")
        wait_until(lambda: docker.inside(*listening).ok(), "the host has the listener")
        docker.inside("ip", "link", "add", "outside0", "type", "bridge").ok()
        check_contains(docker("exec", name, "ip", "-o", "link").ok(), "outside0")


def late_network(docker: Docker) -> None:
    with bridge(docker) as net, docker.detached(["--hostname", "late"], *serving(80)) as name:
        wait_for_listener(docker, name, 80)
        docker("network", "connect", net, name).ok()
        address = docker.inspect(name, f'(index .NetworkSettings.Networks "{net}").IPAddress')
        check_contains(docker("exec", name, "ip", "address", "show", "eth1").ok(), address)
        check_equal(docker("exec", name, *fetching(name)).ok().strip(), "late")
        docker("network", "disconnect", net, name).ok()
        assert "eth1" not in docker("exec", name, "ls", "/sys/class/net").ok()


test_names_and_ports_in_docker, test_names_and_ports_in_podman = in_both(names_and_ports)
test_host_network_in_docker, test_host_network_in_podman = in_both(host_network)
test_late_network_in_docker, test_late_network_in_podman = in_both(late_network)
