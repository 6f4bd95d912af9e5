"""Secrets and inspection, with Python as the client. apps/secrets.py has the other clients."""

import json
import os
import select
import signal
import subprocess
import textwrap
from pathlib import Path

from e2e.named import detached, keeper_of
from harness import host, oci
from harness.api import ADDRESS, HOLDERS, PLACEHOLDER, Api, api_beside, api_beside_user
from harness.api import family, holders, new_key
from harness.checks import Skip, check_contains, check_equal
from harness.host import Completed
from harness.oci import Runtime
from harness.pool import serving

PRELUDE = """
import http.client, os, socket, ssl, sys, urllib.request
KEY = os.environ.get("KEY", "")
AUTH = {"Authorization": KEY}
trust = ssl.create_default_context(cafile="/dev/redoubt/ca.pem")
trust.verify_flags |= ssl.VERIFY_X509_STRICT
def secure(name="api.test"):
    return http.client.HTTPSConnection(name, context=trust)
def ask(to, path="/", body=None, **headers):
    to.request("POST" if body else "GET", path, body, AUTH | headers)
    reply = to.getresponse()
    return f"{reply.status} {reply.read().decode().strip()}"
def stream(name="api.test"):
    return trust.wrap_socket(socket.create_connection((name, 443)), server_hostname=name)
def head(line, *more, name="api.test"):
    lines = [line + " HTTP/1.1", "Host: " + name, "Authorization: " + KEY, *more, "", ""]
    return "\\r\\n".join(lines).encode()
def statuses(connection):
    return [line.split()[1].decode() for line in connection.makefile("rb") if b"HTTP/1.1 " in line]
"""
ONE_REQUEST = "print(ask(secure()))"


def python(script: str) -> list[str]:
    return ["python3", "-uc", PRELUDE + textwrap.dedent(script)]


def root() -> list[str]:
    return ["--rootfs", str(host.debian_root())]


def do(runtime: Runtime, policy: str, script: str, *flags: str) -> list[str]:
    return runtime("do", *root(), "--policy", policy, *flags, *python(script)).ok().splitlines()


def check_refused(done: Completed, reason: str) -> None:
    check_equal((done.status, done.stdout), (125, ""))
    check_contains(done.stderr, reason)


def on_one_platform() -> Runtime:
    """For what the broker does by itself, whatever runs the guest."""
    return oci.redoubt_on("trap")


def test_the_service_gets_the_key_and_the_guest_does_not(redoubt: Runtime) -> None:
    script = """
        one = secure()
        for path in "/", "/bytes", "/gzip", "/unmeasured":
            print(ask(one, path, **{"Accept-Encoding": "gzip"}))
        print(urllib.request.urlopen(urllib.request.Request("https://api.test", None, AUTH))
              .headers["X-Key"])"""
    with api_beside(redoubt) as (api, runtime):
        check_equal(do(runtime, api.policy(), script), [f"200 {api.stars}"] * 4 + [api.stars])
        check_equal(api.seen(), [("api.test", api.key)] * 5)
        check_equal(
            api.audited("http", "decision", "host", "path")[:2],
            [("allow", "api.test", "/"), ("allow", "api.test", "/bytes")],
        )
        uses = api.audited("secret", "decision", "secret", "host")
        check_equal(set(uses), {("allow", "KEY", "api.test")})
        api.check_files_lack_key()


def check_holders(api: Api, beside: Runtime, key: str, *flags: str) -> None:
    waiting = python(ONE_REQUEST + "; open('/tmp/asked', 'w'); os.read(os.pipe()[0], 1)")
    log = beside.with_flags("--debug", "--strace", "--log", str(api.folder / "logs/runtime"))
    with detached(log, *root(), *flags, *waiting) as runtime:
        runtime("exec", "box", "sh", "-c", "until [ -e /tmp/asked ]; do sleep .1; done").ok()
        check_equal(api.seen(), [("api.test", key)])
        placeholder = runtime("exec", "-e", "KEY=mine", "box", "printenv", "KEY").ok().strip()
        assert PLACEHOLDER.fullmatch(placeholder), placeholder
        pids = list(family(keeper_of(runtime)))
        # The search does reach the guest, the Sentry, the gofer and the keeper.
        assert len(holders(placeholder, pids) - HOLDERS) >= 4
        check_equal(holders(key[-16:], pids), HOLDERS)
        Api(api.folder, key).check_files_lack_key(Path(runtime.argv[-1]), api.folder / "state")


def test_only_the_broker_and_the_vault_hold_a_files_key(redoubt: Runtime) -> None:
    with api_beside(redoubt) as (api, beside):
        file = api.key_file.with_name("not-in-the-environment")
        file.write_text(key := new_key())
        check_holders(api, beside, key, "--policy", api.policy({"file": str(file)}))


def test_only_the_broker_and_the_vault_hold_a_variables_key(redoubt: Runtime) -> None:
    if "sanitize" in host.build_folder().name:
        raise Skip("the sanitizers keep a copy of the environment, which every fork inherits")
    with api_beside(redoubt) as (api, beside):
        flags = ["--policy", api.policy({}, allow=[]), "--secret", "KEY@api.test", "--env", "KEY"]
        check_holders(api, beside, api.key, *flags)


def test_bodies_streams_and_upgrades_pass() -> None:
    script = """
        text = "0123456789abcdef" * (1 << 18)
        print(ask(secure(), "/mirror", text) == "200 " + text)
        print(ask(secure(), "/mirror", iter([b"in ", b"chunks"])))

        events = secure()
        events.request("GET", "/events", headers=AUTH)
        events = events.getresponse()
        print(events.readline().decode().strip(), events.readline())
        ask(secure(), "/release")
        print(events.read())

        many = stream()
        many.sendall(head("GET /") * 49 + head("GET /", "Connection: close"))
        print(statuses(many) == ["200"] * 50)

        polite = stream()
        polite.sendall(head("POST /", "Expect: 100-continue", "Content-Length: 1", "Connection: close"))
        print(polite.recv(4096))
        polite.sendall(b"x")
        print(statuses(polite))

        trust.set_alpn_protocols(["h2", "http/1.1"])
        socket_ = stream()
        socket_.sendall(head("GET /socket", "Upgrade: websocket", "Sec-WebSocket-Key: AA=="))
        frames, message = socket_.makefile("rb"), b""
        print(socket_.selected_alpn_protocol(), frames.readline().split()[1])
        while frames.readline().strip():
            pass
        socket_.sendall(b"\\x81\\x83\\0\\0\\0\\0hi ")
        while header := frames.read(2):
            message += frames.read(header[1])
        print(message.decode())"""
    with api_beside(on_one_platform()) as (api, runtime):
        expected = ["True", "200 in chunks", f"data: {api.stars} b'\\n'", "b'data: last\\n\\n'"]
        expected += ["True", "b'HTTP/1.1 100 Continue\\r\\n\\r\\n'", "['200']"]
        expected += ["http/1.1 b'101'", f"hi {api.stars}"]
        check_equal(do(runtime, api.policy(), script), expected)
        check_equal(set(api.seen()), {("api.test", api.key)})


def test_no_other_host_gets_the_key() -> None:
    script = """
        print(KEY)
        print(ask(secure("other.test")))
        print(ask(secure("other.test"), Host="api.test"))
        kept = secure()
        ask(kept)
        print(ask(kept, Host="other.test"))
        print(ask(secure(), "https://other.test/", Host="api.test"))
        for name in "other.test", "far.test":
            request = urllib.request.Request("https://api.test/redirect/" + name, None, AUTH)
            trust.load_verify_locations("/real.pem")
            print(urllib.request.urlopen(request, context=trust).read().decode().strip())
        print(ask(http.client.HTTPConnection("api.test")))"""
    with api_beside(on_one_platform()) as (api, runtime):
        real = ["--ro", f"{api.folder}/ca.pem:/real.pem"]
        placeholder, *lines = do(runtime, api.policy(inspect=["other.test"]), script, *real)
        expected = [
            f"200 {placeholder}",
            "403 redoubt: this connection is to other.test",
            "403 redoubt: this connection is to api.test",
            "400 redoubt: the request is refused: its target and its Host differ",
        ]
        check_equal(lines, [*expected, placeholder, placeholder, f"200 {placeholder}"])
        check_equal({name for name, key in api.seen() if key != placeholder}, {"api.test"})
        check_equal(api.seen()[-1], ("api.test", placeholder))
        assert ("deny", "secrets.allow_plain_http") in api.audited("secret", "decision", "rule")
        assert ("allow", "other.test") in api.audited("http", "decision", "host")
        # Another sandbox, with the same policy.
        borrowed = f"print(ask(secure(), Authorization='{placeholder}'))"
        check_equal(do(runtime, api.policy(), borrowed), [f"200 {placeholder}"])


def test_a_server_that_is_not_verified_gets_nothing() -> None:
    script = """
        try:
            ask(secure(os.environ["NAME"]))
        except ssl.SSLError as error:
            print(error.reason.endswith("ALERT_BAD_CERTIFICATE"))"""
    with api_beside(on_one_platform()) as (api, runtime):
        misnamed, unknown = api.policy({"hosts": ["forged.test"]}), api.policy(extra_ca=None)
        check_equal(do(runtime, misnamed, script, "--env", "NAME=forged.test"), ["True"])
        check_equal(do(runtime, unknown, script, "--env", "NAME=api.test"), ["True"])
        check_equal(api.seen(), [])
        reasons = ["hostname mismatch", "unable to get local issuer certificate"]
        details = [(f"TLS with the server: {reason}",) for reason in reasons]
        check_equal(api.audited("http", "detail"), details)


def test_the_hosts_own_bundle_vouches_for_a_server() -> None:
    with api_beside(on_one_platform()) as (api, runtime):
        usual = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
        (api.folder / "bundle.pem").write_text(usual + (api.folder / "ca.pem").read_text())
        check_equal(do(runtime, api.policy(extra_ca=None), ONE_REQUEST), [f"200 {api.stars}"])


def test_nothing_gets_out_once_a_part_has_died() -> None:
    script = """
        kept = secure()
        print(ask(kept))
        sys.stdin.readline()
        try:
            print(ask(kept))
        except OSError:
            print("cut")
        try:
            print(ask(secure()))
        except OSError:
            print("cut")"""
    for part, reasons in (
        ("redoubt-vault", ["502 redoubt: the secret KEY cannot be used"] * 2),
        ("redoubt-audit", ["403 redoubt: the audit log cannot be written", "cut"]),
        ("redoubt-broker", ["cut"] * 2),
    ):
        with api_beside(on_one_platform()) as (api, runtime):
            argv = [*runtime.argv, "do", *root(), "--policy", api.policy(), *python(script)]
            pipe = subprocess.PIPE
            with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as caller:
                assert caller.stdout and caller.stdout.readline() == f"200 {api.stars}\n"
                kill_part(caller.pid, part)
                lines = caller.communicate("\n", host.TIME_LIMIT)[0].splitlines()
            for line, reason in zip(lines, reasons, strict=True):
                check_contains(line, reason)
            check_equal(len(api.seen()), 1)


def kill_part(caller: int, name: str) -> None:
    (pid,) = (p for p in family(caller) if Path(f"/proc/{p}/comm").read_text() == name + "\n")
    process = os.pidfd_open(pid)
    signal.pidfd_send_signal(process, signal.SIGKILL)
    assert select.select([process], [], [], host.TIME_LIMIT)[0]
    os.close(process)


def test_a_host_key_of_another_version_is_named_and_left_alone() -> None:
    with api_beside(on_one_platform()) as (api, runtime):
        key = api.folder / "state/redoubt/host.key"
        command = ("do", "--name", api.folder.name, "--policy", api.policy(), "true")
        check_equal(runtime(*command), Completed(0, "", ""))
        heading, _, rest = key.read_bytes().partition(b"\n")
        check_equal((heading, len(rest)), (b"redoubt host key 1", 32))
        key.write_bytes(later := b"redoubt host key 2\n" + rest)
        done = runtime(*command)
        check_contains(done.stderr, "host.key: it is not a host key of version 1")
        check_equal((done.status, key.read_bytes()), (0, later))


def test_an_address_can_be_a_secrets_host() -> None:
    with api_beside(on_one_platform()) as (api, runtime):
        policy = api.policy({"hosts": [f"{ADDRESS}:443"]}, allow=[ADDRESS])
        check_equal(do(runtime, policy, f"print(ask(secure('{ADDRESS}')))"), [f"200 {api.stars}"])
        check_equal(api.seen(), [(ADDRESS, api.key)])


def test_plain_http_is_held_to_the_rules_on_every_request() -> None:
    script = """
        for second in (head("GET /", name="denied.test"),
                       head("GET http://denied.test/", name="denied.test"),
                       head("CONNECT denied.test:443", name="denied.test"),
                       head("POST /", "Content-Length: 1", "Transfer-Encoding: chunked")):
            plain = socket.create_connection(("api.test", 80))
            plain.sendall(head("GET /") + second)
            print(*statuses(plain))
        print(ask(http.client.HTTPConnection("far.test"), Host="api.test") == "200 " + "*" * 35)"""
    with api_beside(on_one_platform()) as (api, runtime):
        lines = do(runtime, api.policy({"allow_plain_http": True}), script)
        check_equal(lines, ["200 403"] * 3 + ["200 400", "False"])
        check_equal(api.seen()[:4], [("api.test", api.key)] * 4)
        assert api.key not in str(api.seen()[4:])


def test_a_list_of_readable_files_need_not_name_the_ca() -> None:
    with api_beside(on_one_platform()) as (api, runtime):
        policy = Path(api.policy())
        files = {"files": {"read": ["/usr", "/etc"]}}
        policy.write_text(json.dumps(json.loads(policy.read_text()) | files))
        lines = do(runtime, str(policy), ONE_REQUEST, "--cwd", "/usr")
        check_equal(lines, [f"200 {api.stars}"])


def test_a_compressed_reply_is_refused() -> None:
    with api_beside(on_one_platform()) as (api, runtime):
        (line,) = do(runtime, api.policy(), "print(ask(secure(), '/gzip/always'))")
        check_contains(line, "502 redoubt: the reply is refused: it is compressed")


def test_a_rotated_file_is_read_anew() -> None:
    with api_beside(on_one_platform()) as (api, beside):
        keys, second, third = api.key_file.parent, new_key(), new_key()

        def publish(version: str, text: str) -> None:
            """As the kubelet does."""
            (keys / version).mkdir()
            (keys / version / "api").write_text(text)
            (keys / "..next").symlink_to(version)
            (keys / "..next").rename(keys / "..data")

        with detached(beside, *root(), "--policy", api.policy(), "sleep", "600") as runtime:

            def request(script: str = ONE_REQUEST) -> str:
                return runtime("exec", "box", *python(script)).ok().strip()

            request()
            publish("..1", f"\ufeff{second}\r\n")
            (keys / "link").symlink_to("..data/api")
            (keys / "link").rename(api.key_file)
            request()
            publish("..2", third)
            check_equal(request(), f"200 {api.stars}")
            check_equal([key for _, key in api.seen()], [api.key, second, third])
            old = request(f"print(ask(secure(), '/mirror', '{api.key}'))")
            check_equal(old, f"200 {api.stars}")
            publish("..3", f"{third}\r\nHost: other.test")
            check_contains(request(), "502 redoubt: the secret KEY cannot be used: it holds a line")
            check_equal(len(api.seen()), 4)


def test_nothing_starts_with_a_bad_secret() -> None:
    with api_beside(on_one_platform()) as (api, runtime):
        keys = api.key_file.parent

        def start(policy: str, *flags: str) -> Completed:
            return runtime("do", "--policy", policy, *flags, "echo", "started")

        check_refused(runtime("do", "--secret", "KEY", "true"), "NAME@HOST")
        check_refused(runtime("do", "--secret", "UNSET@api.test", "true"), "UNSET is not set")
        check_refused(start(api.policy(), "--ro", f"{keys}:/keys"), "as /keys/api")
        check_refused(start(api.policy(extra_ca=str(api.folder / "hosts"))), "no PEM certificate")
        os.mkfifo(keys / "pipe")
        for name, text, reason in (
            ("missing", None, "no such file"),
            ("pipe", None, "not a regular file"),
            ("empty", "\n", "it is empty"),
            ("lines", f"{api.key}\nX: y\n", "line break"),
            ("long", "k" * 20000, "longer than"),
        ):
            if text:
                (keys / name).write_text(text)
            done = start(api.policy({"file": str(keys / name)}))
            check_refused(done, reason)
            assert api.key not in done.stderr


def test_a_container_trusts_the_ca_and_its_image_is_unchanged(redoubt: Runtime) -> None:
    with api_beside(redoubt) as (api, beside):
        image, bundle = api.folder / "image", "etc/ssl/certs/ca-certificates.crt"
        (image / bundle).parent.mkdir(parents=True)
        (image / bundle).write_text(original := (api.folder / "ca.pem").read_text())
        for name in ("bin", "lib", "lib64"):
            (image / name).symlink_to(f"usr/{name}")
        usr = oci.bind(host.debian_root() / "usr", "/usr")
        hosts = oci.bind(api.folder / "hosts", "/etc/hosts")
        config = oci.make_config(["sleep", "600"], [usr, hosts], ["KEY=the image's"], image)
        config["root"]["readonly"] = False
        config["linux"]["namespaces"].remove({"type": "network"})
        script = f"""
            trust = ssl.create_default_context(cafile="/{bundle}")
            print(ask(secure()), ask(secure("other.test")) == "200 " + KEY)"""
        runtime = beside.with_flags("--policy", api.policy())
        with runtime.started(config) as container:
            process = config["process"] | {"args": python(script), "user": {"uid": 7, "gid": 7}}
            (container.bundle / "process").write_text(json.dumps(process))
            done = runtime("exec", "--process", container.bundle / "process", container.id)
            check_equal(done.ok(), f"200 {api.stars} True\n")
        check_equal(api.seen()[0], ("api.test", api.key))
        check_equal(((image / bundle).read_text(), list((image / "dev").iterdir())), (original, []))


def test_it_needs_no_root(redoubt: Runtime) -> None:
    with api_beside_user(redoubt) as (api, runtime):
        check_equal(do(runtime, api.policy(), ONE_REQUEST), [f"200 {api.stars}"])
        check_equal(api.seen(), [("api.test", api.key)])


def test_root_can_use_another_users_file() -> None:
    with api_beside(on_one_platform()) as (api, runtime):
        os.chown(api.key_file, 4321, 4321)
        os.chmod(api.key_file, 0o600)
        check_equal(do(runtime, api.policy(), ONE_REQUEST), [f"200 {api.stars}"])


def test_a_restored_guest_gets_the_restorers_secret(redoubt: Runtime) -> None:
    """The program read its placeholder and its CA before the snapshot."""
    script = """
        import time
        open("/tmp/ready", "w").close()
        while not os.path.exists("/tmp/go"):
            time.sleep(0.05)
        ask(secure())"""
    with api_beside(redoubt) as (api, beside):
        snapshot, other = api.folder / "snapshot", api.key_file.with_name("other")
        other.write_text(new_key())
        with detached(beside, *root(), "--policy", api.policy(), *python(script)) as runtime:
            runtime("exec", "box", "sh", "-c", "until [ -e /tmp/ready ]; do sleep .1; done").ok()
            runtime("exec", "box", *python(ONE_REQUEST)).ok()
            runtime("checkpoint", "--image-path", snapshot, "box").ok()
        api.check_files_lack_key(snapshot)
        policy = api.policy({"file": str(other)})
        with detached(beside, *root(), "--policy", policy, "--from", snapshot) as runtime:
            runtime("exec", "box", "touch", "/tmp/go")  # The sandbox may end under it.
            runtime("wait", "box").ok()
        check_equal([key for _, key in api.seen()], [api.key, other.read_text()])


def test_a_clone_needs_the_variable_of_a_flags_secret(redoubt: Runtime) -> None:
    exported = Runtime(redoubt.name, ("env", "API_KEY=value", *redoubt.argv))
    with detached(exported, "--secret", "API_KEY@api.example.test", "sleep", "600") as runtime:
        runtime("clone", "box", "a").ok()
        without = host.run([*runtime.argv[2:], "clone", "box", "b"])
        check_contains(without.stderr, "the variable API_KEY, which is not set")


def test_a_clone_uses_the_originals_secret(redoubt: Runtime) -> None:
    with api_beside(redoubt) as (api, beside):
        with detached(beside, *root(), "--policy", api.policy(), "sleep", "600") as runtime:
            runtime("clone", "box", "copy").ok()
            placeholder = runtime("exec", "box", "env").ok()
            runtime("delete", "--force", "box").ok()
            check_equal(runtime("exec", "copy", "env").ok(), placeholder)
            runtime("exec", "copy", *python(ONE_REQUEST)).ok()
        check_equal([key for _, key in api.seen()], [api.key])


def test_a_pool_keeps_the_secret_of_a_snapshot_that_is_removed(redoubt: Runtime) -> None:
    with api_beside(redoubt) as (api, beside):
        flags: list[host.Word] = [*root(), "--policy", api.policy()]
        with detached(beside, *flags, "sleep", "600") as runtime:
            runtime("checkpoint", "--image-path", api.folder / "image", "box").ok()
            with serving(runtime, 0, "--from", api.folder / "image", *flags) as pool:
                for file in (api.folder / "image").iterdir():
                    file.unlink()
                runtime("exec", pool.take(), *python(ONE_REQUEST)).ok()
        check_equal([key for _, key in api.seen()], [api.key])
