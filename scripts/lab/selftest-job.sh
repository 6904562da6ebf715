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
	# Only one guest can make the folder.
	mkdir "$queue/$number" 2>/dev/null || continue
	echo "$guest" >"$queue/$number/guest"
	run_test "$test" >"$queue/$number/output" || status=$?
	echo "$status" >"$queue/$number/status"
done
