"""Large programs that are saved and restored many times as they work."""

from harness.oci import Runtime
from harness.oracle import check_same_as_linux
from harness.snapshot import relay

SEED = 1
GAP = 40
LEAST_RESTORES = 5


def check_carries_on(redoubt: Runtime, script: str, root: str = "apps") -> None:
    restoring = relay(redoubt, SEED, GAP)
    check_same_as_linux(restoring, script, root)
    assert len(restoring.restores) >= LEAST_RESTORES, restoring.restores


def test_python_with_threads(redoubt: Runtime) -> None:
    script = r"""
        python3 -u - <<'END'
        import hashlib, queue, threading, time
        from concurrent.futures import ThreadPoolExecutor

        jobs, lock, total = queue.Queue(4), threading.Lock(), 0
        def consume():
            global total
            while (job := jobs.get()) is not None:
                time.sleep(0.001)
                with lock:
                    total += job
        def digest(n):
            return hashlib.sha256(bytes([n]) * 2**20).hexdigest()[:8]

        workers = [threading.Thread(target=consume) for _ in range(4)]
        for worker in workers:
            worker.start()
        with ThreadPoolExecutor(4) as pool:
            for round in range(8):
                for job in range(100):
                    jobs.put(job)
                print(*pool.map(digest, range(round, round + 4)))
        for worker in workers:
            jobs.put(None)
        for worker in workers:
            worker.join()
        print(total)
        END
    """
    check_carries_on(redoubt, script, "base")


def test_node(redoubt: Runtime) -> None:
    script = r"""
        cat >work.js <<'END'
        const { Worker, isMainThread, workerData } = require('worker_threads');
        const { once } = require('events'), http = require('http');

        async function main() {
            const counter = new Int32Array(new SharedArrayBuffer(4));
            const workers = [1, 2].map(() => new Worker(__filename, { workerData: counter }));
            const ended = Promise.all(workers.map(worker => once(worker, 'exit')));
            const server = http.createServer((request, reply) => reply.end(request.url.repeat(1e4)));
            await once(server.listen(8080, '127.0.0.1'), 'listening');
            for (let i = 0; i < 6; i++) {
                const [reply] = await once(http.get(`http://127.0.0.1:8080/${i}`), 'response');
                let length = 0;
                for await (const chunk of reply) length += chunk.length;
                console.log(length, Array.from({ length: 1e5 }, (_, n) => ({ n })).length);
                await new Promise(resolve => setTimeout(resolve, 5));
            }
            await ended;
            console.log(counter[0]);
            process.exit();
        }

        if (isMainThread) main();
        else for (let i = 0; i < 1e7; i++) Atomics.add(workerData, 0, 1);
        END
        node work.js
    """
    check_carries_on(redoubt, script)


def test_go(redoubt: Runtime) -> None:
    script = r"""
        cat >main.go <<'END'
        package main

        import ("fmt"; "io"; "net"; "runtime"; "runtime/debug"; "time")

        func main() {
            go func() { for { time.Now() } }() // Only a signal can stop it for the collector.
            listener, _ := net.Listen("tcp", "127.0.0.1:0")
            go func() { peer, _ := listener.Accept(); io.Copy(peer, peer) }()
            conn, _ := net.Dial("tcp", listener.Addr().String())
            for round := 0; round < 8; round++ {
                block, sum := make([]byte, 8<<20), 0
                for i := range block { sum += int(block[i]); block[i] = 1 }
                for i := 0; i < 50; i++ { conn.Write(block[:999]); io.ReadFull(conn, block[:999]) }
                fmt.Println(round, sum, block[998])
                runtime.GC()
                debug.FreeOSMemory() // The next round counts on getting zeroes back.
                time.Sleep(time.Millisecond)
            }
        }
        END
        go build main.go; ./main
    """
    check_carries_on(redoubt, script)


def test_jvm(redoubt: Runtime) -> None:
    script = r"""
        cat >Work.java <<'END'
        import java.util.*;
        import java.util.concurrent.*;

        public class Work {
            public static void main(String[] args) throws Exception {
                ExecutorService pool = Executors.newFixedThreadPool(4);
                for (int round = 0; round < 6; round++) {
                    List<Callable<Integer>> jobs = new ArrayList<>();
                    for (int job = 0; job < 8; job++)
                        jobs.add(() -> {
                            Map<Integer, String> names = new TreeMap<>();
                            for (int i = 0; i < 20000; i++) names.put(i, "name" + i);
                            Thread.sleep(1);
                            return names.hashCode();
                        });
                    long sum = 0;
                    for (Future<Integer> result : pool.invokeAll(jobs)) sum += result.get();
                    System.gc();
                    System.out.println(sum);
                }
                pool.shutdown();
            }
        }
        END
        java Work.java
    """
    check_carries_on(redoubt, script)


def test_redis(redoubt: Runtime) -> None:
    script = r"""
        redis-server --dir /tmp --save '' --enable-debug-command yes >&2 &
        until [ "$(redis-cli ping 2>&1)" = PONG ]; do sleep 0.05; done
        redis-cli blpop wanted 0 >popped & waiter=$!
        redis-cli debug populate 100000; redis-cli bgsave
        redis-cli -r 2000 incr counter | tail -n 1
        redis-benchmark -q -n 2000 -t lpush >&2; redis-cli llen mylist
        until [[ $(redis-cli info) = *rdb_bgsave_in_progress:0* ]]; do sleep 0.05; done
        redis-cli lpush wanted this; wait $waiter; cat popped
        redis-cli debug digest; redis-check-rdb dump.rdb | grep 'keys read'
        redis-cli shutdown nosave; wait
    """
    check_carries_on(redoubt, script, "base")


def test_make(redoubt: Runtime) -> None:
    script = r"""
        cd /opt/host
        for n in 1 2 3 4 5 6; do echo "int part$n(void) { return $n; }" >part$n.c; done
        cat >main.c <<'END'
        #include <stdio.h>
        int part1(void), part2(void), part3(void), part4(void), part5(void), part6(void);
        int main(void) { printf("%d\n", part1() + part2() + part3() + part4() + part5() + part6()); }
        END
        echo 'main: $(patsubst %.c,%.o,$(wildcard *.c))' >Makefile
        make -j3 | sort; ./main; make -q main
    """
    check_carries_on(redoubt, script, "base")
