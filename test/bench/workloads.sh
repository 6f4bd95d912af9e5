#!/bin/bash
# workloads.sh ROW runs one whole-program row in the guest and reports as micro does.
# workloads.sh prepare, run once beforehand, writes what the rows read into /opt/work.
set -euo pipefail

prepare() {
	tar -C /usr -cf /opt/work/tree.tar --exclude=test include lib/python3.11
	mkdir /opt/work/src
	for i in {1..24}; do
		echo "#include <stdio.h>
int f$i(int n) { int sum = 0; while (n--) sum += n * $i; return printf(\"%d\", sum); }" \
			>"/opt/work/src/f$i.c"
	done
	echo 'int main(void) { return 0; }' >>/opt/work/src/f1.c
	# shellcheck disable=SC2016 # make expands these
	printf 'VPATH = /opt/work/src\nprogram: %s\n\t$(CC) -o $@ $^\n' "$(echo f{1..24}.o)" \
		>/opt/work/src/Makefile
}

row_shell() {
	for _ in {1..300}; do echo text | grep -q text; done
}

row_python() {
	for _ in {1..8}; do python3 -c 'import asyncio, unittest, json, decimal, argparse'; done
}

row_compile() {
	make -s -j2 -f /opt/work/src/Makefile
}

row_walk() {
	for _ in 1 2 3; do
		grep -r EOWNERDEAD /usr/include
		find /usr
	done
}

row_untar() {
	mkdir /opt/work/tree
	tar -C /opt/work/tree -xf /opt/work/tree.tar
	rm -r /opt/work/tree
}

row_redis() {
	redis-benchmark -q -n 30000 -t set,get
}

start_redis() {
	redis-server --save '' >/dev/null &
	until redis-cli ping &>/dev/null; do sleep 0.01; done
}

case $1 in
prepare) prepare && exit ;;
redis) start_redis ;;
esac
start=${EPOCHREALTIME/./}
"row_$1" >/dev/null
echo "$(((${EPOCHREALTIME/./} - start) * 1000)) 1 1"
