#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run the selftests and report in KTAP. Needs root, and a kernel that you can lose.
#
# usage: run.sh [FILE[:CASE]]...

set -u
cd "$(dirname "$0")" || exit
export PYTHONDONTWRITEBYTECODE=1

[ $# != 0 ] || set -- ./*.py
log=$(mktemp)
trap 'rm -f "$log"' EXIT

echo "KTAP version 1"
echo "1..$#"
number=0 passed=0 failed=0
for test; do
	name=$(basename "${test%%:*}" .py)
	cases=()
	[[ $test != *:* ]] || cases=("${test#*:}")
	number=$((number + 1))

	python3 -u "$name.py" "${cases[@]}" 2>&1 | tee "$log" | sed -u 's/^/  /'
	status=${PIPESTATUS[0]}
	failures=$(grep -c '^not ok' "$log")
	passed=$((passed + $(grep -c '^ok' "$log")))
	# A file that dies between its cases has failed too.
	failed=$((failed + (status != 0 && failures == 0 ? 1 : failures)))
	[ "$status" = 0 ] || printf 'not '
	echo "ok $number $name"
done
echo "# Totals: pass:$passed fail:$failed xfail:0 xpass:0 skip:0 error:0"
[ "$failed" = 0 ]
