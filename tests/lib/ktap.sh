# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Choosing the files of the selftests, running one, and reporting on all in KTAP.
# A test is FILE or FILE:CASE, and the current folder is tests/.

SLOWEST_LISTED=10

# name_of TEST
name_of() {
	basename "${1%%:*}" .py
}

# default_tests: print every file that is meant for this kernel.
default_tests() {
	local file

	for file in selftests/*/*.py; do
		[[ $file = selftests/debug/* && ${LAB_KERNEL-} != @(debug|builtin) ]] || echo "$file"
	done
}

# run_test TEST
run_test() {
	local name file cases=()

	name=$(name_of "$1")
	file=$(compgen -G "selftests/*/$name.py") || file=selftests/$name.py
	[[ $1 != *:* ]] || cases=("${1#*:}")
	PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$PWD python3 -u "$file" "${cases[@]}" 2>&1
}

# report COMMAND TEST...: nest what "COMMAND TEST NUMBER" prints, and add up the results.
report() {
	local command=$1 number=0 passed=0 failed=0 skipped=0 times=()
	local test name line planned passes failures skips status
	shift

	echo "KTAP version 1"
	echo "1..$#"
	for test; do
		name=$(name_of "$test")
		number=$((number + 1)) planned='' passes=0 failures=0 skips=0 status=0
		while IFS= read -r line || [ -n "$line" ]; do
			printf '  %s\n' "$line"
			case $line in
			# A file starts again if QEMU has failed under it.
			1..*) planned=${line#1..} passes=0 skips=0 ;;
			'not ok '*) failures=$((failures + 1)) ;;
			'ok '*' # SKIP'*) skips=$((skips + 1)) ;;
			'ok '*) passes=$((passes + 1)) ;;
			esac
			[[ ! $line =~ ^(not )?ok\ [0-9]+\ (.*)\ #\ time=([0-9.]+)s$ ]] ||
				times+=("${BASH_REMATCH[3]} $name:${BASH_REMATCH[2]}")
		done < <("$command" "$test" "$number")
		wait $! || status=$?

		# A file that dies between its cases, or ends before the last, has failed too.
		if [[ $failures = 0 && ($status != 0 || $planned != $((passes + skips))) ]]; then
			echo "# $name ended with status $status after $((passes + skips)) of ${planned:-its} cases"
			failures=1
		fi
		passed=$((passed + passes)) failed=$((failed + failures)) skipped=$((skipped + skips))
		if [ "$failures" != 0 ]; then
			echo "not ok $number $name"
		elif [ "$passes" = 0 ]; then
			echo "ok $number $name # SKIP every case is left out"
		else
			echo "ok $number $name"
		fi
	done

	[ ${#times[@]} = 0 ] || printf '%s\n' "${times[@]}" | LC_ALL=C sort -rn |
		sed -E "1i# Slowest cases:
			$((SLOWEST_LISTED + 1)),\$d; s/^([^ ]+)/#   \\1 s /"
	echo "# Totals: pass:$passed fail:$failed xfail:0 xpass:0 skip:$skipped error:0"
	[ "$failed" = 0 ]
}
