"""What people do with pods, through our shim. The basics are repeated through runc's."""

import base64
import json

from harness import host
from harness.checks import check_contains, check_equal
from harness.cluster import BINARY_NAME, IDLE, OURS, Pod, container, debian_volume, mounts
from harness.cluster import pod_spec, resource, shared_cluster
from harness.containerd import unique
from harness.oci import Config
from harness.terminal import on_terminal

SCRATCH = {"name": "scratch", "emptyDir": {}}
SERVE = "mkdir /tmp/www; hostname >/tmp/www/index.html; httpd -p 8080 -h /tmp/www; "
HOLDER = """
import fcntl, socket
by_file, by_range = open("/scratch/flock", "w"), open("/scratch/lockf", "w")
fcntl.flock(by_file, fcntl.LOCK_EX)
fcntl.lockf(by_range, fcntl.LOCK_EX)
listener = socket.create_server("/scratch/socket", family=socket.AF_UNIX)
print("listening", flush=True)
with listener.accept()[0] as peer:
    peer.sendall(peer.recv(100).upper())
"""
CONTENDER = """
import fcntl, socket
locks = [(lock, open(f"/scratch/{lock.__name__}", "w")) for lock in (fcntl.flock, fcntl.lockf)]
for lock, file in locks:
    try:
        lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("held")
with socket.socket(socket.AF_UNIX) as peer:
    peer.connect("/scratch/socket")
    peer.sendall(b"hello")
    print(peer.recv(100).decode())
for lock, file in locks:
    lock(file, fcntl.LOCK_EX)
    print("taken")
"""


def sentries(pod: Pod) -> list[int]:
    return [p.pid for p in pod.processes() if p.command == "redoubt-sentry"]


def await_log(pod: Pod, member: str, text: str) -> None:
    pod.until(lambda: text in pod.logs(member), f"{member} has logged {text!r}")


def await_end(pod: Pod, member: str, state: str = "state") -> tuple[int, str]:
    pod.until(lambda: "terminated" in pod.member(member).get(state, {}), f"{member} has ended")
    ending = pod.member(member)[state]["terminated"]
    return ending["exitCode"], ending["reason"]


def check_sharing(runtime_class: str) -> None:
    shared: Config = {"volumeMounts": mounts(scratch="/scratch", debian="/usr")}
    holder = f"{SERVE} touch /private; python3 -c '{HOLDER}'; {IDLE}"
    spec = pod_spec(
        [container("one", holder, **shared), container("two", **shared)],
        runtime_class,
        initContainers=[container("first", "uname -r >/scratch/note; echo prepared", **shared)],
        volumes=[SCRATCH, debian_volume()],
    )
    with shared_cluster().pod(spec) as pod:
        await_log(pod.ready(), "one", "listening")
        check_equal(pod.logs("first"), "prepared\n")
        check_contains(pod.shell("two", "cat /scratch/note").ok(), "redoubt")
        check_equal(pod.shell("two", "wget -qO- 127.0.0.1:8080").ok(), f"{pod.name}\n")
        check_equal(pod.shell("two", "test ! -e /private; ps -e | grep -c 'http[d]'").stdout, "0\n")
        check_equal(len(sentries(pod)), 1)
        answers = pod.shell("two", "python3", stdin=CONTENDER).ok()
        check_equal(answers.split(), ["held", "held", "HELLO", "taken", "taken"])


def test_members_share_localhost_and_a_volume() -> None:
    check_sharing(OURS)


def test_members_share_through_binary_name() -> None:
    check_sharing(BINARY_NAME)


def test_members_can_share_their_processes() -> None:
    members = [container("one", "sleep 3601"), container("two")]
    with shared_cluster().pod(pod_spec(members, shareProcessNamespace=True)) as pod:
        pod.ready().shell("two", "until ps | grep -q 'sleep 360[1]'; do sleep .1; done").ok()
        pod.shell("two", "kill -USR1 $(ps | awk '/sleep 360[1]/ { print $1 }')").ok()
        check_equal(await_end(pod, "one"), (138, "Error"))


def check_kubectl(runtime_class: str) -> None:
    cluster = shared_cluster()
    spec = pod_spec([container("main", f"{SERVE} echo out; echo err >&2; {IDLE}")], runtime_class)
    with cluster.pod(spec) as pod, host.scratch() as folder:
        await_log(pod.ready(), "main", "err")
        await_log(pod, "main", "out")
        check_equal(pod.shell("main", "exit 9").status, 9)
        with on_terminal(pod.argv("exec", "-it", pod.name, "--", "sh")) as (terminal, client):
            terminal.expect("# ")
            terminal.resize(33, 111)
            terminal.type("until stty size | grep '33 111'; do sleep .1; done; echo =$(tty)=\n")
            terminal.expect("=/dev/pts/0=")
            terminal.type("exit 7\n")
            check_equal(client.wait(host.TIME_LIMIT), 7)
        data = bytes(range(256)) * 4096
        (folder / "sent").write_bytes(data)
        pod.kubectl("cp", folder / "sent", f"{pod.name}:/tmp/copy").ok()
        pod.kubectl("cp", f"{pod.name}:/tmp/copy", folder / "back").ok()
        assert (folder / "back").read_bytes() == data
        with on_terminal(pod.argv("port-forward", pod.name, ":8080")) as (terminal, client):
            terminal.expect("Forwarding from 127.0.0.1:")
            url = f"http://127.0.0.1:{terminal.expect(' ->')}"
            page = cluster.box.inside(host.debian_root() / "usr/bin/busybox", "wget", "-qO-", url)
            terminal.type("\x03")
            client.wait(host.TIME_LIMIT)
        check_equal(page.ok(), f"{pod.name}\n")


def test_logs_exec_cp_and_port_forward() -> None:
    check_kubectl(OURS)


def test_kubectl_through_binary_name() -> None:
    check_kubectl(BINARY_NAME)


def test_config_maps_and_secrets_update_live() -> None:
    cluster, name = shared_cluster(), unique("data")

    def publish(text: str) -> None:
        secret = {"key": base64.b64encode(text.encode()).decode()}
        cluster.apply(resource("ConfigMap", name, data={"key": text}), resource("Secret", name, data=secret))

    publish("old")
    volumes = [{"name": "map", "configMap": {"name": name}}, {"name": "secret", "secret": {"secretName": name}}]
    script = "while sleep .2; do cat /map/key /secret/key || :; echo; done"
    reader = container("main", script, volumeMounts=mounts(map="/map", secret="/secret"))
    with cluster.pod(pod_spec([reader], volumes=volumes)) as pod:
        await_log(pod.ready(), "main", "oldold")
        check_contains(pod.shell("main", "touch /map/other").stderr, "Read-only")
        publish("new")
        await_log(pod, "main", "newnew")


def test_probes() -> None:
    timing = {"periodSeconds": 1, "timeoutSeconds": 60, "failureThreshold": 1}
    by_exec = {"exec": {"command": ["test", "-e", "/tmp/ready"]}} | timing
    by_http = {"httpGet": {"port": 8080, "path": "/ready"}} | timing
    members = [container("exec", readinessProbe=by_exec), container("http", SERVE + IDLE, readinessProbe=by_http)]
    with shared_cluster().pod(pod_spec(members)) as pod:
        pod.wait_for("jsonpath={.status.phase}=Running")
        for member, path in ("exec", "/tmp/ready"), ("http", "/tmp/www/ready"):
            check_equal(pod.member(member)["ready"], False)
            pod.shell(member, f"until touch {path}; do sleep .1; done").ok()
        pod.ready().shell("exec", "rm /tmp/ready").ok()
        pod.wait_for("condition=Ready=false")


def test_security_contexts() -> None:
    restricted = {
        "runAsNonRoot": True,
        "runAsUser": 1234,
        "runAsGroup": 5678,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    shared: Config = {"volumeMounts": mounts(scratch="/scratch", debian="/usr")}
    members = [container("bound", securityContext=restricted, **shared), container("free", **shared)]
    # The default profile allows only a few personalities; 0x40000 turns randomisation off.
    personality = "python3 -c 'import ctypes; print(ctypes.CDLL(None).personality(0x40000))'"
    with shared_cluster().pod(pod_spec(members, volumes=[SCRATCH, debian_volume()])) as pod:
        script = "id -u; id -g; grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/1/status | cut -f2"
        check_equal(pod.ready().shell("bound", script).ok().split(), ["1234", "5678", "0" * 16, "1", "2"])
        check_contains(pod.shell("bound", "touch /scratch/mine; touch /tmp/file").stderr, "Read-only")
        check_equal(pod.shell("bound", personality).ok(), "-1\n")
        check_equal(pod.shell("free", f"touch /tmp/file; stat -c %u /scratch/mine; {personality}").ok(), "1234\n0\n")


def check_termination(runtime_class: str) -> None:
    with host.scratch() as folder:
        script = "trap 'sleep 1; echo farewell >/out/last; exit' TERM; echo up; sleep 3600 & wait"
        hook = {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >/out/first"]}}}
        main = container("main", script, lifecycle=hook, volumeMounts=mounts(out="/out"))
        volume = {"name": "out", "hostPath": {"path": str(folder)}}
        spec = pod_spec([main], runtime_class, volumes=[volume], terminationGracePeriodSeconds=3000)
        with shared_cluster().pod(spec) as pod:
            await_log(pod.ready(), "main", "up")
            pod.kubectl("delete", "pod", pod.name).ok()
        check_equal([(folder / name).read_text() for name in ("first", "last")], ["hook\n", "farewell\n"])


def test_graceful_termination() -> None:
    check_termination(OURS)


def test_termination_through_binary_name() -> None:
    check_termination(BINARY_NAME)


def check_one_member_ends(runtime_class: str, last_words: str, ending: tuple[int, str]) -> None:
    script = f"until [ -e /tmp/go ]; do sleep .2; done; {last_words}"
    limits = {"limits": {"memory": "48Mi"}}
    members = [container("ends", script, resources=limits), container("stays", SERVE + IDLE)]
    with shared_cluster().pod(pod_spec(members, runtime_class, restartPolicy="Always")) as pod:
        before = sentries(pod.ready())
        pod.shell("ends", "touch /tmp/go")
        check_equal(await_end(pod, "ends", "lastState"), ending)
        pod.until(lambda: "running" in pod.member("ends")["state"], "it runs again")
        check_equal(pod.shell("ends", "wget -qO- 127.0.0.1:8080").ok(), f"{pod.name}\n")
        check_equal([pod.member(name)["restartCount"] for name in ("ends", "stays")], [1, 0])
        check_equal((sentries(pod), len(before)), (before, 1))


def test_one_member_restarts() -> None:
    check_one_member_ends(OURS, "exit 3", (3, "Error"))


def test_restart_through_binary_name() -> None:
    check_one_member_ends(BINARY_NAME, "exit 3", (3, "Error"))


def test_one_member_runs_out_of_memory() -> None:
    check_one_member_ends(OURS, "exec dd if=/dev/zero of=/dev/null bs=200M count=1", (137, "OOMKilled"))


def test_each_member_has_its_own_statistics() -> None:
    cluster, held = shared_cluster(), 64 << 20
    script = f"python3 -c 'import time; held = b\"x\" * {held}; print(\"full\", flush=True); time.sleep(3600)'"
    members = [container("large", script, volumeMounts=mounts(debian="/usr")), container("small")]
    with cluster.pod(pod_spec(members, volumes=[debian_volume()])) as pod:
        await_log(pod.ready(), "large", "full")

        def used(name: str) -> int:
            task = pod.member(name)["containerID"].removeprefix("containerd://")
            text = cluster.box.ctr("-n", "k8s.io", "task", "metrics", "--format", "json", task).ok()
            memory = json.loads(text)["memory"]
            return int(memory.get("rss") or memory.get("anon", 0))

        # The host adds these up lazily.
        pod.until(lambda: 0 < used("small") < held / 4 and held < used("large"), "each has its own")


def test_two_pods_reach_each_other() -> None:
    cluster = shared_cluster()
    server = container("main", f"{SERVE} echo up; {IDLE}")
    with cluster.runtime_class(platform="ptrace") as traced:
        with cluster.pod(pod_spec([server])) as one, cluster.pod(pod_spec([server], traced)) as two:
            for asker, asked in (one.ready(), two.ready()), (two, one):
                await_log(asked, "main", "up")
                address = asked.get()["status"]["podIP"]
                check_equal(asker.shell("main", f"wget -qO- {address}:8080").ok(), f"{asked.name}\n")
            check_equal(len({*sentries(one), *sentries(two)}), 2)
