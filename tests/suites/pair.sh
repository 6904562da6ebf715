#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Break connections between two guests that are joined only to each other, and
# explain their bundles here. Runs in the Debian root, after build/lab.sh.
# The bundles are left in the build folder, under pair/.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
ln -s "$TOP/tests/suites/pair/guest.py" "$folder/job"
export LAB_MEMORY=1G LAB_CPUS=1 LAB_TIMEOUT=${LAB_TIMEOUT:-600}

# guest NAME OTHER
guest() {
	LAB_CABLE="$folder/$1.sock $folder/$2.sock" "$TOP/scripts/lab/vm.sh" "$folder/job" "$1" 2>&1 |
		sed "s/^/# $1: /" && return
	# The other guest would wait for this one's bundle.
	touch "$folder/$1.tar.gz"
	return 1
}

failed=0
guest bravo alpha &
guest alpha bravo || failed=1
wait $! || failed=1
if [ "$failed" != 0 ]; then
	echo "not ok - pair: both guests ran"
	exit 1
fi
echo "ok - pair: both guests ran"

mkdir -p "$OUT/pair"
cp "$folder"/{alpha.tar.gz,bravo.tar.gz,truth.json} "$OUT/pair/"
PYTHONPATH=$TOP/tests python3 "$TOP/tests/suites/pair/check.py" "$OUT/cargo/release/rdmadiag" "$OUT/pair"
