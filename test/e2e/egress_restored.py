"""A restored guest is under its restorer's rules and has its restorer's secrets, not its own."""

from e2e.egress import GUEST
from e2e.secrets import PRELUDE
from harness import oci
from harness.api import api_beside, new_key
from harness.checks import check_equal
from harness.internet import OTHER, internet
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
