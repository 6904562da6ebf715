#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Boot the lab. Runs in the Debian root, after build/lab.sh.
#
# usage: vm.sh [FILE [ARG]...]
#
# With FILE, run it in its own folder and exit with its status; else give a shell.
# A kernel warning, oops, leak or hang is a failure either way.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

if [ "$LAB_KERNEL" = stock ]; then
	IMAGE=$KERNEL/image/lib/modules/$(cat "$KERNEL/release")/vmlinuz.unsigned
	TIMEOUT=${LAB_TIMEOUT:-900}
else
	IMAGE=$LAB/kernel
	TIMEOUT=${LAB_TIMEOUT:-5400}
fi
# tests/selftests/debug/builtin.py looks for this.
parameters=
[ "$LAB_KERNEL" != builtin ] || parameters="ib_qpsnap.burst_gap_ms=5001"
# For ramoops and a crash kernel, in tests/suites/panic.
# shellcheck disable=SC2016
[ -z "${LAB_RAM-}" ] || parameters+=' memmap=1M$0x10000000 crashkernel=128M'
[ -f "$LAB/initrd" ] || die "the lab has not been built: run LAB_KERNEL=$LAB_KERNEL make lab"

MEMORY=${LAB_MEMORY:-3G}
CONSOLE=${LAB_CONSOLE:-$LAB/console.log}
job=$(mktemp -d "$OUT/job.XXXXXX")
trap 'cp "$job/console" "$CONSOLE"; rm -rf "$job"' EXIT
touch "$job/console"

# share TAG DIR [OPTIONS]: export a folder to the guest.
share() {
	qemu+=(-virtfs "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3-}")
}

qemu=(
	qemu-system-x86_64 -nodefaults -display none -no-reboot -nic none
	-machine q35 -m "$MEMORY" -smp "${LAB_CPUS:-2}"
	-kernel "$IMAGE" -initrd "$LAB/initrd"
	-append "console=ttyS0 loglevel=5 panic=-1 oops=panic mitigations=off tsc=reliable \
no_timer_check sysctl.kernel.hung_task_panic=1 log_buf_len=4M $parameters"
	-serial "file:$job/console" -device virtio-serial-pci
)
if [ -n "${LAB_ICOUNT-}" ]; then
	# A clock that skips idle time leaps whenever the guest waits for the host, as for the model.
	sleep=off
	[[ $LAB_ICOUNT != sleep && -z ${LAB_NIC-} ]] || sleep=on
	qemu+=(-accel tcg -icount "shift=0,sleep=$sleep")
elif has_kvm; then
	qemu+=(-accel kvm -cpu host)
else
	qemu+=(-accel "tcg,thread=multi" -cpu Nehalem)
fi
# A cable to a second guest, which names the same two sockets the other way round.
if [ -n "${LAB_CABLE-}" ]; then
	read -r near far <<<"$LAB_CABLE"
	qemu+=(-netdev "dgram,id=cable,local.type=unix,local.path=$near,remote.type=unix,remote.path=$far"
		-device "virtio-net-pci,netdev=cable,romfile=")
fi
# A bare number means megabytes to -m, but bytes to a memory back end.
[[ $MEMORY == *[^0-9] ]] || MEMORY+=M
# Memory that is a file keeps its contents from one boot to the next, as over a warm reboot.
if [ -n "${LAB_RAM-}" ]; then
	[ -z "${LAB_NIC-}" ] || die "LAB_RAM and LAB_NIC cannot be used together"
	qemu+=(-object "memory-backend-file,id=ram,size=$MEMORY,share=on,mem-path=${LAB_RAM//,/,,}"
		-machine memory-backend=ram)
fi
case ${LAB_NIC=} in
'') ;;
mlx5)
	grep -q '^CONFIG_MLX5_INFINIBAND=' "$OBJTREE/.config" ||
		die "LAB_NIC=mlx5 needs mlx5_ib, which the $LAB_KERNEL kernel lacks"
	qemu[0]=$TOP/tests/fixtures/mlx5/qemu.sh
	qemu+=(-object "memory-backend-memfd,id=ram,size=$MEMORY,share=on" -machine memory-backend=ram)
	;;
*) die "LAB_NIC=$LAB_NIC is not one of: mlx5" ;;
esac
share root "$ROOT" ,readonly=on
share cache "$CACHE" ,readonly=on
share stage "$LAB/stage" ,readonly=on
share top "$TOP" ,readonly=on
share job "$job"

folder=$TOP
if [ $# != 0 ]; then
	folder=$(realpath "$(dirname "$1")")
	share folder "$folder"
	set -- "./$(basename "$1")" "${@:2}"
fi
{
	LAB_ICOUNT=${LAB_ICOUNT-}
	declare -p LAB_ICOUNT TOP CACHE OUT LAB LAB_KERNEL LAB_NIC SPLAT folder
	printf 'set --'
	[ $# = 0 ] || printf ' %q' "$@"
	printf '\nTERM=%q\nsize=%q\n' "${TERM:-dumb}" "$(stty size 2>/dev/null || echo 24 80)"
} >"$job/settings"

run_job() {
	status=0
	timeout --foreground -k 5 "$TIMEOUT" "${qemu[@]}" -chardev file,id=io,path=/dev/stdout \
		-device virtserialport,chardev=io,name=output </dev/null | cat || status=$?
}

# Whether the kernel's first complaint is of a breakpoint that its own dump shows is not there.
# No real CPU does that: QEMU has run a stale translation of text that another CPU has patched.
stale_breakpoint() {
	! has_kvm && grep -m 1 -E "$SPLAT" "$job/console" | grep 'Oops: int3' >&2 &&
		grep -m 1 ' Code: ' "$job/console" | grep -v 'cc <' >&2
}

# With two emulated CPUs, QEMU now and then also aborts while they set up the PCI devices.
emulator_failed() {
	if [ -e "$job/started" ]; then
		[ -n "${LAB_RESUMABLE-}" ] && stale_breakpoint
	else
		[ "$status" = 134 ] || stale_breakpoint
	fi
}

status=0
if [ $# != 0 ]; then
	run_job
	if emulator_failed; then
		say "QEMU itself has failed; booting again"
		run_job
	fi
else
	say "Booting the lab; leave it with 'exit'"
	"${qemu[@]}" -chardev stdio,id=io,signal=off -device virtconsole,chardev=io || status=$?
fi

fail() {
	printf 'error: %s (the console log is %s)\n' "$1" "$CONSOLE" >&2
	exit 1
}

if grep -qE "$SPLAT" "$job/console"; then
	grep -m 1 -B 3 -A 60 -E "$SPLAT" "$job/console" >&2
	fail "the guest kernel reported a problem"
elif [ "$status" = 124 ] || [ "$status" = 137 ]; then
	tail -n 20 "$job/console" >&2
	fail "the lab hung, or needs more than LAB_TIMEOUT=$TIMEOUT seconds"
elif [ ! -s "$job/status" ]; then
	tail -n 20 "$job/console" >&2
	fail "the lab stopped before its job ended"
fi
exit "$(cat "$job/status")"
