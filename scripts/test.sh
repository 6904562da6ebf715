#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run the linters, the host tests and the selftests, and add up the results.
# Runs in the Debian root, after build.sh.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

LOG=$OUT/test.log
passed=0 failed=0

# suite TITLE PASS FAIL COMMAND...: run it, and count the lines that match PASS and FAIL.
# A command that fails without saying why, or that runs nothing, counts as a failure.
suite() {
	local title=$1 pass=$2 fail=$3 status=0 passes failures
	shift 3

	say "$title"
	"$@" 2>&1 | tee "$LOG" || status=$?
	passes=$(grep -cE "$pass" "$LOG" || true)
	failures=$(grep -cE "$fail" "$LOG" || true)
	passed=$((passed + passes))
	failed=$((failed + (failures == 0 && (status != 0 || passes == 0) ? 1 : failures)))
}

cargo_suite() {
	suite "$1" '^test .* ok$' '^test .* FAILED$' "${@:2}" --locked --release --no-fail-fast
}

cd "$TOP"
suite Linters '^ok' '^not ok' scripts/lint.sh
cargo_suite "Host tests: rdmadiag" cargo test --manifest-path tools/Cargo.toml
cargo_suite "Host tests: the ring" cargo test --manifest-path rust/ring/Cargo.toml
cargo_suite "Host tests: the ring under loom" \
	env RUSTFLAGS="--cfg loom" CARGO_TARGET_DIR="$OUT/loom" \
	cargo test --manifest-path rust/ring/Cargo.toml --test loom
suite "The lab" '^ok' '^not ok' scripts/test-lab.sh
suite Selftests '^  ok' '^  not ok' env LAB_TIMEOUT="${LAB_TIMEOUT:-1500}" scripts/vm.sh tests/run.sh

echo "$passed passed, $failed failed"
[ "$failed" = 0 ]
