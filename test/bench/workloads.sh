#!/bin/bash
# workloads.sh ROW NAME runs one whole-program row in the guest and reports as micro does. It writes
# to /tmp and to the folder /opt/work/NAME, which it removes.
# workloads.sh prepare ROW, run once beforehand, writes what the row reads into /opt/work.
set -euo pipefail

prepare_untar() {
	tar -C /usr -cf /opt/work/tree.tar --exclude=test include lib/python3.11
}

prepare_compile() {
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

# 200 folders of 100 files, which are cut from Python's library and so look like source code.
prepare_git() {
	git init -q -b main /opt/work/repository
	cd /opt/work/repository
	python3 - <<-'EOF'
		from pathlib import Path
		text = b"".join(path.read_bytes() for path in sorted(Path("/usr/lib/python3.11").rglob("*.py")))
		for i in range(20000):
		    file = Path(f"{i // 2000}/{i // 100}/{i}.py")
		    file.parent.mkdir(parents=True, exist_ok=True)
		    file.write_bytes(text[i * 997 : i * 997 + 4096])
	EOF
	git add .
	git -c user.name=bench -c user.email=bench@localhost -c gc.auto=0 commit -qm "All files"
	git repack -adq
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
	mkdir "$own"
	tar -C "$own" -xf /opt/work/tree.tar
	rm -r "$own"
}

row_redis() {
	redis-benchmark -q -n 30000 -t set,get
}

row_build() {
	make -s -j2 -C /opt/project BUILD="$own"
}

# The test that is left out writes to the root, which is read-only.
row_cpython() {
	python3 -m test -q --ignore test_unpickle_module_race \
		test_{argparse,csv,glob,json,pathlib,pickle,re,shutil,tempfile,zipfile}
}

row_git() {
	git clone -q /opt/work/repository "$own"
	git -C "$own" status
}

start_redis() {
	redis-server --save '' >/dev/null &
	until redis-cli ping &>/dev/null; do sleep 0.01; done
}

case $1 in
prepare)
	! declare -F "prepare_$2" >/dev/null || "prepare_$2"
	exit
	;;
redis) start_redis ;;
esac
own=/opt/work/$2
start=${EPOCHREALTIME/./}
"row_$1" >/dev/null
echo "$(((${EPOCHREALTIME/./} - start) * 1000)) 1 1"
rm -rf "$own"
