"""A real Kubernetes of one node, in a box. The tests of a run share it."""

import atexit
import functools
import json
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from harness import host
from harness.checks import wait_until
from harness.containerd import IMAGE, RUNTIME_TYPE, Box, HostProcess, new_box, starting, unique
from harness.docker import BOX
from harness.host import Completed, Word
from harness.oci import Config

# The RuntimeClasses: our shim, and runc's shim with BinaryName.
OURS, BINARY_NAME = "redoubt", "binary-name"
INLINE = "inline"  # Its handler names a policy where containerd 1.6 drops it.
SPARE_HANDLERS = [f"spare-{number}" for number in range(8)]
PATIENCE = 300
IDLE = "trap exit TERM; sleep 3600 & wait"


def container(name: str, script: str = IDLE, **settings: Any) -> Config:
    return {"name": name, "image": IMAGE, "command": ["sh", "-ec", script]} | settings


def mounts(**paths: str) -> list[Config]:
    return [{"name": volume, "mountPath": path} for volume, path in paths.items()]


def debian_volume() -> Config:
    """Mounted with `mounts(debian="/usr")`, it gives a container bash and Python."""
    return {"name": "debian", "hostPath": {"path": str(host.debian_root() / "usr")}}


def pod_spec(containers: Sequence[Config], runtime_class: str = OURS, **settings: Any) -> Config:
    spec = {"runtimeClassName": runtime_class, "terminationGracePeriodSeconds": 1}
    return spec | {"containers": list(containers), "restartPolicy": "Never"} | settings


def resource(kind: str, name: str, api: str = "v1", **fields: Any) -> Config:
    metadata = {"name": name} | fields.pop("metadata", {})
    return {"apiVersion": api, "kind": kind, "metadata": metadata} | fields


@dataclass(frozen=True)
class Pod:
    box: Box
    name: str
    namespace: str

    def argv(self, *args: Word) -> list[Word]:
        return self.box.argv("kubectl", "--namespace", self.namespace, *args)

    def kubectl(self, *args: Word, stdin: str = "") -> Completed:
        return host.run(self.argv(*args), stdin, PATIENCE)

    def get(self) -> Config:
        found: Config = json.loads(self.kubectl("get", "pod", self.name, "-o", "json").ok())
        return found

    def member(self, name: str) -> Config:
        """A container's status; empty while it has none."""
        statuses = self.get()["status"].get("containerStatuses", [])
        return next((status for status in statuses if status["name"] == name), {})

    def shell(self, member: str, script: str, stdin: str = "") -> Completed:
        flags = ["-c", member, *(["--stdin"] if stdin else [])]
        return self.kubectl("exec", self.name, *flags, "--", "sh", "-ec", script, stdin=stdin)

    def logs(self, member: str, *flags: str) -> str:
        return self.kubectl("logs", self.name, "-c", member, *flags).stdout

    def explain(self) -> str:
        logs = self.kubectl("logs", self.name, "--all-containers", "--tail=20").stdout
        events = self.kubectl("events", "--for", f"pod/{self.name}").stdout
        return f"{events}{logs}{self.get()['status'].get('containerStatuses')}"

    def until(self, condition: Callable[[], object], what: str) -> None:
        try:
            wait_until(condition, what, PATIENCE, pause=1)
        except AssertionError as problem:
            raise AssertionError(f"{problem}\n{self.explain()}") from None

    def wait_for(self, condition: str) -> "Pod":
        done = self.kubectl("wait", f"pod/{self.name}", f"--for={condition}", "--timeout=240s")
        assert done.status == 0, f"{done.stderr}{self.explain()}"
        return self

    def ready(self) -> "Pod":
        return self.wait_for("condition=Ready")

    def processes(self) -> list[HostProcess]:
        """Those on the host that are in its cgroups."""
        uid = self.get()["metadata"]["uid"]
        return [process for process in self.box.processes() if uid in process.cgroups]


@dataclass
class Cluster:
    box: Box
    spare: "queue.Queue[str]" = field(default_factory=queue.Queue)
    changed: threading.Condition = field(default_factory=threading.Condition)
    users: int = 0

    def kubectl(self, *args: Word, stdin: str = "") -> Completed:
        return self.box.inside("kubectl", *args, stdin=stdin, timeout=PATIENCE)

    def apply(self, *resources: Config) -> None:
        listed = {"apiVersion": "v1", "kind": "List", "items": resources}
        self.kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(listed)).ok()

    def new_namespace(self) -> str:
        name = unique("space")
        self.apply(resource("Namespace", name))
        needs = ["--namespace", name, "serviceaccount/default", "configmap/kube-root-ca.crt"]
        wait_until(lambda: self.kubectl("get", *needs).status == 0, "it is usable", PATIENCE, 0.5)
        return name

    @contextmanager
    def pod(
        self, spec: Config, annotations: dict[str, str] | None = None, namespace: str = "default"
    ) -> Iterator[Pod]:
        """It may not be ready yet. Annotations under dev.redoubt. reach the runtime."""
        pod = Pod(self.box, unique("pod"), namespace)
        metadata = {"namespace": namespace, "annotations": annotations or {}}
        with self.changed:
            self.users += 1
        try:
            self.apply(resource("Pod", pod.name, metadata=metadata, spec=spec))
            yield pod
        finally:
            pod.kubectl("delete", "pod", pod.name, "--ignore-not-found", "--now", "--wait=false")
            with self.changed:
                self.users -= 1
                self.changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Waits until the other tests' pods have gone, and holds back new ones."""
        with self.changed:
            self.changed.wait_for(lambda: self.users == 0)
            listing = ["get", "pods", "--all-namespaces", "-o", "name"]
            wait_until(lambda: not self.kubectl(*listing).ok(), "no pod is left", PATIENCE, 1)
            yield

    @contextmanager
    def runtime_class(self, **options: str | bool) -> Iterator[str]:
        """The name of a RuntimeClass whose shim has these options, such as policy="/path"."""
        name = self.spare.get()
        text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
        (self.box.folder / f"home/{name}.toml").write_text(text)
        try:
            yield name
        finally:
            self.spare.put(name)


def spare_handler(box: Box, name: str) -> str:
    return f"""
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{name}]
        runtime_type = "{RUNTIME_TYPE}"
        pod_annotations = ["dev.redoubt.*"]
        options.ConfigPath = "{box.folder}/home/{name}.toml"
    """


@functools.cache
def start_cluster() -> Cluster | Completed:
    box = new_box()
    atexit.register(box.stop)
    handlers = box.folder / "handlers.toml"
    handlers.write_text("".join(spare_handler(box, name) for name in SPARE_HANDLERS))
    argv: list[Word] = [BOX, "kubernetes", box.folder, host.build_folder() / "redoubt", handlers]
    if (started := host.run(argv, timeout=3 * PATIENCE)).status:
        return started
    box.import_image("k8s.io", IMAGE, "localhost/pause:1")
    cluster = Cluster(box)
    cluster.kubectl("apply", "-f", host.PROJECT / "packaging/runtimeclass.yaml").ok()
    names = [BINARY_NAME, INLINE, *SPARE_HANDLERS]
    cluster.apply(*(resource("RuntimeClass", n, "node.k8s.io/v1", handler=n) for n in names))
    for name in SPARE_HANDLERS:
        cluster.spare.put(name)
    return cluster


def shared_cluster() -> Cluster:
    """It ends with the runner. One that fails to start is not tried again."""
    with starting:
        cluster = start_cluster()
    assert isinstance(cluster, Cluster), cluster.stderr
    return cluster
