"""linux.resources on the host's cgroups, of whichever version. test/vm/boot has the other."""

import os
from pathlib import Path

from harness import cgroup, host, oci
from harness.checks import Skip, check_contains, check_equal
from harness.oci import Config, Runtime

KERNEL_LOG = {"type": "c", "major": 1, "minor": 11}


def redoubt() -> Runtime:
    return oci.redoubt_on("trap")


def limited(**resources: object) -> Config:
    config = oci.make_config(["sleep", "1000"])
    config["linux"]["resources"] |= resources
    return config


def setting(group: str, controller: str, v1: str, v2: str) -> str:
    return (cgroup.folder(controller, group) / (v2 if cgroup.UNIFIED else v1)).read_text().strip()


def test_memory_and_cpu() -> None:
    memory = {"limit": 64 << 20, "swap": 96 << 20}
    cpu = {"shares": 1024, "quota": 45000, "period": 50000, "cpus": "0", "mems": "0"}
    with redoubt().started(limited(memory=memory, cpu=cpu)) as c:
        swap = setting(c.id, "memory", "memory.memsw.limit_in_bytes", "memory.swap.max")
        weight = setting(c.id, "cpu", "cpu.shares", "cpu.weight")
        period = setting(c.id, "cpu", "cpu.cfs_period_us", "cpu.max")
        v1, v2 = (96 << 20, "1024", "50000"), (32 << 20, "39", "45000 50000")
        check_equal((int(swap), weight, period), v2 if cgroup.UNIFIED else v1)
        status = Path(f"/proc/{redoubt().state(c)['pid']}/status").read_text()
        check_contains(status, "Cpus_allowed_list:\t0\n")


def test_block_io() -> None:
    disks = [d for d in sorted(Path("/sys/block").iterdir()) if int((d / "size").read_text())]
    if not disks:
        raise Skip("this machine has no disk")
    number = (disks[-1] / "dev").read_text().strip()
    device = dict(zip(("major", "minor"), map(int, number.split(":"))))
    io = {
        "throttleReadBpsDevice": [device | {"rate": 1 << 30}],
        "throttleWriteIOPSDevice": [device | {"rate": 5000}],
    }
    with redoubt().started(limited(blockIO=io)) as c:
        reads = setting(c.id, "blkio", "blkio.throttle.read_bps_device", "io.max")
        writes = setting(c.id, "blkio", "blkio.throttle.write_iops_device", "io.max")
        check_contains(reads, f"{number} {'rbps=' * cgroup.UNIFIED}{1 << 30}")
        check_contains(writes, "wiops=5000" if cgroup.UNIFIED else f"{number} 5000")
        check_equal(cgroup.of_process("blkio", redoubt().state(c)["pid"]), f"/{c.id}")


def test_files_of_version_2() -> None:
    if not cgroup.UNIFIED:
        raise Skip("this machine's cgroups are of version 1")
    config = limited(
        memory={"reservation": 32 << 20},
        unified={"memory.high": str(1 << 30)},
        hugepageLimits=[{"pageSize": "2MB", "limit": 4 << 20}],
        blockIO={"weight": 1000},
    )
    with redoubt().started(config) as c:
        folder = cgroup.TOP / c.id
        check_equal(int((folder / "memory.low").read_text()), 32 << 20)
        check_equal(int((folder / "memory.high").read_text()), 1 << 30)
        check_equal(int((folder / "hugetlb.2MB.max").read_text()), 4 << 20)
        weights = [path.read_text() for path in folder.glob("io.*weight")]
        assert {"default 1000\n", "default 10000\n"} & set(weights), weights


def may_open(group: str, redirection: str) -> bool:
    """Whether a host process in the container's cgroup can open the kernel's log."""
    procs = cgroup.folder("devices", group) / "cgroup.procs"
    return host.run(["sh", "-c", f"echo 0 >{procs} && exec 3{redirection}/dev/kmsg"]).status == 0


def test_device_rules() -> None:
    if not os.access("/dev/kmsg", os.R_OK | os.W_OK):
        raise Skip("/dev/kmsg cannot be opened")
    deny_all, allow_all = ({"allow": allow, "access": "rwm"} for allow in (False, True))
    read, write = (KERNEL_LOG | {"access": access} for access in "rw")
    for rules, expected in (
        ([deny_all], [False, False]),
        ([deny_all, write | {"allow": True}], [False, True]),
        ([allow_all, write | {"allow": False}], [True, False]),
        ([read | {"allow": True}, deny_all], [False, False]),
    ):
        with redoubt().started(limited(devices=rules)) as c:
            check_equal([may_open(c.id, how) for how in "<>"], expected)


def test_bad_resources_are_named() -> None:
    cases: list[tuple[oci.Config, str]] = [
        ({"devices": [{"allow": True, "type": "x"}]}, 'devices[0]: the type is'),
        ({"devices": [{"allow": True, "access": "rx"}]}, 'devices[0]: the access is'),
        ({"hugepageLimits": [{"pageSize": "3KB", "limit": 1}]}, "hugetlb.3KB"),
        ({"unified": {"../memory.max": "1"}}, "is not a controller's file"),
        ({"cpu": {"cpus": "none"}}, "linux.resources.cpu.cpus"),
    ]
    for resources, message in cases:
        with redoubt().bundle(limited(**resources)) as c:
            check_contains(redoubt()("create", "--bundle", c.bundle, c.id).stderr, message)
            check_equal(cgroup.folders(c.id), [])
