"""A round of the sequence fuzzer, whose programs work on tmpfs and on /disk."""

from pathlib import Path

from fuzz.calls import sandbox
from fuzz.calls.sandbox import Guest, Settings
from harness.audit import read_log
from harness.checks import wait_until
from harness.policy import write_policy

PLACES = ["host", "layer"]
SURROUNDINGS = ["alone", "network", "policy", "pod", "alone"]
AUDIT_LOG = "audit.jsonl"
DAWDLES = [0, 30, 8]
CAPABILITIES = """DAC_READ_SEARCH IPC_LOCK IPC_OWNER LEASE NET_ADMIN SYS_ADMIN SYS_NICE SYS_PTRACE
    SYS_RESOURCE SYS_TTY_CONFIG SYSLOG""".split()


def variant(seed: int) -> tuple[str, str, str]:
    place = PLACES[seed // 2 % len(PLACES)]
    return sandbox.PLATFORMS[seed % 2], place, SURROUNDINGS[seed % len(SURROUNDINGS)]


def policy_in(folder: Path, programs: range) -> Path:
    """Some of the names, calls and addresses that each program uses are refused."""
    trees = [f"/{top}/{program}" for top in ("disk", "tmp") for program in programs]
    return write_policy(
        folder / "policy.json",
        files={
            "write": ["/disk", "/tmp", "/dev", "/proc"],
            "exec": ["/sequences", "/disk"],
            "deny": [f"{tree}/{name}" for tree in trees for name in ("b/e", "f")],
            "deny_write": [f"{tree}/a/a" for tree in trees],
        },
        syscalls={"deny": ["fchown", "tee"]},
        egress={"allow": ["127.0.0.1:1024-65535", "[::1]:2000"]},
        audit={"file": str(folder / AUDIT_LOG), "capture_code": True},
    )


def run_round(seed: int, settings: Settings) -> None:
    platform, place, surroundings = variant(seed)
    with sandbox.small_disk() as disk, sandbox.small_disk() as own:
        for program in settings.programs:
            sandbox.plant_tree(disk / str(program))
        guest = Guest(
            "sequences",
            seed,
            settings,
            disk,
            capabilities=CAPABILITIES,
            host_sockets=surroundings != "alone",
            policy=policy_in(own, settings.programs) if surroundings == "policy" else None,
            in_pod=surroundings == "pod",
        )
        lines = guest.on_redoubt(platform, place, DAWDLES[seed % len(DAWDLES)]).splitlines()
        if guest.policy:
            wait_until(lambda: read_log(own / AUDIT_LOG, "stop"), "the audit log has its end")
    for _, name, made, succeeded in (line.split() for line in lines if line.startswith("call ")):
        sandbox.made[name] += int(made)
        sandbox.succeeded[name] += int(succeeded)
