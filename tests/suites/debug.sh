#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the debug kernel, check that its reports fail a run, and run the KUnit tests
# and the selftests on it, and the mlx5 suite. Runs in the Debian root.
#
# usage: debug.sh [FILE[:CASE]]...

# The checks are called by name.
# shellcheck disable=SC2317

export LAB_KERNEL=debug
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

failed=0

# The faults share a boot. So that each would fail one alone, each has to match SPLAT.
commit_faults() {
	local status=0

	"$TOP/scripts/lab/vm.sh" "$TOP/tests/fixtures/faulty/job.sh" || status=$?
	cp "$LAB/console.log" "$LAB/faulty-console.log"
	[ "$status" = 1 ]
}

reported() {
	grep -E "$SPLAT" "$LAB/faulty-console.log" | grep -E "$1"
}

leak_reported() {
	reported 'kmemleak found leaks'
	grep 'leak_memory' "$LAB/faulty-console.log"
}

"$TOP/scripts/build/lab.sh" basics
rm -f "$LAB/faulty-console.log"
verdict "debug: deliberate faults fail a run" "$LAB/faults.log" commit_faults
verdict "debug: KASAN reports" "$LAB/report.log" reported 'KASAN: slab-use-after-free.*rdmadiag_faulty'
verdict "debug: UBSAN reports" "$LAB/report.log" reported 'UBSAN: shift-out-of-bounds.*rdmadiag_faulty'
verdict "debug: lockdep reports" "$LAB/report.log" reported 'possible circular locking dependency'
verdict "debug: a sleep in atomic context is reported" "$LAB/report.log" reported 'sleeping function called'
verdict "debug: kCFI reports" "$LAB/report.log" reported 'CFI failure.*take_a_long'
verdict "debug: kmemleak reports" "$LAB/report.log" leak_reported
LAB_TIMEOUT=${LAB_TIMEOUT:-21600} "$TOP/scripts/lab/selftest.sh" "$@" || failed=1
[ $# != 0 ] || LAB_TIMEOUT=${LAB_TIMEOUT:-21600} "$TOP/tests/suites/mlx5.sh" || failed=1
exit "$failed"
