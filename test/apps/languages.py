"""Compilers and language runtimes."""

from harness.oci import Runtime
from harness.oracle import check_same_as_linux


def test_node(redoubt: Runtime) -> None:
    script = r"""
        cat >work.js <<'END'
        const { Worker, isMainThread, workerData } = require('worker_threads');
        const child = require('child_process'), { once } = require('events');
        const fs = require('fs'), http = require('http');

        async function main() {
            const counter = new Int32Array(new SharedArrayBuffer(4));
            const workers = [1, 2, 3, 4].map(() => new Worker(__filename, { workerData: counter }));
            await Promise.all(workers.map(worker => once(worker, 'exit')));
            console.log(counter[0], child.execSync('seq 100000 | tail -n 1').toString());

            const forked = child.fork(__filename, ['echo']);
            forked.send({ text: 'ping' });
            console.log((await once(forked, 'message'))[0]);
            forked.kill();
            console.log(await once(forked, 'exit'));

            const watcher = fs.watch('.'), change = once(watcher, 'change');
            await fs.promises.writeFile('page', 'x'.repeat(1 << 22));
            console.log(await change);
            watcher.close();

            const server = http.createServer((_, reply) => fs.createReadStream('page').pipe(reply));
            await once(server.listen(8080, '127.0.0.1'), 'listening');
            console.log((await (await fetch('http://127.0.0.1:8080')).text()).length);
            process.exit();
        }

        if (!isMainThread)
            for (let i = 0; i < 1e6; i++) Atomics.add(workerData, 0, 1);
        else if (process.send)
            process.on('message', message => process.send(message));
        else
            main();
        END
        node work.js
    """
    check_same_as_linux(redoubt, script, "apps")


def test_go(redoubt: Runtime) -> None:
    script = r"""
        mkdir /opt/host/work; cd /opt/host/work; go mod init work
        cat >main.go <<'END'
        package main

        import ("fmt"; "io"; "net"; "os/exec"; "runtime")

        func Echo(text string) string {
            listener, _ := net.Listen("tcp", "127.0.0.1:0")
            go func() { peer, _ := listener.Accept(); io.Copy(peer, peer); peer.Close() }()
            conn, _ := net.Dial("tcp", listener.Addr().String())
            conn.Write([]byte(text))
            conn.(*net.TCPConn).CloseWrite()
            reply, _ := io.ReadAll(conn)
            return string(reply)
        }

        func main() {
            defer func() { fmt.Println(recover()) }()
            go func() { for {} }() // Only a signal can stop it for the collector.
            output, _ := exec.Command("uname").Output()
            runtime.GC()
            fmt.Println(Echo(string(output)), runtime.NumCPU())
            fmt.Println(*(*int)(nil))
        }
        END
        cat >main_test.go <<'END'
        package main

        import ("fmt"; "testing")

        func TestEcho(t *testing.T) {
            for i := 0; i < 200; i++ {
                text := fmt.Sprint(i)
                t.Run(text, func(t *testing.T) { t.Parallel(); if Echo(text) != text { t.Fail() } })
            }
        }
        END
        go build; ./work; go test -v | grep -c -- '--- PASS'
    """
    check_same_as_linux(redoubt, script, "apps")


def test_java(redoubt: Runtime) -> None:
    script = r"""
        cat >Work.java <<'END'
        import java.nio.channels.FileChannel;
        import java.nio.file.*;
        import java.util.stream.*;

        public class Work {
            static int recurse(int depth) { return recurse(depth + 1) + 1; }

            public static void main(String[] args) throws Exception {
                System.out.println(IntStream.range(0, 3_000_000).parallel()
                    .mapToObj(Integer::toString).collect(Collectors.groupingBy(String::length,
                    Collectors.counting())));
                try { recurse(0); } catch (StackOverflowError e) { System.out.println(e); }
                new ProcessBuilder("sh", "-c", "echo mapped >file").start().waitFor();
                var channel = FileChannel.open(Path.of("file"));
                System.out.println(channel.map(FileChannel.MapMode.READ_ONLY, 0, 6).get(1));
                var runtime = Runtime.getRuntime();
                System.out.println(runtime.availableProcessors() + " " + runtime.maxMemory());
            }
        }
        END
        javac Work.java; java -XX:+UseG1GC Work
    """
    check_same_as_linux(redoubt, script, "apps")


def test_rust(redoubt: Runtime) -> None:
    script = r"""
        cat >work.rs <<'END'
        use std::{process::Command, sync::mpsc, thread};

        fn main() {
            let (sender, receiver) = mpsc::channel();
            for n in 0..8u64 {
                let sender = sender.clone();
                thread::spawn(move || sender.send((0..n * 100_000).sum::<u64>()));
            }
            drop(sender);
            println!("{}", receiver.iter().sum::<u64>());
            println!("{:?}", Command::new("echo").arg("child").output());
        }
        END
        rustc -O work.rs; ./work
    """
    check_same_as_linux(redoubt, script, "apps")


def test_musl(redoubt: Runtime) -> None:
    script = r"""
        cat >work.c <<'END'
        #include <pthread.h>
        #include <stdio.h>
        #include <unistd.h>

        static int ends[2];

        static void *block(void *unused) { char c; for (;;) read(ends[0], &c, 1); }

        int main(void)
        {
            char line[32];
            int cancelled = 0;

            pipe(ends);
            for (int i = 0; i < 200; i++) {
                pthread_t thread;
                void *result;

                pthread_create(&thread, NULL, block, NULL);
                write(ends[1], "bytes", 5);
                usleep(i % 4 * 300);
                setegid(i % 2); /* musl signals every thread to do this */
                pthread_cancel(thread);
                pthread_join(thread, &result);
                cancelled += result == PTHREAD_CANCELED;
            }
            printf("%d %s", cancelled, fgets(line, sizeof(line), popen("echo child", "r")));
        }
        END
        musl-gcc -o dynamic work.c; ./dynamic; musl-gcc -static -o static work.c; ./static
    """
    check_same_as_linux(redoubt, script, "apps")


def test_python_venv_with_numpy(redoubt: Runtime) -> None:
    script = r"""
        python3 -m venv --system-site-packages venv; venv/bin/pip --version
        cat >work.py <<'END'
        import multiprocessing, sys, numpy
        from multiprocessing.shared_memory import SharedMemory

        def fill(name, row):
            memory = SharedMemory(name)
            numpy.ndarray((64, 64), buffer=memory.buf)[row] = numpy.arange(64) ** 2 % (row + 2)

        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                memory = SharedMemory(create=True, size=64 * 64 * 8)
                with multiprocessing.get_context(method).Pool(3) as pool:
                    pool.starmap(fill, [(memory.name, row) for row in range(64)])
                matrix = numpy.ndarray((64, 64), buffer=memory.buf).copy()
                print(sys.prefix, method, (matrix @ matrix.T).trace())
                memory.unlink()
        END
        venv/bin/python work.py
    """
    check_same_as_linux(redoubt, script, "apps")
