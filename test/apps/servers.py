"""Servers and their clients, over loopback and Unix sockets in one sandbox."""

from harness.oci import Runtime
from harness.oracle import check_same_as_linux


def test_redis_with_bgsave(redoubt: Runtime) -> None:
    script = r"""
        start() {
            redis-server --dir /opt/host --save '' --enable-debug-command yes >&2 &
            until [ "$(redis-cli ping 2>&1)" = PONG ]; do sleep 0.05; done
        }
        start; redis-cli debug populate 200000; redis-cli debug digest; redis-cli bgsave
        redis-benchmark -q -n 5000 -r 1000 -t set,lpush >&2
        until [[ $(redis-cli info) = *rdb_bgsave_in_progress:0* ]]; do sleep 0.05; done
        redis-cli shutdown nosave; wait
        start; redis-cli dbsize; redis-cli debug digest
    """
    check_same_as_linux(redoubt, script, "apps")


def test_nginx(redoubt: Runtime) -> None:
    script = r"""
        mkdir www; seq 1000000 >www/big; cp www/big /opt/host
        cat >nginx.conf <<'END'
        worker_processes 2; pid nginx.pid; user www-data;
        events {}
        http {
            access_log off; sendfile on; tcp_nopush on;
            client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
            uwsgi_temp_path uwsgi; scgi_temp_path scgi;
            server { listen unix:/tmp/back.sock; root /opt/host; }
            server {
                listen 80 reuseport; listen [::1]:80; root www;
                location /back/ { proxy_pass http://unix:/tmp/back.sock:/; }
            }
        }
        END
        nginx -p /tmp -c nginx.conf -e stderr -g 'daemon off;' &
        until curl -sfI localhost/big >/dev/null; do sleep 0.05; done
        for url in 127.0.0.1/big '[::1]/big' localhost/back/big; do curl -sSf "$url" | cksum; done
        kill -HUP $!
        curl -s --no-progress-meter -Z -w '%{http_code}\n' -o /dev/null 'localhost/missing?[1-5]'
        kill -QUIT $!; wait $!
    """
    check_same_as_linux(redoubt, script, "apps")


def test_postgresql_with_pgbench(redoubt: Runtime) -> None:
    script = r"""
        chown postgres /opt/host
        setpriv --reuid postgres --regid postgres --init-groups bash -euo pipefail <<'END'
        export PATH=$(echo /usr/lib/postgresql/*/bin):$PATH PGDATA=/opt/host/data PGHOST=/tmp
        initdb --no-sync >&2; pg_ctl start -o '-k /tmp' >&2
        pgbench -i -q -s 2; pgbench -h 127.0.0.1 -c 4 -j 2 -t 200 | grep -E 'processed|failed'
        pg_ctl restart -m immediate >&2
        psql -At -c 'select count(*) from pgbench_history' -c 'set force_parallel_mode = on' -c '
            select (select sum(abalance) from pgbench_accounts) = sum(delta) from pgbench_history'
        pg_ctl stop >&2
        END
    """
    check_same_as_linux(redoubt, script, "apps")
