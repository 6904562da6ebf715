#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Choose the series of the lab's kernel, unless LAB_SERIES does or one has been downloaded.
# Runs in the Debian root, before any script that uses $KERNEL.

# shellcheck source=scripts/setup/backports.sh
. "$(dirname "$0")/backports.sh"

choose() {
	local archived

	read_backports "$CACHE/apt"
	mapfile -t archived < <(archived_series)
	choose_series "${archived[@]}" >"$CACHE/series.new"
	mv "$CACHE/series.new" "$CACHE/series"
}

series=$KERNEL_SERIES
lock "$CACHE/series.lock"
if [ -z "${LAB_SERIES-}" ] && [ ! -f "$KERNEL/download.done" ]; then
	progress "Looking for a kernel in $SUITE-backports" "$CACHE/series.log" choose
	series=$(cat "$CACHE/series")
fi
! is_too_old "$series" || die "Linux $series is too old: the modules need ${SUPPORTED_SERIES[0]} or later"
if [[ " ${SUPPORTED_SERIES[*]} " != *" $series "* ]]; then
	[ -n "${LAB_SERIES-}" ] || say "$SUITE-backports had none of the supported series: ${SUPPORTED_SERIES[*]}"
	say "Trying Linux $series, on which rdmadiag has not been tested"
fi
