"""What a pod's containers share, and what they cannot see of each other."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import cgroup, host, oci, pod, proc
from harness.checks import Skip, check_contains, check_equal, wait_until
from harness.oci import Container, Runtime
from harness.pod import VOLUME, Pod

PRELUDE = f"""
import ctypes, errno, fcntl, mmap, os, select, signal, socket, struct, time
libc = ctypes.CDLL(None, use_errno=True)
os.chdir('{VOLUME}')
"""


@contextmanager
def two_members(runtime: Runtime) -> Iterator[tuple[Pod, Container, Container]]:
    with pod.started(runtime) as p:
        yield p, p.add(), p.add()


def between(runtime: Runtime, first: str, second: str) -> str:
    """Runs `first` in one member until it is ready, and gives the output of `second` in another."""
    with two_members(runtime) as (p, one, two):
        p.background(one, PRELUDE + first)
        return p.python(two, PRELUDE + second)


def test_localhost_and_unix_sockets(runtime: Runtime) -> None:
    places = """
places = [(socket.AF_INET, ('127.0.0.1', 80)), (socket.AF_UNIX, 'sock'), (socket.AF_UNIX, '\\0pod')]
"""
    server = """
listeners = [socket.create_server(address, family=family) for family, address in places]
ready()
for listener in listeners:
    listener.accept()[0].sendall(b'hello')
"""
    client = """
for family, address in places:
    with socket.socket(family) as s:
        s.connect(address)
        print(s.recv(9).decode())
"""
    output = between(runtime, places + server, places + client)
    check_equal(output, "hello\n" * 3)


def test_a_passed_descriptor_outlives_its_member(runtime: Runtime) -> None:
    sender = """
open('/tmp/private', 'w').write('private')
listener = socket.create_server('sock', family=socket.AF_UNIX)
ready()
fds = [os.open(path, os.O_RDONLY) for path in ('/tmp/private', '/etc/passwd', '/etc')]
socket.send_fds(listener.accept()[0], [b'.'], fds)
signal.pause()
"""
    receiver = """
s = socket.socket(socket.AF_UNIX)
s.connect('sock')
select.select([s], [], [])
ready()
while not os.path.exists('gone'):
    time.sleep(0.02)
private, passwd, etc = socket.recv_fds(s, 1, 3)[1]
try:
    os.stat('shells', dir_fd=etc)
except OSError as error:
    failure = errno.errorcode[error.errno]
open('draft', 'w').write(f'{os.read(private, 9)} {os.read(passwd, 4)} {failure}')
os.rename('draft', 'read')
"""
    with two_members(runtime) as (p, one, two):
        p.background(one, PRELUDE + sender)
        p.background(two, PRELUDE + receiver)
        runtime("delete", "--force", one.id).ok()
        (p.volume / "data/gone").touch()
        wait_until((p.volume / "data/read").exists, "it has read")
        check_equal((p.volume / "data/read").read_text(), "b'private' b'root' EIO")


def test_a_fifo(runtime: Runtime) -> None:
    writer = "os.mkfifo('fifo'); ready(); open('fifo', 'w').write('through')"
    check_equal(between(runtime, writer, "print(open('fifo').read())"), "through\n")


def test_file_locks(runtime: Runtime) -> None:
    holder = """
file = open('lock', 'w')
fcntl.flock(file, fcntl.LOCK_EX)
fcntl.lockf(file, fcntl.LOCK_EX, 1, 5)
ready()
signal.pause()
"""
    rival = """
file = open('lock', 'w')
for lock, range in ((fcntl.flock, ()), (fcntl.lockf, (1, 5)), (fcntl.lockf, (1, 6))):
    try:
        print(lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB, *range) or 'taken')
    except BlockingIOError:
        print('held')
"""
    waiter = "file = open('lock'); ready(); fcntl.flock(file, fcntl.LOCK_EX); os.mkdir('taken')"
    with two_members(runtime) as (p, one, two):
        p.background(one, PRELUDE + holder)
        check_equal(p.python(two, PRELUDE + rival), "held\nheld\ntaken\n")
        p.background(two, PRELUDE + waiter)
        runtime("kill", one.id, "KILL").ok()
        wait_until((p.volume / "data/taken").exists, "the lock is free")


def test_a_file_taken_from_another_members_user_is_not_left_set_id(runtime: Runtime) -> None:
    both = """
fd = os.open('file', os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 4)
tries = ctypes.c_int.from_buffer(mmap.mmap(fd, 4))
"""
    owner = """
os.setuid(1001)
ready()
while True:
    libc.fchmod(fd, 0o4755)
    tries.value += 1
    os.sched_yield()
"""
    taker = """
def after_a_try(user):
    os.fchown(fd, user, user)
    seen = tries.value
    while tries.value < seen + 2:
        os.sched_yield()
    return oct(os.fstat(fd).st_mode & 0o7777)
print(*{after_a_try(1001) + ' ' + after_a_try(0) for _ in range(30)})
"""
    check_equal(between(runtime, both + owner, both + taker), "0o4755 0o755\n")


# Each of two children says that it calls fchmod. One waits for the gofer, and the other for the first.
CHANGER = """
fd = os.open('file', os.O_RDWR | os.O_CREAT)
os.write(fd, b'....')
flags = mmap.mmap(fd, 4)
def start_changer(place):
    if child := os.fork():
        return child
    while flags[0] != ord('+'):
        time.sleep(.01)
    flags[place] = ord('+')
    libc.fchmod(fd, 0o4700)
    os._exit(0)
states = [os.open(f'/proc/{start_changer(place)}/stat', os.O_RDONLY) for place in (1, 2)]
ready()
flags[3] = ord('?')
while flags[:3] != b'+++' or not any(b') S' in os.pread(state, 99, 0) for state in states):
    time.sleep(.01)
flags[3] = ord('+')
signal.pause()
"""


@contextmanager
def stalled_in_a_chmod(runtime: Runtime) -> Iterator[tuple[Pod, Container, Container, int]]:
    """The first member, whose gofer comes last and is stopped."""
    with two_members(runtime) as (p, one, two):
        p.background(one, PRELUDE + CHANGER)
        [gofer] = (pid for pid in pod.processes(one) if proc.name_of(pid) == "redoubt-gofer")
        with (p.volume / "data/file").open("r+b", buffering=0) as file:
            wait_until(lambda: os.pread(file.fileno(), 4, 0) == b"...?", "it needs no gofer")
            proc.stop(gofer)
            file.write(b"+")
            wait_until(lambda: os.pread(file.fileno(), 4, 0) == b"++++", "the chmod waits")
        yield p, one, two, gofer


def test_a_member_that_is_stalled_in_a_chmod_holds_up_no_write(runtime: Runtime) -> None:
    writer = """
os.pwrite(os.open('file', os.O_WRONLY), b'written', 4)
os.write(os.open('file', os.O_WRONLY | os.O_APPEND), b' appended')
"""
    with stalled_in_a_chmod(runtime) as (p, _, two, gofer):
        p.python(two, PRELUDE + writer)
        os.kill(gofer, signal.SIGCONT)
        check_equal((p.volume / "data/file").read_text(), "++++written appended")


def test_each_members_append_ends_where_its_position_says(runtime: Runtime) -> None:
    appender = """
fd = os.open('file', os.O_RDWR | os.O_CREAT | os.O_APPEND)
def append(letter):
    os.write(fd, letter)
    os.sched_yield()
    return os.pread(fd, 1, os.lseek(fd, 0, os.SEEK_CUR) - 1)
"""
    first = "ready()\nwhile True: append(b'a')"
    second = "print({append(b'b') for _ in range(1000)})"
    check_equal(between(runtime, appender + first, appender + second), "{b'b'}\n")


def test_an_append_stops_at_its_size_limit_while_another_member_appends(runtime: Runtime) -> None:
    both = "fd = os.open('file', os.O_WRONLY | os.O_CREAT | os.O_APPEND)\n"
    unlimited = "ready()\nwhile True: os.write(fd, b'a')"
    limited = """
import resource
def excess(room):
    limit = os.fstat(fd).st_size + room
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        os.write(fd, b'b' * 64)
    except OSError as error:
        assert error.errno == errno.EFBIG
        return 0
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    return os.lseek(fd, 0, os.SEEK_CUR) - limit
print({excess(1 + turn % 64) for turn in range(1000)})
"""
    check_equal(between(runtime, both + unlimited, both + limited), "{0}\n")


def test_a_write_takes_away_set_id_that_another_member_gave_and_keeps(runtime: Runtime) -> None:
    both = """
fd, turns = (os.open(name, os.O_RDWR | os.O_CREAT) for name in ('file', 'turns'))
os.ftruncate(turns, 4)
asked = ctypes.c_int.from_buffer(mmap.mmap(turns, 4))
"""
    root = """
ready()
while True:
    if asked.value:
        os.fchmod(fd, 0o4777)
        asked.value = 0
    os.pwrite(fd, b'root', 0)
"""
    user = """
os.setuid(1001)
def mode_after_a_write():
    asked.value = 1
    while asked.value:
        os.sched_yield()
    os.pwrite(fd, b'user', 4)
    return oct(os.fstat(fd).st_mode & 0o7777)
print(*{mode_after_a_write() for _ in range(50)})
"""
    check_equal(between(runtime, both + root, both + user), "0o777\n")


def test_a_member_that_is_paused_in_a_chmod_holds_up_no_chown(runtime: Runtime) -> None:
    with stalled_in_a_chmod(runtime) as (p, one, two, gofer):
        file, cgroups = p.volume / "data/file", proc.read(gofer, "cgroup")
        runtime("pause", one.id).ok()
        os.kill(gofer, signal.SIGCONT)
        p.sh(two, f"chown 7 {VOLUME}/file")
        check_equal(p.status(one), "paused")
        runtime("resume", one.id).ok()
        check_equal((file.stat().st_uid, oct(file.stat().st_mode)), (7, "0o100700"))
        check_equal(proc.read(gofer, "cgroup"), cgroups)


def on_old_freezer() -> Runtime:
    if cgroup.UNIFIED:
        raise Skip("the host has no cgroup v1")
    script = f'! mountpoint -q {cgroup.TOP}/unified || umount {cgroup.TOP}/unified; exec "$@"'
    return Runtime("trap", ("unshare", "-m", "sh", "-ec", script, "-", *oci.redoubt_on("trap").argv))


def test_the_old_freezer_holds_up_no_chown_either() -> None:
    test_a_member_that_is_paused_in_a_chmod_holds_up_no_chown(on_old_freezer())


def test_a_paused_members_gofer_gets_its_own_new_cpuset_and_not_the_sandboxs() -> None:
    with pod.started(runtime := on_old_freezer()) as p:
        member = p.add()
        runtime("pause", member.id).ok()
        for c in member, p.sandbox:
            runtime("update", "--resources", "-", c.id, stdin='{"cpu": {"cpus": "0"}}').ok()
        runtime("resume", member.id).ok()
        check_equal(cgroup.processes("cpuset", member.id), pod.processes(member))


def test_inotify(runtime: Runtime) -> None:
    watcher = """
os.mkdir('watched')
queue = libc.inotify_init()
libc.inotify_add_watch(queue, b'watched', 0x108)
ready()
events = b''
while len(events) < 64:
    events += os.read(queue, 64)
masks = [mask for mask, in struct.iter_unpack('4xI24x', events)]
open('draft', 'w').write(' '.join(map(hex, masks)))
os.rename('draft', 'seen')
"""
    with two_members(runtime) as (p, one, two):
        p.background(one, PRELUDE + watcher)
        p.sh(two, f"echo >{VOLUME}/watched/file")
        wait_until((p.volume / "data/seen").exists, "it has seen both events")
        check_equal((p.volume / "data/seen").read_text(), "0x100 0x8")


def test_shared_mappings_and_futexes(runtime: Runtime) -> None:
    both = """
def word(path):
    fd = os.open(path, os.O_RDWR | os.O_CREAT)
    os.ftruncate(fd, 4064)
    return ctypes.c_int.from_buffer(mmap.mmap(fd, 4064))
words = [word('page'), word('/dev/shm/page')]
"""
    waiter = """
ready()
for w in words:
    libc.syscall(202, ctypes.byref(w), 0, 0, None)
    w.value = 7
"""
    waker = """
for w in words:
    while libc.syscall(202, ctypes.byref(w), 1, 1) != 1:
        time.sleep(0.01)
    while not w.value:
        time.sleep(0.01)
    print(w.value)
"""
    check_equal(between(runtime, both + waiter, both + waker), "7\n7\n")


def test_ipc_objects_and_names_outlive_a_member(runtime: Runtime) -> None:
    make = """
queue = libc.mq_open(b'/queue', os.O_CREAT | os.O_WRONLY, 0o600, None)
libc.mq_send(queue, b'posix', 5, 0)
libc.shmat.restype = ctypes.c_void_p
ctypes.memmove(libc.shmat(libc.shmget(42, 4064, 0o1600), None, 0), b'system v', 8)
socket.sethostname('renamed')
"""
    find = """
text = ctypes.create_string_buffer(8192)
libc.mq_receive(libc.mq_open(b'/queue', os.O_RDONLY | os.O_NONBLOCK), text, 8192, None)
libc.shmat.restype = ctypes.c_char_p
segment = libc.shmget(42, 0, 0)
shared = libc.shmat(segment, None, 0) if segment >= 0 else None
print(text.value, shared, os.listdir('/dev/mqueue'), socket.gethostname())
"""
    with pod.started(runtime) as p:
        maker = p.config()
        maker["process"]["args"] = ["python3", "-c", PRELUDE + make]
        for capabilities in maker["process"]["capabilities"].values():
            capabilities.append("CAP_SYS_ADMIN")
        runtime.run(maker).ok()
        apart = p.config() | {"hostname": "apart"}
        for kind in ("ipc", "uts"):
            pod.leave(apart, kind, {"type": kind})
        check_equal(p.python(p.add(apart), PRELUDE + find), "b'' None [] apart\n")
        check_equal(p.python(p.add(), PRELUDE + find), "b'posix' b'system v' ['queue'] renamed\n")


def test_a_member_sees_nothing_of_another(runtime: Runtime) -> None:
    secretive = """
file = open('/tmp/secret', 'w')
fcntl.lockf(file, fcntl.LOCK_EX)
ready()
signal.pause()
"""
    prying = """
print(sorted(int(name) for name in os.listdir('/proc') if name.isdigit()) == [1, os.getpid()])
print(os.listdir('/tmp'), repr(open('/proc/locks').read()))
print(len(open('/sys/fs/cgroup/cgroup.procs').readlines()))
print(libc.kill(-1, signal.SIGKILL), errno.errorcode[ctypes.get_errno()])
os.setpriority(os.PRIO_USER, 0, 9)
"""
    with two_members(runtime) as (p, one, two):
        p.background(one, PRELUDE + secretive)
        check_equal(p.python(two, PRELUDE + prying), "True\n[] ''\n2\n-1 ESRCH\n")
        check_equal(p.sh(one, "ps -o ni=,comm= -C python3").split(), ["0", "python3"])


def test_a_shared_pid_namespace(runtime: Runtime) -> None:
    with pod.started(runtime) as p:
        script = "sleep 1001 & exec sleep 1002"
        one, two = (p.add(pod.join(c, "pid", p.pid())) for c in (p.config(script), p.config()))
        check_equal(p.sh(two, "tr '\\0' ' ' </proc/1/cmdline"), "sleep infinity ")
        wait_until(lambda: p.sh(two, "pgrep -cf '^sleep 100' || :") == "2\n", "both sleep")
        p.sh(two, "pkill -f '^sleep 1002'")
        # The rest of a member goes with its first process, though the namespace stays.
        p.await_stop(one)
        wait_until(lambda: not pod.processes(one), "its processes have gone")
        check_equal((p.status(two), p.status(p.sandbox)), ("running", "running"))


def test_a_debugging_member_joins_its_targets_pid_namespace(runtime: Runtime) -> None:
    with pod.started(runtime) as p:
        target = p.add(p.config("echo found >/tmp/clue; exec sleep 1003"))
        debugger = p.add(pod.join(p.config(), "pid", p.pid(target)))
        wait_until(lambda: p.sh(debugger, "pgrep -f '^sleep 1003' || :") == "1\n", "it is seen")
        check_equal(p.sh(debugger, "cat /proc/1/root/tmp/clue"), "found\n")
        runtime("kill", target.id, "KILL").ok()
        p.await_stop(debugger)


def project(folder: Path, version: str) -> None:
    """Updates a ConfigMap's or a Secret's volume, as the kubelet does."""
    old = (folder / "..data").resolve()
    (folder / f"..{version}").mkdir()
    (folder / f"..{version}/key").write_text(version)
    (folder / "..data_tmp").symlink_to(f"..{version}")
    os.rename(folder / "..data_tmp", folder / "..data")
    if (folder / "key").is_symlink():
        (old / "key").unlink()
        old.rmdir()
    else:
        (folder / "key").symlink_to("..data/key")


def test_a_projected_volume_updates_live(runtime: Runtime) -> None:
    with pod.started(runtime) as p, host.scratch() as folder:
        project(folder, "first")
        member = p.add(p.config(mounts=[oci.bind(folder, "/opt/config")]))
        check_equal(p.sh(member, "cat /opt/config/key"), "first")
        for version in ("second", "third"):
            project(folder, version)
            check_equal(p.sh(member, "cat /opt/config/key"), version)


def test_a_pod_on_the_hosts_network(runtime: Runtime) -> None:
    """The host is a network namespace of the test's own."""
    with runtime.started(oci.make_config(["sleep", "infinity"])) as node:
        enter = ("nsenter", f"--net=/proc/{runtime.state(node)['pid']}/ns/net")
        on_node = Runtime(runtime.name, enter + runtime.argv)
        config = pod.leave(pod.leave(pod.sandbox_config(), "network"), "uts")
        del config["hostname"]
        with pod.started(on_node, config) as p:
            serve = "s = socket.create_server(('127.0.0.1', 81)); ready(); "
            serve += "s.accept()[0].send(b'hi')"
            p.background(p.add(), PRELUDE + serve)
            heard = host.run([*enter, *oci.shell("cat </dev/tcp/127.0.0.1/81")]).ok()
            check_equal(heard, "hi")
            stranger = pod.leave(oci.make_config(["true"]), "network")
            refused = on_node.run(stranger | {"annotations": p.config()["annotations"]})
            check_contains(refused.stderr, "in none of that pod's")


def test_a_pod_in_a_user_namespace(runtime: Runtime) -> None:
    mappings = [{"containerID": 0, "hostID": 200000, "size": 65536}]
    maps = {"uidMappings": mappings, "gidMappings": mappings}
    config = pod.leave(pod.sandbox_config(), "user", {"type": "user"})
    config["linux"] |= maps
    with pod.started(runtime, config) as p:
        inside = pod.join(p.config(), "user", p.pid())
        inside["linux"] |= maps
        check_equal(p.sh(p.add(inside), f"touch {VOLUME}/made; id -u"), "0\n")
        check_equal((p.volume / "data/made").stat().st_uid, 200000)
        check_contains(runtime.run(p.config("true")).stderr, "must be in its user namespace")
