#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run rdma-core's Python suite and the kernel's rdma selftests without our modules and
# with them, and compare. Runs in the Debian root, after build/lab.sh.
# What each test gave is left in the build folder, under upstream/.
#
# usage: upstream.sh [PREFIX]..., such as test_mr or rxe_ipv6

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

folder=$OUT/upstream
export LAB_TIMEOUT=${LAB_TIMEOUT:-3600}

rm -rf "$folder"
mkdir -p "$folder"
cp -r /usr/share/doc/rdma-core/tests "$folder/"
gunzip -r "$folder/tests"
# That is slow under emulation.
python3 -m compileall -qq "$folder/tests"

for run in without with; do
	guest=("$TOP/scripts/lab/vm.sh" "$TOP/tests/suites/upstream/guest.py" "$run")
	progress "Running rdma-core's suite $run our modules" "$folder/$run.rdma-core" \
		"${guest[@]}" rdma-core "$folder/tests" "$@"
	# These give a server one second to start, so the guest gets a clock of its own.
	progress "Running the kernel's selftests $run our modules" "$folder/$run.selftests" \
		env LAB_ICOUNT=sleep LAB_CPUS=1 \
		"${guest[@]}" selftests "$KERNEL/source/tools/testing/selftests/rdma" "$@"
	cat "$folder/$run".{rdma-core,selftests} >"$folder/$run.log"
done
python3 "$TOP/tests/suites/upstream/compare.py" "$folder"/{without,with}.log
