#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run the linters, the host tests and the selftests, and add up the results.
# Runs in the Debian root, after build/lab.sh.
#
# usage: all.sh [FILE[:CASE]]...

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# On two cores without KVM, building the debug kernel and testing on it takes hours.
if has_kvm && [ "$(nproc)" -ge 8 ]; then
	: "${LAB_DEBUG:=1}"
else
	: "${LAB_DEBUG:=0}"
fi
[[ $LAB_DEBUG = [01] ]] || die "LAB_DEBUG=$LAB_DEBUG is neither 0 nor 1"
[[ ${LAB_UNTIL:=0} =~ ^(0|[1-9][0-9]*)$ ]] || die "LAB_UNTIL=$LAB_UNTIL is not a time in seconds since 1970"

# suite TITLE PASS FAIL COMMAND...: run it, and count the lines that match PASS and FAIL.
# A command that fails without saying why, or that runs nothing, counts as a failure.
suite() {
	local title=$1 pass=$2 fail=$3 log=$work/$BASHPID.log start=$SECONDS status=0 passes failures
	shift 3

	say "$title"
	"$@" 2>&1 | tee "$log" || status=$?
	passes=$(grep -cE "$pass" "$log" || true)
	failures=$(grep -cE "$fail" "$log" || true)
	failures=$((failures == 0 && (status != 0 || passes == 0) ? 1 : failures))
	echo "$passes $failures $((SECONDS - start)) $title" >>"$work/results"
	grep '^Not run: ' "$log" >>"$work/not-run" || true
	grep -E -B 4 "$fail" "$log" >>"$work/failures" || true
}

script_suite() {
	suite "$1" '^ok' '^not ok' "${@:2}"
}

cargo_suite() {
	suite "$1" '^test .* ok$' '^test .* FAILED$' "${@:2}" --locked --release --no-fail-fast
}

on_the_host() {
	renice -n 19 -p "$BASHPID" >/dev/null
	script_suite Linters scripts/build/lint.sh
	cargo_suite "Host tests: rdmadiag" cargo test --manifest-path tools/Cargo.toml
	cargo_suite "Host tests: the ring" cargo test --manifest-path rust/ring/Cargo.toml
	cargo_suite "Host tests: the ring under loom" \
		env RUSTFLAGS="--cfg loom" CARGO_TARGET_DIR="$OUT/loom" \
		cargo test --manifest-path rust/ring/Cargo.toml --test loom
	script_suite "The culprit and its page" tests/suites/culprit.sh
	script_suite "The promises of earlier releases" tests/suites/promises.sh
	script_suite "The packages" tools/packaging/test/contents.sh
	script_suite "The graft into a kernel tree" tests/suites/intree.sh
	script_suite "The other series" tests/suites/series.sh
}

# in_time TITLE: whether that may still begin.
in_time() {
	((LAB_UNTIL == 0 || EPOCHSECONDS < LAB_UNTIL)) && return
	echo "Not run: $1, since LAB_UNTIL had passed." >>"$work/not-run"
	return 1
}

# These do little but boot, and need only one CPU each.
boots() {
	LAB_CPUS=1 script_suite "A panic" tests/suites/panic.sh >"$work/panic" 2>&1 &
	LAB_CPUS=1 script_suite "The lab" tests/suites/lab.sh
	LAB_CPUS=1 script_suite "A reboot" tests/suites/reboot.sh
	LAB_CPUS=1 script_suite "A refused destroy" scripts/lab/vm.sh tests/suites/refuse/destroy.py
	wait $!
	cat "$work/panic"
}

in_guests() {
	suite Selftests '^  ok .* # time=' '^  not ok|^  ok .*# SKIP' scripts/lab/selftest.sh "$@"
	! in_time "two guests" || script_suite "Two guests" tests/suites/pair.sh
	! in_time "the tests with a boot of their own" || boots
	if [ $# = 0 ]; then
		! in_time mlx5 ||
			suite mlx5 '^ok - |^ok .* # time=' '^not ok|^ok .*# SKIP' tests/suites/mlx5.sh
		! in_time Slurm || script_suite Slurm tests/suites/slurm.sh
	fi
	if [ "$LAB_DEBUG" = 0 ]; then
		echo "Not run: the debug kernel, which needs KVM and 8 cores, or LAB_DEBUG=1." >>"$work/not-run"
	elif in_time "the debug kernel"; then
		suite "The debug kernel" '^ok - |^  ok .* # time=' '^not ok - |^  not ok' \
			tests/suites/debug.sh "$@"
	fi
}

# A guest leaves much of two cores idle, so the rest runs beside it, at a lower priority.
cd "$TOP"
on_the_host >"$work/host" 2>&1 &
host=$!
in_guests "$@"
say "Waiting for the linters and the host tests"
wait "$host" || echo "0 1 0 Running the host's suites" >>"$work/results"
cat "$work/host"

if [ -s "$work/failures" ]; then
	say "What failed"
	cat "$work/failures"
fi
passed=0 failed=0
while read -r passes failures seconds title; do
	printf '%5d s  %4d ok  %3d not ok  %s\n' "$seconds" "$passes" "$failures" "$title"
	passed=$((passed + passes)) failed=$((failed + failures))
done <"$work/results"
[ ! -e "$work/not-run" ] || cat "$work/not-run"
echo "$passed passed, $failed failed"
[ "$failed" = 0 ]
