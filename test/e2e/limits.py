"""docs/limits.md is true: each figure is the product's, and what is too large is refused unread."""

import json
import re
import resource
import shutil
import time

from e2e.bad_config import check_refused
from e2e.named import detached
from harness import host, oci
from harness.checks import Skip, check_contains, check_equal
from harness.kept_snapshots import VERSION_1
from harness.policy import write_policy
from harness.snapshot_format import MANIFEST

PAGE = host.PROJECT / "docs/limits.md"
# How each row of the page begins, and where the product has its figure.
SOURCES = {
    "The reserve of": ("sentry/host/fd.c", "RESERVED_FDS"),
    "The reserve for": ("sentry/sync/heap.c", "RESERVE_MAX"),
    "Tasks": ("sentry/kernel/task.c", "TASKS_MAX"),
    "Descriptors of a process": ("sentry/vfs/fdtable.h", "FD_MAX"),
    "Host descriptors": ("sentry/host/fd.h", "HOST_FD_LIMIT"),
    "Mappings": ("sentry/mm/mm.h", "MAX_MAP_COUNT"),
    "Mounts in a namespace": ("sentry/vfs/mount_tree.h", "MAX_MOUNTS"),
    "Locks": ("sentry/vfs/locks.c", "MAX_LOCKS"),
    "Links": ("sentry/vfs/walk.h", "MAX_LINKS_FOLLOWED"),
    "Nested epoll": ("sentry/fs/epoll.c", "MAX_CHAIN"),
    "Nested pid": ("sentry/kernel/pid.h", "PID_NS_MAX_LEVEL"),
    "Landlock": ("sentry/vfs/landlock.h", "LANDLOCK_MAX_LAYERS"),
    "Instructions": ("sentry/kernel/seccomp.c", "CHAIN_MAX_INSTRUCTIONS"),
    "Descriptors in one": ("sentry/abi/socket.h", "ABI_SCM_MAX_FD"),
    "Unread inotify": ("sentry/vfs/inotify.c", "MAX_QUEUED_EVENTS"),
    "Terminals": ("sentry/fs/tty/devpts.h", "PTS_MAX"),
    "Events of an aio": ("sentry/fs/aio.h", "AIO_MAX_EVENTS"),
    "Shared memory": ("sentry/kernel/shm.h", "SHM_MAX_SEGMENTS"),
    "System V message": ("sentry/kernel/ipc/msg.h", "MSG_MAX_QUEUES"),
    "Semaphore": ("sentry/kernel/ipc/sem.h", "SEM_MAX_SETS"),
    "Size of `config.json`": ("lib/json.h", "JSON_SIZE_MAX"),
    "Nesting of JSON": ("lib/json.h", "JSON_DEPTH_MAX"),
    "Size of a [policy]": ("lib/policy.h", "POLICY_SIZE_MAX"),
    "Names in a policy": ("lib/access_map.h", "ACCESS_NODES_MAX"),
    "Size of `extra_ca`": ("lib/certificates.c", "BUNDLE_SIZE_MAX"),
    "Size of a hosts": ("runtime/plan/resolver.c", "FILE_SIZE_MAX"),
    "Depth of a writable": ("runtime/tree_copy.c", "DEPTH_MAX"),
    "Size of a TOML": ("lib/toml.h", "TOML_SIZE_MAX"),
    "Nesting of TOML": ("lib/toml.c", "DEPTH_MAX"),
    "Keys in a TOML": ("lib/toml.c", "ENTRIES_MAX"),
    "Folders that `--rw`": ("runtime/container/guarded.c", "NESTED_DIRS_MAX"),
    "Published ports": ("gofer/proto/broker.h", "BROKER_MAX_PUBLISHED"),
    "Files of a [snapshot]": ("runtime/snapshot/manifest.h", "SNAPSHOT_FILES_MAX"),
    "Depth of a tree": ("sentry/control/transfer.h", "TRANSFER_MAX_DEPTH"),
    "Size of a [pool]": ("runtime/pool/server.h", "POOL_SIZE_MAX"),
    "A frame": ("runtime/shim/ttrpc.h", "FRAME_BODY_MAX"),
    "Lookups": ("gofer/egress/lookup.c", "LOOKUPS_MAX"),
    "Addresses": ("gofer/egress/dns.h", "DNS_ADDRESSES_MAX"),
    "Answers": ("gofer/egress/names.c", "ANSWERS_MAX"),
    "A TLS hello": ("gofer/egress/opening.h", "HELLO_MAX"),
    "An HTTP head": ("gofer/broker/http/head.h", "HTTP_HEAD_MAX"),
    "Pipelined": ("gofer/broker/http/conversation.h", "CONVERSATION_PIPELINE_MAX"),
    "A line of": ("lib/log.c", "LINE_MAX_BYTES"),
    "With `--debug`": ("lib/log.c", "GUEST_LINES_BURST"),
    "After that": ("lib/log.c", "GUEST_LINES_PER_SECOND"),
}
TRIED_BELOW = ("Mounts in a config", "Descriptors for")
UNITS = {"": 1, " KiB": 1 << 10, " MiB": 1 << 20}


def rows() -> dict[str, int]:
    found = re.findall(r"^\| (?!What \|)(.+?) \| (.+?)((?: [KM]iB)?) \|", PAGE.read_text(), re.M)
    return {what: int(number.replace(",", "")) * UNITS[unit] for what, number, unit in found}


def stated(start: str) -> int:
    [figure] = [figure for what, figure in rows().items() if what.startswith(start)]
    return figure


def constant(path: str, name: str) -> int:
    definition = re.search(rf"\b{name} (?:= )?([^,\n]+?)(,|$| /\*)", (host.PROJECT / path).read_text(), re.M)
    assert definition, f"{path} has no {name}"
    return int(eval(definition[1], {"MIB": lambda count: count << 20, "UINT16_MAX": 0xFFFF}))


def test_each_figure_is_the_products() -> None:
    check_equal([what for what in rows() if not what.startswith((*SOURCES, *TRIED_BELOW))], [])
    for start, source in SOURCES.items():
        check_equal((start, stated(start)), (start, constant(*source)))


def check_guest_is_refused(kind: str, row: str) -> None:
    config = oci.make_config(["python3", "-Sc", (host.PROJECT / "test/e2e/guests/limits.py").read_text(), kind])
    process, files = config["process"], stated("Descriptors of a process")
    process["rlimits"] = [{"type": "RLIMIT_NOFILE", "soft": files, "hard": files}]
    process["capabilities"] = dict.fromkeys(process["capabilities"], ["CAP_SYS_ADMIN"])
    count, error = oci.redoubt_on("trap").run(config).ok().split()
    check_equal((kind, int(count)), (kind, stated(row)))
    assert re.search(rf"^\| {row}.* \| `{error}` \|$", PAGE.read_text(), re.M), (kind, error)


def test_a_guest_is_refused_where_and_as_the_page_says() -> None:
    """The system-call tests and e2e/exhaustion meet the other limits."""
    check_guest_is_refused("descriptors", "Descriptors of a process")
    check_guest_is_refused("mounts", "Mounts in a namespace")
    check_guest_is_refused("pid_namespaces", "Nested pid")
    check_guest_is_refused("inotify_events", "Unread inotify")
    check_guest_is_refused("terminals", "Terminals")
    check_guest_is_refused("aio_events", "Events of an aio")
    check_guest_is_refused("message_queues", "System V message")
    check_guest_is_refused("semaphore_sets", "Semaphore")


def test_a_segment_too_many_is_refused() -> None:
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 2 * stated("Shared memory"):
        raise Skip("host descriptors would run out first")
    check_guest_is_refused("segments", "Shared memory")


def nested(depth: int) -> str:
    """A config that works, with a member that nobody knows."""
    return json.dumps(oci.make_config(["true"]))[:-1] + f', "x": {"[" * (depth - 1)}{"]" * (depth - 1)}}}'


def test_a_config_is_taken_up_to_its_limits() -> None:
    redoubt, size, depth = oci.redoubt_on("trap"), stated("Size of `config"), stated("Nesting of JSON")
    with redoubt.bundle({}) as c:
        (c.bundle / "config.json").write_text(nested(depth).ljust(size))
        redoubt("run", "--bundle", c.bundle, c.id).ok()
        (c.bundle / "config.json").write_text(nested(depth).ljust(size + 1))
        check_contains(redoubt("run", "--bundle", c.bundle, c.id).stderr, "too large")
    check_refused(redoubt, nested(depth + 1), f"nested more than {depth} deep")
    most = stated("Mounts in a config")
    mounts = [oci.mount(f"/opt/{i}", "tmpfs", "size=4k") for i in range(most + 1 - len(oci.MOUNTS))]
    check_contains(redoubt.run(oci.make_config(["true"], mounts)).stderr, f"mounts: more than {most}")


def test_too_much_of_what_you_give_is_named() -> None:
    redoubt = oci.redoubt_on("trap")
    ports = [f"--publish={7000 + i}:7" for i in range(stated("Published") + 1)]
    check_contains(redoubt("do", *ports, "true").stderr, f"--publish: more than {len(ports) - 1}")
    with host.scratch() as folder:
        size = str(stated("Size of a [pool]") + 1)
        refused = redoubt("--root", folder, "pool", "serve", "pool", "--size", size, "--", "true")
        check_contains(refused.stderr, f'--size: "{size}" is not a number')

        most, depth = stated("Names in a policy"), 256
        denied = [f"/{i}" * depth for i in range(most // depth + 1)]
        refused = redoubt("do", "--policy", write_policy(folder / "policy.json", files={"deny": denied}), "true")
        check_contains(refused.stderr, f"policy.json: files: the rules hold more than {most} names")

        manifest = json.loads((VERSION_1 / MANIFEST).read_text())
        manifest["files"] = manifest["files"][:1] * (stated("Files of a [snapshot]") + 1)
        (folder / MANIFEST).write_text(json.dumps(manifest))
        refused = redoubt("do", "--from", folder)
        check_contains(refused.stderr, f"{MANIFEST}: files: there are none, or too many")


def test_too_many_descriptors_are_not_passed() -> None:
    redoubt, most = oci.redoubt_on("trap"), stated("Descriptors for")
    with redoubt.bundle(oci.make_config(["true"])) as c:
        refused = redoubt("run", "--preserve-fds", str(most + 1), "--bundle", c.bundle, c.id)
    check_contains(refused.stderr, f"--preserve-fds: at most {most} ")


def test_too_much_toml_is_refused() -> None:
    keys = "".join(f"k{i} = 1\n" for i in range(stated("Keys in a TOML") + 1))
    depth = stated("Nesting of TOML") + 1
    nest, blanks = f"a = {'[' * depth}{']' * depth}", "\n" * (stated("Size of a TOML") + 1)
    with host.scratch() as folder:
        for text, cause in (keys, "too many keys"), (nest, "nested too deeply"), (blanks, "larger than"):
            (folder / "config.toml").write_text(text)
            refused = oci.redoubt_on("trap")("install", "containerd", "--config", folder / "config.toml")
            check_contains(refused.stderr, cause)
            check_contains(refused.stderr, "config.toml")


def test_a_vast_bundle_of_certificates_is_refused() -> None:
    with host.scratch() as folder:
        with open(folder / "ca.pem", "w") as file:
            file.truncate(stated("Size of `extra_ca`") + 1)
        egress = {"allow": ["api.test"], "inspect": ["api.test"], "extra_ca": str(folder / "ca.pem")}
        refused = oci.redoubt_on("trap")("do", "--policy", write_policy(folder / "policy.json", egress=egress), "true")
        check_contains(refused.stderr, "ca.pem: file too large")


def test_a_mount_is_cloned_up_to_its_limit() -> None:
    with host.scratch() as folder:
        (deepest := folder / ("d/" * (stated("Depth of a writable") - 1))).mkdir(parents=True)
        with detached(oci.redoubt_on("trap"), "--rw", folder, "sleep", "600") as runtime:
            runtime("clone", "box", "first").ok()
            check_equal(runtime("delete", "--force", "first").stderr, "")
            (deepest / "d").mkdir()
            refused = runtime("clone", "box", "second").stderr
            check_contains(refused, "file name too long")
            assert "cannot be removed" not in refused, refused


def test_a_tree_is_copied_up_to_its_limit() -> None:
    with host.scratch() as folder, detached(oci.redoubt_on("trap"), "sleep", "600") as runtime:
        (deepest := folder / ("d/" * stated("Depth of a tree"))).mkdir(parents=True)
        runtime("cp", folder / "d", "box:/").ok()
        shutil.rmtree(folder / "d")
        runtime("cp", "box:/d", folder).ok()
        (deepest / "d").mkdir()
        check_contains(runtime("cp", folder / "d", "box:/").stderr, "file name too long")


def test_a_vast_input_is_refused_unread() -> None:
    """No machine could read or hold these."""
    redoubt = oci.redoubt_on("trap")
    with redoubt.bundle({}) as c:
        for name in "config.json", "policy.json":
            with open(c.bundle / name, "w") as file:
                file.truncate(1 << 40)
        check_contains(redoubt("create", "--bundle", c.bundle, c.id).stderr, "too large")
        check_contains(redoubt("policy", "check", c.bundle / "policy.json").stderr, "too large")


# A seccomp filter that has each call logged.
CHATTER = """
import ctypes, os, struct, time
log_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFC0000))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, struct.pack("HP", 1, ctypes.addressof(log_all))) == 0
for _ in range(5000): os.umask(0)
time.sleep(1.1), os.umask(0)
"""


def test_a_guest_cannot_flood_the_log() -> None:
    with host.scratch() as folder:
        start = time.monotonic()
        redoubt = oci.redoubt_on("trap").with_flags("--debug", f"--log={folder}/log")
        redoubt.run(oci.make_config(["python3", "-c", CHATTER])).ok()
        seconds, log = time.monotonic() - start + 1, (folder / "log").read_text()
    burst, lines = stated("With `--debug`"), log.count("seccomp: python3 made call")
    assert burst <= lines <= burst + stated("After that") * seconds, lines
    check_contains(log, "lines about the guest were left out")
