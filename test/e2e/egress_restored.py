"""A restored guest is under its restorer's rules and has its restorer's secrets, not its own."""

from e2e.egress import GUEST
from e2e.named import detached
from e2e.secrets import PRELUDE
from harness import host, oci
from harness.api import api_beside, new_key
from harness.checks import check_equal, wait_until
from harness.internet import OTHER, internet
from harness.network import OUTSIDE
from harness.oci import Runtime
from harness.snapshot import INTERPRETER, interpreter, saved

BEFORE = (
    'expect("ok", echo, OTHER)',
    "stream, fresh = create_connection((OTHER, 7)), socket()",
    "datagrams = socket(AF_INET, SOCK_DGRAM)",
    'datagrams.connect((OTHER, 7)), datagrams.send(b"ok")',
)
AFTER = (
    'expect("cut", stream.send, b"late")',
    'expect("EACCES", datagrams.send, b"late")',
    'expect("EACCES", fresh.connect, (OTHER, 7))',
    'expect("EACCES", echo, OTHER), expect("EACCES", udp, OTHER)',
    'expect("ok", echo, API), expect("ok", udp, API)',
)


def test_the_restorers_rules_hold_for_old_sockets_too(redoubt: Runtime) -> None:
    with internet() as net:
        config = net.config(["python3", "-c", GUEST + INTERPRETER])
        for governed in False, True:
            flags = ["--policy", net.policy(egress={"allow": [OTHER]})] * governed
            with saved(redoubt.with_flags(*flags), *BEFORE, config=config) as snapshot:
                strict = net.policy(egress={"allow": ["api.example.com"]})
                with interpreter(redoubt.with_flags("--policy", strict), config, snapshot) as python:
                    python.do(*AFTER)
        check_equal([line for line in net.heard() if "late" in line], [])


def test_the_old_placeholder_stands_for_what_the_restorer_has(redoubt: Runtime) -> None:
    """The program read its placeholder and its CA before the snapshot."""
    with api_beside(redoubt) as (api, beside):
        hosts = oci.bind(api.folder / "hosts", "/etc/hosts")
        config = oci.make_config(["python3", "-c", PRELUDE + INTERPRETER], [hosts])
        config["linux"]["namespaces"].remove({"type": "network"})
        other = api.key_file.with_name("other")
        other.write_text(new_key())
        original = beside.with_flags("--policy", api.policy())
        with saved(original, "ask(secure())", config=config) as snapshot:
            api.check_files_lack_key(snapshot)
            for policy in api.policy({"file": str(other)}), api.policy({}, inspect=["api.test"]):
                with interpreter(beside.with_flags("--policy", policy), config, snapshot) as python:
                    python.do("ask(secure())")
                    placeholder = python("KEY").strip("'")
        check_equal([key for _, key in api.seen()], [api.key, other.read_text(), placeholder])


def test_what_the_rules_still_allow_goes_on(redoubt: Runtime) -> None:
    talk = ("datagrams.connect((OUTSIDE, 7)), datagrams.send(b'x'), datagrams.recv(9)", "name = datagrams.getsockname()")
    with internet() as net:
        config = net.config(["python3", "-c", GUEST + INTERPRETER])
        for runtime in redoubt, redoubt.with_flags("--policy", net.policy(egress={"allow": [OTHER, OUTSIDE]})):
            with saved(runtime, *BEFORE[:3], *talk, config=config) as snapshot:
                with interpreter(runtime, config, snapshot) as python:
                    python.do('expect("cut", stream.recv, 9)', 'datagrams.send(b"again")')
                    check_equal(python("datagrams.recv(9), datagrams.getsockname() == name"), "(b'again', True)")
                    check_equal(python("fresh.connect((OTHER, 7)), fresh.send(b'x'), fresh.recv(9)"), "(None, 1, b'x')")


def test_a_saved_listener_gets_the_restorers_published_port(redoubt: Runtime) -> None:
    serve = "listener = create_server(('', 7))\nwhile True: listener.accept()[0].send(b'saved')"
    call = "import socket, sys; print(socket.create_connection(('127.0.0.1', int(sys.argv[1]))).recv(9))"

    def answers(port: str) -> bool:
        return net.inside("python3", "-c", call, port).stdout == "b'saved'\n"

    with internet() as net, host.scratch() as image:
        root = ("--rootfs", host.debian_root())
        with detached(net.host_of(redoubt), *root, "--publish", "7000:7", "python3", "-c", GUEST + serve) as runtime:
            wait_until(lambda: answers("7000"), "the original listens")
            runtime("checkpoint", "--image-path", image, "box").ok()
            runtime("do", *root, "--from", image, "--publish", "7001:7", "--name", "copy", "-d").ok()
            wait_until(lambda: answers("7001"), "the copy listens")
            assert not answers("7000")
