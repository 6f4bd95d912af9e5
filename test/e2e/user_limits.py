"""Limits by user, where Linux is no oracle: through a snapshot, and in a pod."""

from harness import oci, pod
from harness.checks import check_equal
from harness.snapshot import interpreter, saved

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


def test_the_counts_are_rebuilt_by_a_restore() -> None:
    lines = f"exec({TAKERS!r}, shared := {{}})", f"assert shared['take_as'](1000) == {KINDS}"
    with saved(REDOUBT, *lines) as image, interpreter(REDOUBT, None, image) as copy:
        check_equal(copy("shared['take_as'](1000)"), "0")
        check_equal(copy("shared['take_as'](1001)"), KINDS)


def test_a_user_has_its_limits_in_each_member_of_a_pod() -> None:
    with pod.started(REDOUBT) as p:
        p.background(p.add(), TAKERS + "take_as(1000); ready(); signal.pause()")
        output = p.python(p.add(), TAKERS + "print(take_as(1000), take_as(1000))")
        check_equal(output, f"{KINDS} 0\n")
