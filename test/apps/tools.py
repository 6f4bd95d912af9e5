"""Tools that lean on the kernel: packages, privilege, terminals, tracing, stress, a browser."""

import textwrap

from harness import host, oci
from harness.checks import check_equal
from harness.oci import Runtime
from harness.oracle import check_same_as_linux, run_script

STRESSORS = {
    "files": """access chdir chmod chown copy-file dentry dir dup fallocate fcntl flock fstat
        getdent hdd inotify lease link lockf lockofd open rename seal seek sendfile splice symlink
        tee utime vm-splice xattr aiol""",
    "memory": "brk madvise memfd mincore mmap mprotect mremap msync vm vm-rw",
    "processes": """cap clone daemon fork get kill pidfd prctl pthread ptrace rlimit session vfork
        wait""",
    "signals": """alarm clock eventfd futex itimer nanosleep sigchld sigfd sigfpe signest sigpending
        sigpipe sigq sigrt sigsegv sigsuspend timer timerfd""",
    "ipc": "epoll fifo mq msg pipe poll pty sem sem-sysv shm shm-sysv sock sockfd sockpair udp",
}


def on_a_writable_root(redoubt: Runtime, script: str) -> str:
    command = oci.shell(textwrap.dedent(script))
    return redoubt("do", "--rootfs", host.debian_root("apps"), "--", *command).ok()


def test_dpkg(redoubt: Runtime) -> None:
    script = r"""
        cd /tmp; mkdir -p tree/{DEBIAN,usr/bin}
        printf '#!/bin/sh\nid greeter >&2 || useradd --system greeter\n' >tree/DEBIAN/postinst
        for version in 1 2; do
            printf '%s\n' 'Package: greet' "Version: $version" 'Architecture: all' \
                'Maintainer: Nobody' 'Description: greets' >tree/DEBIAN/control
            printf '#!/bin/sh\necho hello %s\n' $version >tree/usr/bin/greet
            chmod 755 tree/DEBIAN/postinst tree/usr/bin/greet
            dpkg-deb --build tree greet.deb >&2; dpkg -i greet.deb >&2; greet
        done
        dpkg --verify greet; id -un greeter; dpkg --purge greet >&2; test ! -e /usr/bin/greet
    """
    check_equal(on_a_writable_root(redoubt, script), "hello 1\nhello 2\ngreeter\n")


def test_sudo(redoubt: Runtime) -> None:
    script = r"""
        echo "127.0.0.1 $HOSTNAME" >>/etc/hosts
        useradd admin; echo 'admin ALL = NOPASSWD: /usr/bin/id' >/etc/sudoers.d/admin
        as_admin='setpriv --reuid admin --regid admin --init-groups'
        $as_admin sudo id -un
        $as_admin sudo -n cat /etc/shadow || echo not listed
        $as_admin --no-new-privs sudo -n id || echo no new privileges
        mkfifo /tmp/keys; script -qec 'sudo -u admin id -un' /dev/null <>/tmp/keys | tr -d '\r'
    """
    check_equal(on_a_writable_root(redoubt, script), "root\nnot listed\nno new privileges\nadmin\n")


def test_tmux(redoubt: Runtime) -> None:
    script = r"""
        export LANG=C.UTF-8
        await() { until [[ $(tmux capture-pane -p) = *"$1"* ]]; do sleep 0.05; done; }
        await_job() { until [ "$(tmux display -p '#{pane_current_command}')" = "$1" ]; do :; done; }
        tmux new-session -d -x 90 -y 30 'PS1="> " bash --norc'; await '>'
        tmux send-keys 'stty size; tty' Enter; await pts
        tmux send-keys 'sleep 100' Enter; await_job sleep; tmux send-keys C-z; await Stopped
        tmux send-keys fg Enter; await_job sleep; tmux send-keys C-c; await_job bash
        tmux resize-window -x 70 -y 20
        tmux send-keys 'echo status=$?; until stty size | grep 70; do :; done' Enter; await '20 70'
        tmux capture-pane -p | grep -E '^([0-9]|/dev|status|\[1)'; tmux kill-server
    """
    check_same_as_linux(redoubt, script, "apps")


def test_strace(redoubt: Runtime) -> None:
    script = r"""
        echo text >file
        strace -f -qq -o trace -P /tmp/file -e signal=none sh -c 'cat /tmp/file | wc -c'
        sed -E 's/^[0-9]+ +//' trace | grep -E '^(openat|read|close)'
        strace -qq -e getppid python3 -c 'import os; [os.getppid() for _ in range(3000)]' 2>&1 |
            wc -l
        strace -qq -o /dev/null -e inject=mkdir:error=EDQUOT mkdir new 2>&1 || true
        sleep 100 & until grep -q 'sleep) S' /proc/$!/stat; do :; done
        sleeper=$!; strace -q -e none -o trace -p $sleeper &
        until grep -q "TracerPid:.$!" /proc/$sleeper/status; do kill -0 $!; done
        kill $sleeper; wait $! || true; tail -n 1 trace
    """
    check_same_as_linux(redoubt, script, "apps")


def test_gdb(redoubt: Runtime) -> None:
    script = r"""
        cat >bug.c <<'END'
        #include <pthread.h>
        int total;
        int add(int n) { total += n; return total; }
        void *run(void *nowhere) { add(1); add(2); return *(void **)nowhere; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); pthread_join(t, 0); }
        END
        gcc -g -o bug bug.c
        gdb -q -batch -ex 'break add if n == 2' -ex run -ex 'print total' -ex 'set var n = 40' \
            -ex finish -ex delete -ex 'print add(100)' -ex next -ex 'print $_siginfo.si_signo' \
            -ex 'backtrace 1' bug 2>&1 | grep -E '^(\$|#|Value|Thread .* (hit|received))'
    """
    check_same_as_linux(redoubt, script, "apps")


def check_stressors(redoubt: Runtime, family: str) -> None:
    script = f"""
        for name in {" ".join(STRESSORS[family].split())}; do
            timeout -k 5 60 stress-ng --verify --timeout 1 --$name 1 &>log || echo "$name: $?"
            grep -m 3 -E ' (fail|error):|skip' log || true
        done
    """
    complaints = run_script(redoubt, script, "apps")
    assert not complaints, complaints


def test_stress_files(redoubt: Runtime) -> None:
    check_stressors(redoubt, "files")


def test_stress_memory(redoubt: Runtime) -> None:
    check_stressors(redoubt, "memory")


def test_stress_processes(redoubt: Runtime) -> None:
    check_stressors(redoubt, "processes")


def test_stress_signals(redoubt: Runtime) -> None:
    check_stressors(redoubt, "signals")


def test_stress_ipc(redoubt: Runtime) -> None:
    check_stressors(redoubt, "ipc")


def test_chromium(redoubt: Runtime) -> None:
    """The guest is root, and as root Chromium starts only without its own sandbox."""
    script = r"""
        echo '<h1></h1><script>document.querySelector("h1").append(6 * 7)</script>' >page.html
        browse() {
            chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run \
                --disable-background-networking --disable-component-update --disable-sync \
                --user-data-dir=/tmp/profile "$@" file:///tmp/page.html
        }
        browse --dump-dom; browse --screenshot=page.png --window-size=300,200 >&2; cksum page.png
    """
    check_same_as_linux(redoubt, script, "apps")
