"""Unmodified Debian programs give the results that they give under runc."""

from harness.oci import Runtime
from harness.oracle import check_same_as_linux


def on_both_file_systems(redoubt: Runtime, script: str) -> None:
    for folder in ("/tmp", "/opt/host"):
        check_same_as_linux(redoubt, f"        cd {folder}{script}")


def test_pipelines(redoubt: Runtime) -> None:
    script = r"""
        seq 200000 | awk '{ print $1 * 7919 % 10007 }' | sort -n | uniq -c | gzip >counts.gz
        zcat counts.gz | tee copy | sha256sum
        diff <(zcat counts.gz) copy && wc <copy
        yes | head -n 3 || echo "${PIPESTATUS[@]}"
        mkfifo fifo; echo "through a FIFO" >fifo & cat fifo; wait
        find /usr/include -name '*.h' -print0 | sort -z | xargs -0 -n 100 cat |
            xz -T2 -1 | xz -d | cksum
        ln copy hard; ln -s copy soft; chmod 640 hard; touch -d 2001-02-03 copy; truncate -s 5 copy
        stat -c '%N %A %h %U %s' copy soft; mv hard moved; ls
    """
    on_both_file_systems(redoubt, script)


def test_static_busybox(redoubt: Runtime) -> None:
    script = r"""
        mkdir bin; busybox --install -s bin
        PATH=$PWD/bin sh -ec '
            seq 5000 | sed s/1/one/g | sort -r | bzip2 | bunzip2 | md5sum
            mkdir -p a/b/c; echo text >a/b/c/file; cp -a a copy; find copy | sort
            dd if=/dev/zero bs=4k count=9 2>/dev/null | wc -c
            sleep 100 & kill $!; wait $! || echo $?'
    """
    on_both_file_systems(redoubt, script)


def test_python_threads_and_subprocesses(redoubt: Runtime) -> None:
    script = r"""
        cat >work.py <<'END'
        import asyncio, hashlib, multiprocessing, subprocess
        from concurrent.futures import ThreadPoolExecutor

        def digest(n):
            return hashlib.sha256(subprocess.check_output(["seq", str(n * 1000)])).hexdigest()

        async def shout(text):
            child = await asyncio.create_subprocess_exec("tr", "a-z", "A-Z", stdin=-1, stdout=-1)
            return (await child.communicate(text))[0]

        with ThreadPoolExecutor(8) as threads:
            print(*threads.map(digest, range(32)))
        with multiprocessing.Pool(3) as processes:
            print(*processes.map(digest, range(6)))
        print(asyncio.run(shout(b"text")))
        END
        python3 work.py
    """
    check_same_as_linux(redoubt, script)


def test_gcc_and_make(redoubt: Runtime) -> None:
    script = r"""
        for i in 1 2 3 4; do echo "int f$i(int n) { return n * $i + 1; }" >f$i.c; done
        cat >main.c <<'END'
        #include <stdio.h>
        int f1(int), f2(int), f3(int), f4(int);
        int main(void) { printf("%d\n", f1(f2(f3(f4(5))))); }
        END
        printf 'CFLAGS = -O2\nmain: main.o f1.o f2.o f3.o f4.o\n' >Makefile
        make -s -j2; ./main; make; sha256sum main
        gcc -static -o static ./*.o; ./static
    """
    on_both_file_systems(redoubt, script)


def test_git(redoubt: Runtime) -> None:
    script = r"""
        export GIT_{AUTHOR,COMMITTER}_{NAME=Test,EMAIL=test@localhost,DATE=2020-01-01T00:00:00Z}
        git init -q -b main first; cd first
        cp -r /usr/include/linux/netfilter .; git add .; git commit -qm One
        for i in 1 2 3; do echo "$i" >>netfilter/xt_mark.h; git commit -qam "Change $i"; done
        git gc -q; git fsck --strict; cd ..
        git clone -q first linked; git clone -q --no-local first copied
        git -C copied log --stat; git -C linked status --short --branch
    """
    on_both_file_systems(redoubt, script)


def test_sqlite_in_wal_mode(redoubt: Runtime) -> None:
    script = r"""
        sqlite3 db 'pragma journal_mode = wal; create table t(writer, n)'
        for writer in 1 2 3; do
            seq -f "insert into t values($writer, %g);" 100 |
                sqlite3 -bail -cmd '.timeout 60000' db &
        done
        wait
        sqlite3 db 'select writer, count(*), sum(n) from t group by 1; pragma integrity_check'
    """
    on_both_file_systems(redoubt, script)


def test_tar(redoubt: Runtime) -> None:
    script = r"""
        mkdir -p tree/empty out; cp -a /usr/include/asm-generic tree; echo text >tree/file
        ln tree/file tree/hard; ln -s file tree/soft; mkfifo tree/fifo; truncate -s 9M tree/sparse
        chown 12:34 tree/file; chmod 4751 tree/file; find tree -exec touch -hd 2020-01-01 {} +
        tar --sort=name -Sczf tree.tgz tree; tar -C out -xpf tree.tgz; tar -C out -df tree.tgz
        tar -C out --sort=name -c tree | tar -tv
    """
    on_both_file_systems(redoubt, script)


def test_a_spinning_process_can_be_interrupted_and_killed(redoubt: Runtime) -> None:
    script = r"""
        gcc -o spin -x c - <<'END'
        #include <signal.h>
        #include <unistd.h>
        static void leave(int signal) { _exit(signal); }
        int main(void) { signal(SIGINT, leave); write(1, "\n", 1); for (;;); }
        END
        mkfifo ready
        for signal in INT TERM KILL; do
            ./spin >ready & read -r <ready; kill -$signal $!; wait $! || echo "$signal: $?"
        done
    """
    check_same_as_linux(redoubt, script)


def test_a_crash_ends_only_its_process(redoubt: Runtime) -> None:
    script = r"""
        for crash in '*(volatile int *)0 = 1' '__builtin_trap()' '__builtin_abort()' \
                'return 7 / (n - 1)' 'return main(n) + 1' 'asm("int3")' 'asm("hlt")'; do
            gcc -o crash -x c - <<<"int main(int n) { $crash; }"
            ./crash || echo "$crash: $(kill -l $?)"
        done
    """
    check_same_as_linux(redoubt, script)


def test_system_tools(redoubt: Runtime) -> None:
    script = r"""
        sleep 100 & until ps -o stat=,comm= $! | grep -q 'S.* sleep'; do :; done
        ps -o ppid,user,tty,args $!; pgrep -c sleep; top -bn1 | grep -c sleep
        free | awk '{ print $1 }'; uptime >/dev/null; lscpu | grep Architecture | xargs; nproc
        ip -brief address; df --output=fstype,size /tmp /dev/shm; findmnt -no FSTYPE /proc
    """
    check_same_as_linux(redoubt, script)
