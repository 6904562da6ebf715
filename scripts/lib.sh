# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Paths and helpers shared by the build scripts.

set -euo pipefail

SUITE=trixie
# The oldest first. Documentation/kernels.rst says where they differ.
SUPPORTED_SERIES=(7.2 7.3)
KERNEL_FLAVOUR=amd64

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
CACHE=$(realpath -m "${RDMADIAG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rdmadiag}")
ROOT=$CACHE/root
# setup/series.sh writes that file.
KERNEL_SERIES=${LAB_SERIES:-$(cat "$CACHE/series" 2>/dev/null || echo "${SUPPORTED_SERIES[-1]}")}
KERNEL=$CACHE/kernel-$KERNEL_SERIES
# Each checkout builds into a folder of its own.
OUT=$CACHE/out/$(basename "$TOP")-$(printf %s "$TOP" | sha256sum | cut -c1-8)

# What any of the kernel's checks prints when it finds something.
SPLAT='WARNING:|BUG:|UBSAN:|CFI failure|Oops|Kernel panic|blocked for more than|detected stalls?|rust_kernel: panicked'

die() {
	printf 'error: %s\n' "$*" >&2
	exit 2
}

say() {
	printf '==> %s\n' "$*" >&2
}

[[ $KERNEL_SERIES =~ ^[0-9]+\.[0-9]+$ ]] ||
	die "LAB_SERIES=$KERNEL_SERIES is not a series of Linux, such as: ${SUPPORTED_SERIES[*]}"

# is_too_old SERIES
is_too_old() {
	! printf '%s\n' "${SUPPORTED_SERIES[0]}" "$1" | sort -CV
}

# The lab's kernel is built in OBJTREE, and what it boots with is in LAB.
# Rust with KASAN needs clang.
case ${LAB_KERNEL:=stock} in
stock) OBJTREE=$KERNEL/build CLANG= ;;
debug) OBJTREE=$KERNEL/grafted/debug CLANG=1 ;;
builtin) OBJTREE=$KERNEL/grafted/builtin CLANG= ;;
*) die "LAB_KERNEL=$LAB_KERNEL is not one of: stock, debug, builtin" ;;
esac
LAB=$OUT/$LAB_KERNEL-$KERNEL_SERIES
# The modules as they are built for Debian's kernel.
STOCK_MODULES=$OUT/stock-$KERNEL_SERIES/modules

has_kvm() {
	[ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo
}

# as_root COMMAND...: run a command as root, through sudo if need be.
as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "sudo is not installed; as root, run: $*"
	fi
}

# lock FILE: wait for other builds that use FILE. Held until this shell exits.
lock() {
	mkdir -p "$(dirname "$1")"
	exec 9>"$1"
	flock -n 9 || {
		say "Waiting for another build that holds $1"
		flock 9
	}
}

# progress TITLE LOG COMMAND...: run a long command with its output in LOG.
# Show its latest line every ten seconds, and its last lines if it fails.
progress() {
	local title=$1 log=$2 start=$SECONDS ticker status
	shift 2

	say "$title"
	mkdir -p "$(dirname "$log")"
	(
		while sleep 10 2>/dev/null && kill -0 $$ 2>/dev/null; do
			printf '    %3d s  %s\n' $((SECONDS - start)) \
				"$(tail -n 1 "$log" | tr -cd '[:print:]' | cut -c1-68)" >&2
		done
	) >/dev/null 9>&- &
	ticker=$!

	# In a condition, errexit would be off inside COMMAND.
	set +e
	(
		set -e
		"$@"
	) >"$log" 2>&1
	status=$?
	set -e
	kill "$ticker" 2>/dev/null || true

	if [ "$status" != 0 ]; then
		tail -n 25 "$log" >&2
		die "failed: $title (the whole log is in $log)"
	fi
}

# step STAMP KEY TITLE COMMAND...: run COMMAND unless it has already finished
# for this KEY. The stamp is written last, so an interrupted step runs again.
step() {
	local stamp=$1 key=$2 title=$3
	shift 3

	if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$key" ]; then
		return
	fi
	rm -f "$stamp"
	progress "$title" "$stamp.log" "$@"
	printf '%s\n' "$key" >"$stamp"
}

# verdict TITLE LOG COMMAND...: run a check as progress does, and print "ok" or "not ok"
# for it. A failure sets $failed.
verdict() {
	local status

	set +e
	(set -e && progress "$@")
	status=$?
	set -e
	[ "$status" = 0 ] || {
		failed=1
		printf 'not '
	}
	echo "ok - $1"
}
