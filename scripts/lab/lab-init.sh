#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Init of the lab: bring up the devices, run the job that vm.sh left, power off.

set -e
export PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 TERM
trap 'busybox reboot -f' EXIT

# attach TAG DIR OPTIONS: mount one of the host's folders.
attach() {
	mkdir -p "$2"
	busybox mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}

# Make programs start several times sooner.
shorten_start_up() {
	local providers=/etc/libibverbs.d

	# Whatever its cache holds, 9p asks the host at each open and each symbolic link.
	# A change of time has the overlay copy a file into memory.
	xargs touch -ach </usr/local/frequent-files
	# libibverbs loads every provider that is listed, and the lab has devices for few.
	mkdir /run/providers
	cp $providers/{mlx5,rxe,siw}.driver /run/providers
	busybox mount --bind /run/providers $providers
}

# Put what scripts/setup has unpacked beside the root into it.
install_middleware() {
	local ucx=$CACHE/mlx5/ucx/usr others=$CACHE/middleware/usr

	ln -sf "$ucx"/bin/ucx_* "$others"/bin/{prterun,qperf} "$others"/sbin/ethtool /usr/bin/
	ln -sf "$ucx"/lib/x86_64-linux-gnu/* /usr/lib/x86_64-linux-gnu/
	ln -sf "$others"/share/{openmpi,prte} /usr/share/
	ln -sf "$others"/bin/mpirun.openmpi /usr/bin/mpirun
}

# Report the memory that nothing points to any more.
find_leaks() {
	local leaks=/sys/kernel/debug/kmemleak module

	# What a module still points to leaks only when it goes.
	while read -r module _; do
		case $module in
		ib_madstat | ib_pingd | ib_qpsnap | sdpprf*) rmmod "$module" || true ;;
		esac
	done <<<"$(cat /proc/modules)"
	# An object counts once it is five seconds old and the same in the scans after its first.
	sleep 5
	if ! echo scan >$leaks || ! echo scan >$leaks || ! echo scan >$leaks; then
		echo "BUG: kmemleak has turned itself off"
	elif [ -n "$(head -n 1 $leaks)" ]; then
		echo "BUG: kmemleak found leaks"
		head -n 400 $leaks
	fi
}

mkdir -p /dev/pts /dev/shm
while read -r type target; do
	busybox mount -t "$type" "$type" "$target"
done <<-EOT
	proc /proc
	sysfs /sys
	debugfs /sys/kernel/debug
	tracefs /sys/kernel/tracing
	cgroup2 /sys/fs/cgroup
	devpts /dev/pts
	tmpfs /dev/shm
	tmpfs /run
	tmpfs /tmp
EOT
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr

attach job /run/job cache=none
folder='' size=''
# shellcheck source=/dev/null
. /run/job/settings
# Counts of instructions are compared between versions, and with those of a stock system.
[ -n "$LAB_ICOUNT" ] || shorten_start_up
attach cache "$CACHE" ro,cache=loose
attach top "$TOP" ro,cache=loose
install_middleware
# With any cache, 9p garbles what is appended to a file.
[ $# = 0 ] || attach folder "$folder" cache=none
export RDMADIAG_BUILD=$LAB/tests PYTHONPATH=$TOP/tests LAB_KERNEL
modprobe configfs
busybox mount -t configfs configfs /sys/kernel/config

echo lab >/proc/sys/kernel/hostname
printf '127.0.0.1 localhost lab\n::1 localhost\n' >/etc/hosts
: >/etc/resolv.conf
ulimit -l unlimited -n 65536
/usr/local/sbin/lab-net
[ -z "$LAB_NIC" ] || "$TOP/tests/fixtures/mlx5/guest-init.sh"
cd "$folder"
touch /run/job/started

status=0
if [ $# = 0 ]; then
	stty -F /dev/hvc0 rows "${size% *}" cols "${size#* }"
	setsid -w -c bash -l <>/dev/hvc0 >&0 2>&0 || true
else
	# A port opens only once, so the job gets a pipe, which /dev/stdout can reopen.
	mkfifo /run/output
	port=(/dev/vport*p1)
	cat /run/output >"${port[0]}" &
	copier=$!
	"$@" </dev/null >/run/output 2>&1 || status=$?

	# Whatever the job left running would hold the pipe open.
	for process in /proc/[0-9]*; do
		case ${process#/proc/} in
		1 | "$copier") ;;
		*) kill -KILL "${process#/proc/}" 2>/dev/null || true ;;
		esac
	done
	wait "$copier"
fi

[ "$LAB_KERNEL" != debug ] || find_leaks >/dev/console
if grep -qsE '^ debug_locks: +0' /proc/lockdep_stats; then
	echo "BUG: lockdep has turned itself off" >/dev/console
fi
# The job may have turned the console down, so ask the log and the taint flags too: B, D, W and L.
if (($(cat /proc/sys/kernel/tainted) & (1 << 5 | 1 << 7 | 1 << 9 | 1 << 14))) ||
	busybox dmesg | grep -qE "$SPLAT"; then
	dmesg >/dev/console
	echo "WARNING: the kernel's log or taint shows a problem" >/dev/console
fi
sync
echo "$status" >/run/job/status
