#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run the selftests in several guests at once, and report as tests/run.sh does.
# Runs in the Debian root, after build/lab.sh.
#
# usage: selftest.sh [FILE[:CASE]]...
#
# The guests share a folder, in which each takes the next file that no other has taken:
# see selftest-job.sh.

# follow is called by name.
# shellcheck disable=SC2317

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"
cd "$TOP/tests"
# shellcheck source=tests/lib/ktap.sh
. lib/ktap.sh

# These go first, so that no guest is left to run a long file alone at the end.
LONGEST=(stress report snap_rxe)

if [ "$LAB_KERNEL" = stock ]; then
	# A guest spends about half of its time waiting, so its two CPUs need about one core.
	: "${LAB_GUESTS:=$(($(nproc) < 4 ? $(nproc) : 4))}"
	export LAB_MEMORY=${LAB_MEMORY:-1G} LAB_TIMEOUT=${LAB_TIMEOUT:-2100}
fi
[[ ${LAB_GUESTS:=1} =~ ^[1-9][0-9]?$ ]] || die "LAB_GUESTS=$LAB_GUESTS is not a number from 1 to 99"

longest_first() {
	local name

	for name in "${LONGEST[@]}"; do
		default_tests | grep "/$name.py$"
	done
	default_tests
}

tests=("$@")
[ $# != 0 ] || mapfile -t tests < <(longest_first | awk '!seen[$0]++')
guests=$((LAB_GUESTS < ${#tests[@]} ? LAB_GUESTS : ${#tests[@]}))

queue=$(mktemp -d)
trap 'rm -rf "$queue"' EXIT
cp "$TOP/scripts/lab/selftest-job.sh" "$queue/job"

# boot GUEST
boot() {
	local status=0

	LAB_CONSOLE=$LAB/console-$1.log "$TOP/scripts/lab/vm.sh" "$queue/job" "$1" "${tests[@]}" \
		>"$queue/guest-$1.log" 2>&1 || status=$?
	echo "$status" >"$queue/guest-$1.status"
}

# finished NUMBER: whether nothing more will be written for that test.
finished() {
	local ended=("$queue"/guest-*.status)

	if [ -s "$queue/$1/guest" ]; then
		[ -s "$queue/$1/status" ] || [ -e "$queue/guest-$(<"$queue/$1/guest").status" ]
	else
		[ -e "${ended[0]}" ] && [ ${#ended[@]} = "$guests" ]
	fi
}

# follow TEST NUMBER: print a test's output as it comes, and return its status.
follow() {
	local folder=$queue/$2 waiter

	until [ -e "$folder/output" ] || finished "$2"; do sleep 0.2; done
	[ -e "$folder/output" ] || return 1
	until finished "$2"; do sleep 0.2; done &
	waiter=$!
	tail -n +1 -f -s 0.2 --pid="$waiter" "$folder/output"
	echo "# in guest $(<"$folder/guest")"
	[ -s "$folder/status" ] && return "$(<"$folder/status")"
}

for guest in $(seq "$guests"); do
	boot "$guest" &
done
failed=0
report follow "${tests[@]}" || failed=1

# A guest may still find a warning or a leak as it shuts down.
wait
for guest in $(seq "$guests"); do
	cat "$queue/guest-$guest.log" >&2
	[ "$(<"$queue/guest-$guest.status")" = 0 ] || failed=1
done
exit "$failed"
