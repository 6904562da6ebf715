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
LONGEST=(stress snap_store sdpprf madstat)
# These test no race between CPUs, and one CPU is cheaper to emulate. The longest are first.
ONE_CPU=(report snap_tool metrics snap_builds ping_path ping metrics_units sdpprf_events ping_ib
	access out_of_memory refusals exits root_causes snap_bnxt_re snap_drivers snap_irdma doctor
	foreign_core snap_shares)

if [ "$LAB_KERNEL" = stock ]; then
	# A guest waits for much of its time, so there is room for one more than there are cores.
	: "${LAB_GUESTS:=$(($(nproc) < 5 ? $(nproc) + 1 : 6))}"
	export LAB_MEMORY=${LAB_MEMORY:-1G} LAB_TIMEOUT=${LAB_TIMEOUT:-2100}
fi
[[ ${LAB_GUESTS:=1} =~ ^[1-9][0-9]?$ ]] || die "LAB_GUESTS=$LAB_GUESTS is not a number from 1 to 99"

every_file() {
	local name

	for name in "${LONGEST[@]}" $(default_tests | sed 's|.*/||; s/\.py$//'); do
		[[ " ${ONE_CPU[*]} " = *" $name "* ]] || echo "$name"
	done | awk '!seen[$0]++'
	printf '%s\n' "${ONE_CPU[@]}"
}

tests=("$@") whole=false
if [ $# = 0 ]; then
	mapfile -t tests < <(every_file)
	whole=true
fi
guests=$((LAB_GUESTS < ${#tests[@]} ? LAB_GUESTS : ${#tests[@]}))

queue=$(mktemp -d)
trap 'rm -rf "$queue"' EXIT
cp "$TOP/scripts/lab/selftest-job.sh" "$queue/job"

# boot GUEST
boot() {
	local status=0 offered=("${tests[@]}") index

	# Of a whole run, every second guest has one CPU, and is offered only what that can run.
	if $whole && (($1 % 2 == 0)); then
		export LAB_CPUS=1
		for ((index = 0; index < ${#tests[@]} - ${#ONE_CPU[@]}; index++)); do
			offered[index]=''
		done
	fi
	LAB_RESUMABLE=1 LAB_CONSOLE=$LAB/console-$1.log \
		"$TOP/scripts/lab/vm.sh" "$queue/job" "$1" "${offered[@]}" \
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
