"""Limits by user, where Linux is no oracle: through a snapshot, and in a pod."""

from harness import oci, pod, sanitizers
from harness.checks import Skip, check_equal
from harness.snapshot import interpreter, interpreter_config, saved

REDOUBT = oci.redoubt_on("trap")
# Each taker says whether it got one more, and the limits leave room for one of each.
TAKERS = """
import ctypes, os, resource, signal, socket
libc = ctypes.CDLL(None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
for limit, most in (('SIGPENDING', 2), ('MSGQUEUE', 100000), ('MEMLOCK', 4096), ('NOFILE', 30)):
    resource.setrlimit(getattr(resource, 'RLIMIT_' + limit), (most, most))
ends = socket.socketpair()
def send():
    try:
        return socket.send_fds(ends[0], [b'.'], [0] * 31)
    except OSError:
        return -1
def take():
    name = b'/' + os.urandom(8).hex().encode()
    results = (
        libc.sigqueue(os.getpid(), signal.SIGRTMIN, 0),
        libc.timer_create(1, None, ctypes.create_string_buffer(8)),
        libc.mq_open(name, os.O_RDWR | os.O_CREAT, 0o600, None),
        libc.shmctl(libc.shmget(0, 4096, 0o600), 11, None),
        send(),
    )
    return sum(result >= 0 for result in results)
def take_as(user):
    os.setresuid(0, 0, 0)
    os.setresuid(user, user, 0)
    return take()
"""
KINDS = "5"
# Takes what the sysctls allow, and says how much of each kind it got.
FILLERS = """
import ctypes, itertools, os
libc = ctypes.CDLL(None)
counters = [os.eventfd(0) for _ in range(200)]
files = [b'/dev/shm/%d' % number for number in range(200)]
for name in files: os.close(os.open(name, os.O_CREAT))
def count(most, takes):
    return sum(1 for _ in itertools.takewhile(lambda result: result >= 0, itertools.islice(takes, most)))
def each(make, things):
    return ((instance, thing) for instance in iter(lambda: make(0), None) for thing in things)
spare = {}
def fill_as(user, most=None):
    os.setresuid(0, 0, 0)
    os.setresuid(user, user, 0)
    if user not in spare: spare[user] = libc.inotify_init1(0)
    event = ctypes.create_string_buffer(12)
    watched = ((spare[user], name) for name in files[:most]) if most else each(libc.inotify_init1, files)
    return (
        count(most, (libc.inotify_add_watch(fd, name, 2) for fd, name in watched)),
        count(most, (libc.inotify_init1(0) for _ in itertools.count())),
        count(most, (libc.epoll_ctl(fd, 1, counter, event) for fd, counter in each(libc.epoll_create1, counters))),
    )
"""


def test_the_counts_are_rebuilt_by_a_restore() -> None:
    lines = f"exec({TAKERS!r}, shared := {{}})", f"assert shared['take_as'](1000) == {KINDS}"
    with saved(REDOUBT, *lines) as image, interpreter(REDOUBT, None, image) as copy:
        check_equal(copy("shared['take_as'](1000)"), "0")
        check_equal(copy("shared['take_as'](1001)"), KINDS)


def with_memory(mebibytes: int) -> oci.Config:
    config = interpreter_config()
    config["linux"]["resources"]["memory"] = {"limit": mebibytes << 20}
    return config


def test_watches_are_counted_again_and_kept_beyond_a_lower_quota() -> None:
    if sanitizers.are_built_in():
        raise Skip("a sanitized Sentry would not fit, and a larger sandbox takes long to fill")
    fill = "assert (got := shared['fill_as'](1000)) == (8192, 1024 - 42, 32768), got"
    with saved(REDOUBT, f"exec({FILLERS!r}, shared := {{}})", fill, config=with_memory(64)) as image:
        with interpreter(REDOUBT, with_memory(56), image) as copy:
            check_equal(copy("shared['fill_as'](1000, 1)"), "(0, 0, 0)")
            check_equal(copy("shared['fill_as'](1001, 1)"), "(1, 1, 1)")


def test_the_pages_in_pipes_are_counted_again() -> None:
    if sanitizers.are_built_in():
        raise Skip("a sanitized Sentry would not fit")
    write = "os.write(os.pipe()[1], bytes(65536))"
    fill = ["import os", "os.setresuid(1000, 1000, 0)", f"[{write} for _ in range(128)]"]
    with saved(REDOUBT, *fill, config=with_memory(64)) as image:
        with interpreter(REDOUBT, with_memory(64), image) as copy:
            copy.do(fill[-1])
            check_equal(copy(write), "OSError(12, 'Cannot allocate memory')")
            copy.do("os.setresuid(0, 0, 0); os.setresuid(1001, 1001, 0)")
            check_equal(copy(write), "65536")


def test_a_user_has_its_limits_in_each_member_of_a_pod() -> None:
    with pod.started(REDOUBT) as p:
        p.background(p.add(), TAKERS + "take_as(1000); ready(); signal.pause()")
        output = p.python(p.add(), TAKERS + "print(take_as(1000), take_as(1000))")
        check_equal(output, f"{KINDS} 0\n")
