# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What the tests of the packages share.

MODULES=(ib_pingd sdpprf ib_qpsnap ib_madstat)
failed=0

# check FUNCTION: run it so that any failing command ends it, and print "ok" or "not ok".
# Its trace is shown if it fails.
check() {
	local output status

	set +e
	output=$(exec 2>&1 && set -exo pipefail && "$1")
	status=$?
	if [ "$status" != 0 ]; then
		failed=1
		tail -n 60 <<<"$output" | sed 's/^/# /'
		printf 'not '
	fi
	echo "ok - packages: ${1//_/ }"
}

# fails COMMAND...: unlike "!", this ends the case if the command succeeds.
fails() {
	! "$@"
}

# prints PATTERN COMMAND...: the command succeeds, and its output matches.
prints() {
	local output

	output=$("${@:2}" 2>&1) && grep -E -- "$1" <<<"$output" >/dev/null
}

# eventually COMMAND...: it succeeds within two minutes or so.
eventually() {
	local end=$((SECONDS + 120))

	until "$@"; do
		[ "$SECONDS" -lt "$end" ] || return
		sleep 1
	done
}
