#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check how the lab chooses its series, and build the modules for the other supported ones.
# Runs in the Debian root.

# Those that verdict runs are called by name.
# shellcheck disable=SC2317

# shellcheck source=scripts/setup/backports.sh
. "$(dirname "$0")/../../scripts/setup/backports.sh"

failed=0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# chooses WANTED ARCHIVED...
chooses() {
	[ "$(choose_series "${@:2}")" = "$1" ]
}

build_for() (
	export LAB_SERIES=$1
	"$TOP/scripts/setup/kernel.sh"
	"$TOP/scripts/build/kbuild.sh" "$TOP" "$OUT/stock-$1/modules"
)

oldest=${SUPPORTED_SERIES[0]} newest=${SUPPORTED_SERIES[-1]}
verdict "series: the newest supported one is chosen" "$work/log" \
	chooses "$newest" 6.19 "$oldest" "$newest" 99.1
verdict "series: an older one is, once that has left the archive" "$work/log" chooses "$oldest" "$oldest" 99.1
verdict "series: with none, the newest there is" "$work/log" chooses 99.10 99.10 6.19 99.9

read_backports "$work/apt" 2>"$work/log" || die "cannot read $SUITE-backports: $(cat "$work/log")"
archived=$(archived_series)
for series in "${SUPPORTED_SERIES[@]}"; do
	if [ "$series" = "$KERNEL_SERIES" ]; then
		continue
	elif [ -f "$CACHE/kernel-$series/download.done" ] || grep -qxF "$series" <<<"$archived"; then
		verdict "series: the modules build for Linux $series" "$OUT/series-$series.log" build_for "$series"
	else
		echo "Not run: the build for Linux $series, which has left $SUITE-backports."
	fi
done
exit "$failed"
