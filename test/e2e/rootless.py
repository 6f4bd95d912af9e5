"""Running without root, and the user namespaces that a config asks for."""

import json
import os
import shutil
from pathlib import Path

from harness import host, oci
from harness.checks import Skip, check_contains, check_equal
from harness.oci import Config, Runtime
from harness.user import ordinary_user

REMAPPED = 231072
OWNERS = """cd /opt/data; tr -s ' ' </proc/self/uid_map; stat -c %u:%g . /usr
    touch root user; chown 7:8 user; setpriv --reuid 9 --regid 9 --clear-groups touch made
    chown 70000 root 2>/dev/null || echo unmapped; head -c 1M /dev/zero >/tmp/large"""


def mapping(inside: int, outside: int, size: int) -> Config:
    return {"containerID": inside, "hostID": outside, "size": size}


def in_user_namespace(config: Config, *mappings: Config) -> Config:
    config["linux"]["namespaces"].append({"type": "user"})
    config["linux"] |= {"uidMappings": mappings, "gidMappings": mappings}
    return config


def owners(folder: Path) -> dict[str, tuple[int, int]]:
    return {path.name: (path.stat().st_uid, path.stat().st_gid) for path in folder.iterdir()}


def shared_folder(parent: Path, owner: int) -> Config:
    (parent / "data").mkdir()
    os.chmod(parent / "data", 0o777)
    os.chown(parent / "data", owner, owner)
    return oci.bind(parent / "data", "/opt/data", "rw")


def test_ids_are_remapped_as_docker_asks(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        config = oci.make_config(oci.shell(OWNERS), [shared_folder(folder, REMAPPED + 5)])
        os.chmod(folder, 0o700)
        output = redoubt.run(in_user_namespace(config, mapping(0, REMAPPED, 65536))).ok()
        check_equal(output, f" 0 {REMAPPED} 65536\n5:5\n65534:65534\nunmapped\n")
        inside = {"root": (0, 0), "user": (7, 8), "made": (9, 9)}
        outside = {name: (REMAPPED + u, REMAPPED + g) for name, (u, g) in inside.items()}
        check_equal(owners(folder / "data"), outside)


def test_a_user_namespace_holds_the_sandbox_and_can_be_joined(redoubt: Runtime) -> None:
    first = in_user_namespace(oci.make_config(["sleep", "600"]), mapping(0, REMAPPED, 10))
    with redoubt.started(first) as container:
        record = json.loads(Path("/run/redoubt", container.id, "redoubt.json").read_text())
        for process in ("sentry", "gofer"):
            status = Path(f"/proc/{record[process]['pid']}/status").read_text()
            check_contains(status, "Uid:" + f"\t{REMAPPED}" * 4)
        check_equal(redoubt("exec", container.id, "id", "-u").ok(), "0\n")
        second = oci.make_config(["cat", "/proc/self/gid_map"])
        path = f"/proc/{record['sentry']['pid']}/ns/user"
        second["linux"]["namespaces"].append({"type": "user", "path": path})
        check_equal(redoubt.run(second).ok().split(), ["0", str(REMAPPED), "10"])


def test_bad_mappings_are_named(redoubt: Runtime) -> None:
    overlapping = [mapping(0, REMAPPED, 5), mapping(1, REMAPPED + 9, 5)]
    for mappings in (list[Config](), [mapping(1, REMAPPED, 5)], overlapping):
        result = redoubt.run(in_user_namespace(oci.make_config(["true"]), *mappings))
        check_equal(result.status, 1)
        check_contains(result.stderr, "linux.uidMappings: ")
    config = oci.make_config(["true"])
    config["linux"]["gidMappings"] = [mapping(0, REMAPPED, 1)]
    check_contains(redoubt.run(config).stderr, "linux.gidMappings: ")


def test_a_user_keeps_a_sandbox(redoubt: Runtime) -> None:
    with ordinary_user(redoubt) as user:
        user.redoubt("do", "--name", "box", "--detach", "--rw", ".", "sh").ok()
        user.redoubt("exec", "box", "touch", "made").ok()
        check_equal(owners(user.home), {"made": (user.id, user.id)})
        check_equal(json.loads(user.redoubt("state", "box").ok())["owner"], "tester")
        result = user.redoubt("attach", "--linger", "2m", "box", stdin="id -u; exit 3\n")
        check_equal((result, user.redoubt("wait", "box").status), (host.Completed(3, "0\n", ""), 3))
        user.redoubt("delete", "box").ok()


def test_a_limit_that_a_user_cannot_set_is_an_error(redoubt: Runtime) -> None:
    with ordinary_user(redoubt) as user:
        for flag in ("--memory=64m", "--cpus=1"):
            result = user.redoubt("do", flag, "echo", "ran")
            check_equal((result.status, result.stdout), (125, ""))
            check_contains(result.stderr, flag.split("=")[0])
        result = user.redoubt("do", "--pids=3", "sh", "-c", "for i in 1 2 3; do sleep 600 & echo; done")
        check_equal(result.stdout, "\n\n")


def test_state_is_kept_where_only_the_user_can_write(redoubt: Runtime) -> None:
    with ordinary_user(redoubt) as user:
        argv = [*user.prefix, f"XDG_RUNTIME_DIR={user.home}", *user.program]
        host.run([*argv, "do", "--name", "box", "true"]).ok()
        assert (user.home / "redoubt").is_dir()
        (user.home / f"../shm/redoubt-{user.id}").mkdir()
        check_contains(user.redoubt("list").stderr, "is not a private directory")


def test_a_user_runs_a_rootless_bundle(redoubt: Runtime) -> None:
    with ordinary_user(redoubt) as user:
        user.redoubt("spec").ok()
        (user.home / "rootfs").symlink_to(host.debian_root())
        check_contains(user.redoubt("run", "c1").stderr, "requires user namespaces")
        (user.home / "config.json").unlink()
        user.redoubt("spec", "--rootless").ok()
        script = "id -u; cat /proc/self/uid_map"
        check_equal(user.redoubt("run", "c1", stdin=script).ok().split(), ["0", "0", str(user.id), "1"])
        config = json.loads((user.home / "config.json").read_text())
        config["process"]["args"] = ["sleep", "600"]
        config["linux"]["cgroupsPath"] = "/redoubt-test-forbidden"
        (user.home / "config.json").write_text(json.dumps(config))
        check_equal(user.redoubt("--rootless", "false", "create", "c2").status, 1)
        for words in ("create c2", "start c2", "exec c2 true", "kill c2 KILL", "delete -f c2"):
            user.redoubt(*words.split()).ok()


def test_a_user_maps_subordinate_ids(redoubt: Runtime) -> None:
    if not shutil.which("newuidmap"):
        raise Skip("newuidmap is not installed")
    with ordinary_user(redoubt) as user:
        config = oci.make_config(oci.shell(OWNERS), [shared_folder(user.home, user.id)])
        del config["linux"]["resources"]
        in_user_namespace(config, mapping(0, user.id, 1), mapping(1, user.first_subordinate, 100))
        check_contains(user.redoubt.run(config).ok(), "\n0:0\n65534:65534\nunmapped\n")
        check_equal(owners(user.home / "data")["made"], (user.first_subordinate + 8,) * 2)
        config["linux"]["uidMappings"] = [mapping(0, REMAPPED, 1)]
        check_contains(user.redoubt.run(config).stderr, "linux.uidMappings: newuidmap: ")


PODMAN = """
mkdir -m 700 run; mkdir root data; ln -s usr/bin usr/lib usr/lib64 root
printf '#!/bin/sh\\nexec %s "$@"\\n' "$*" >redoubt; chmod +x redoubt
export XDG_RUNTIME_DIR=$HOME/run
podman() { command podman --runtime "$HOME/redoubt" --cgroup-manager cgroupfs --events-backend none "$@"; }
system="--network none -v /usr:/usr:ro -v $HOME/data:/data --rootfs $HOME/root"
podman run --rm $system sh -c 'uname -r; touch /data/a; chown 7:8 /data/a; exit 3' || echo $?
podman run --rm --userns keep-id $system sh -c 'id -u; touch /data/b'
podman run -d --name c $system sleep 600 >/dev/null
podman exec c stat -c %u:%g /data/a
podman stop -t 0 c; podman rm c
echo served >data/page
podman run -d --name web ${system/none/host} python3 -m http.server -b 127.0.0.1 -d /data 8000 >/dev/null
until (exec 3<>/dev/tcp/127.0.0.1/8000; printf 'GET /page\\r\\n\\r\\n' >&3; cat <&3) 2>/dev/null | grep served
do sleep 0.1; done
podman rm -f -t 0 web >/dev/null
"""


def test_rootless_podman(redoubt: Runtime) -> None:
    if not shutil.which("podman") or not shutil.which("newuidmap"):
        raise Skip("podman or newuidmap is not installed")
    with ordinary_user(redoubt) as user:
        # podman leaves a process behind, which goes with the pid namespace.
        box = ("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")
        online = ("sh", "-ec", 'ip link set lo up; exec "$@"', "-")
        output = host.run([*box, *online, *user.prefix, "bash", "-ec", PODMAN, "-", *user.program]).ok()
        check_equal(output.split(), ["6.12.0-redoubt", "3", str(user.id), "7:8", "c", "c", "served"])
        (user.home / "data/page").unlink()
        first = user.first_subordinate
        check_equal(owners(user.home / "data"), {"a": (first + 6, first + 7), "b": (user.id,) * 2})
