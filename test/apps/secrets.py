"""curl, git, Python and Node use a secret, with no setting of their own."""

import base64
from collections.abc import Callable

from e2e.named import keeper_of
from harness import docker, host
from harness.api import HOLDERS, Api, api_beside, api_beside_user, family, holders, serving
from harness.checks import check_equal
from harness.host import Completed
from harness.oci import Runtime

URL = "https://api.test/"
NODE = "const headers = {Authorization: process.env.KEY};"
PYTHON = "import os; headers = {'Authorization': os.environ['KEY']};"
CLIENTS = [
    ["sh", "-c", f'curl -sS --compressed -H "Authorization: $KEY" {URL}gzip'],
    ["sh", "-c", f'env -i curl -sS -H "Authorization: $KEY" {URL}'],  # By the system's bundle.
    ["python3", "-c", f"{PYTHON} import requests; print(requests.get('{URL}', headers=headers).text)"],
    ["python3", "-c", f"""{PYTHON} from urllib.request import Request, urlopen
print(urlopen(Request('{URL}', headers=headers)).read().decode())"""],
    ["node", "-e", f"{NODE} https.get('{URL}', {{headers}}, r => r.pipe(process.stdout))"],
    ["node", "-e", f"{NODE} fetch('{URL}', {{headers}}).then(r => r.text()).then(console.log)"],
]
CLONE = "git clone -q https://me:$KEY@api.test/git/ /tmp/clone; cat /tmp/clone/file"
REPOSITORY = """git init -q "$0"; cd "$0"; echo cloned >file; git add file
    git -c user.name=Test -c user.email=test@api.test commit -qm First"""


def check_clients(api: Api, run: Callable[..., Completed]) -> None:
    for client in CLIENTS:
        check_equal(run(*client).ok().strip(), api.stars)
    check_equal(api.seen(), [("api.test", api.key)] * len(CLIENTS))
    host.run(["sh", "-ec", REPOSITORY, api.folder / "repo"]).ok()
    check_equal(run("sh", "-ec", CLONE).ok(), "cloned\n")
    basic = base64.b64encode(f"me:{api.key}".encode()).decode()
    check_equal(api.seen()[-1], ("api.test", f"Basic {basic}"))
    api.check_files_lack_key()


def check_under_do(api: Api, beside: Runtime) -> None:
    root = host.debian_root("clients")
    beside("do", "--rootfs", root, "--policy", api.policy(), "-d", "--name", "box", "sleep", "600").ok()
    try:
        check_clients(api, lambda *argv: beside("exec", "box", *argv))
        check_equal(holders(api.key, list(family(keeper_of(beside)))), HOLDERS)
    finally:
        beside("delete", "--force", "box").ok()


def test_under_do(redoubt: Runtime) -> None:
    with api_beside(redoubt) as (api, beside):
        check_under_do(api, beside.with_flags("--root", str(api.folder / "logs/state")))


def test_without_root(redoubt: Runtime) -> None:
    with api_beside_user(redoubt) as (api, beside):
        check_under_do(api, beside)


def test_under_docker(redoubt: Runtime) -> None:
    with host.scratch() as folder:
        api = Api(folder)
        api.furnish()
        engine = docker.docker_with(redoubt.with_flags("--policy", api.policy()))
        script = "tar -c -C $0 . | docker import - clients"
        engine.inside("sh", "-c", script, host.debian_root("clients")).ok()
        flags = ["--runtime=redoubt", "--add-host=api.test:host-gateway", "--env=KEY=the engine's"]
        with serving(docker.BOX, "run", engine.folder, *api.server()):
            engine("run", "-d", "--name=box", *flags, "clients", "sleep", "600").ok()
            try:
                check_clients(api, lambda *argv: engine("exec", "box", *argv))
                changed = engine("diff", "box").ok().split()[1::2]
                check_equal([path for path in changed if path.startswith(("/etc", "/dev"))], [])
            finally:
                engine("rm", "--force", "box")
