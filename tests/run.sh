#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run the selftests and report in KTAP. Needs root, and a kernel that you can lose.
#
# usage: run.sh [FILE[:CASE]]...

set -u
shopt -s extglob
cd "$(dirname "$0")" || exit
export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$PWD

if [ $# = 0 ]; then
	case ${LAB_KERNEL-} in debug | builtin) set -- selftests/debug/*.py ;; esac
	set -- "$@" selftests/!(debug)/*.py
fi
log=$(mktemp)
trap 'rm -f "$log"' EXIT

echo "KTAP version 1"
echo "1..$#"
number=0 passed=0 failed=0 skipped=0
for test; do
	name=$(basename "${test%%:*}" .py)
	file=$(compgen -G "selftests/*/$name.py") || file=selftests/$name.py
	cases=()
	[[ $test != *:* ]] || cases=("${test#*:}")
	number=$((number + 1))

	python3 -u "$file" "${cases[@]}" 2>&1 | tee "$log" | sed -u 's/^/  /'
	status=${PIPESTATUS[0]}
	failures=$(grep -c '^not ok' "$log")
	skips=$(grep -c '^ok .* # SKIP' "$log")
	passes=$(($(grep -c '^ok' "$log") - skips))
	passed=$((passed + passes)) skipped=$((skipped + skips))
	# A file that dies between its cases has failed too.
	failed=$((failed + (status != 0 && failures == 0 ? 1 : failures)))
	[ "$status" = 0 ] || printf 'not '
	printf 'ok %d %s' "$number" "$name"
	[ "$status" != 0 ] || [ "$passes" != 0 ] || printf ' # SKIP every case is left out'
	echo
done
echo "# Totals: pass:$passed fail:$failed xfail:0 xpass:0 skip:$skipped error:0"
[ "$failed" = 0 ]
