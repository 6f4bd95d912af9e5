"""Rules on destinations under Docker and podman, whose own resolvers know the containers' names."""

import json

from e2e.docker_network import bridge, fetching, serving, wait_for_listener
from harness import host
from harness.checks import check_contains, check_equal
from harness.docker import Docker, start_daemon
from harness.oci import Runtime


def check_rules(redoubt: Runtime, program: str) -> None:
    with host.scratch() as folder:
        policy = folder / "policy.json"
        policy.write_text(json.dumps({"version": 1, "egress": {"allow": ["friend:80"]}}))
        governed = start_daemon(redoubt.with_flags("--policy", str(policy)), program, small=True)
        check_names(governed)


def check_names(docker: Docker) -> None:
    with bridge(docker) as net:
        flags = ["--network", net]
        aliases = ["--hostname", "server", "--network-alias=friend", "--network-alias=stranger"]
        with docker.detached([*flags, *aliases], *serving(80)) as name:
            wait_for_listener(docker, name, 80)
            address = docker.inspect(name, f'(index .NetworkSettings.Networks "{net}").IPAddress')
            check_equal(docker.run(flags, *fetching("friend")).ok().strip(), "server")
            check_contains(docker.run(flags, *fetching("stranger")).stderr, "bad address")
            check_contains(docker.run(flags, *fetching(address)).stderr, "Permission denied")
            for own in "localhost", address:
                check_equal(docker("exec", name, *fetching(own)).ok().strip(), "server")
    alone = "busybox httpd -h /etc; busybox wget -qO- http://localhost/hostname"
    check_equal(docker.run(["--network=none", "-h", "alone"], "sh", "-c", alone).ok().strip(), "alone")


def test_rules_in_docker(redoubt: Runtime) -> None:
    check_rules(redoubt, "docker")


def test_rules_in_podman(redoubt: Runtime) -> None:
    check_rules(redoubt, "podman")
