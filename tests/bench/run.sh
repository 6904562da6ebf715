#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run a benchmark of tests/bench. Runs in the Debian root, after build/lab.sh.
#
# usage: run.sh [NAME]
#
# NAME.sh runs here, and boots what it needs. Without one, NAME.py runs in a lab whose
# clock counts instructions.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

bench=$TOP/tests/bench/${1:-ring}
if [ -x "$bench.sh" ] && [ ! "$bench.sh" -ef "$0" ]; then
	exec "$bench.sh"
elif [ -x "$bench.py" ]; then
	LAB_ICOUNT=1 LAB_CPUS=1 exec "$TOP/scripts/lab/vm.sh" "$bench.py"
fi
die "there is no benchmark B=${1-} in tests/bench"
