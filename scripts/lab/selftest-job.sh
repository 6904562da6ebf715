#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# One guest's part of selftest.sh. Runs in the lab, in the folder that the guests share.
#
# usage: selftest-job.sh GUEST TEST...
#
# An empty TEST stands for one that is left to the other guests.

set -eu
queue=$PWD guest=$1 number=0
shift
# The lab sets this to the checkout's tests.
cd "$PYTHONPATH"
# shellcheck source=tests/lib/ktap.sh
. lib/ktap.sh

for test; do
	number=$((number + 1)) status=0
	[ -n "$test" ] || continue
	folder=$queue/$number
	# Only one guest can make the folder. If QEMU failed under it, what it had printed stays.
	if mkdir "$folder" 2>/dev/null; then
		echo "$guest" >"$folder/guest"
	elif [ -e "$folder/status" ] || ! grep -qsx "$guest" "$folder/guest"; then
		continue
	fi
	run_test "$test" >>"$folder/output" || status=$?
	echo "$status" >"$folder/status"
done
