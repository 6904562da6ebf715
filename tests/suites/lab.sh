#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check that the lab fails when it should: a pass from the selftests rests on that.
# Runs in the Debian root, after build/lab.sh.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
echo beside >"$folder/neighbour"
failed=0

# check NAME STATUS PATTERN JOB: the lab ends with that status and output.
check() {
	local status=0 output

	printf '#!/bin/sh\n%s\n' "$4" >"$folder/job"
	chmod +x "$folder/job"
	output=$("$TOP/scripts/lab/vm.sh" "$folder/job" 2>&1) || status=$?
	if [ "$status" != "$2" ] || ! grep -q "$3" <<<"$output"; then
		failed=1
		printf '# status %s: %s\nnot ' "$status" "$output"
	fi
	echo "ok - lab: $1"
}

check "output and status come back" 3 '^beside$' 'sleep 999 & cat neighbour; exit 3'
check "a warning fails, with the console off" 1 'reported a problem' \
	'dmesg -n 1; echo 512 >/proc/sys/kernel/tainted'
check "a crash fails" 1 'Kernel panic' 'echo c >/proc/sysrq-trigger'
LAB_TIMEOUT=12 check "a hang fails" 1 'the lab hung' 'sleep 999'
exit "$failed"
