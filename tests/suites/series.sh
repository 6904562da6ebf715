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

# An archive with a kernel of each series in ARCHIVED.
mkdir "$work/bin"
ln -s /bin/true "$work/bin/apt-get"
cat >"$work/bin/apt-cache" <<-EOT
	#!/bin/sh
	for series in \$ARCHIVED; do
		echo linux-source-\$series
		echo linux-modules-\$series.1+deb13-$KERNEL_FLAVOUR
	done
EOT
chmod +x "$work/bin/apt-cache"

# chooses WANTED WARNINGS ARCHIVED...
chooses() {
	local cache

	cache=$(mktemp -d -p "$work")
	ARCHIVED="${*:3}" LAB_SERIES='' RDMADIAG_CACHE=$cache PATH=$work/bin:$PATH \
		"$TOP/scripts/setup/series.sh" 2>&1 | tee "$cache/said"
	[ "$(cat "$cache/series")" = "$1" ] &&
		[ "$(grep -cE "none of the supported series|Trying Linux $1," "$cache/said")" = "$2" ]
}

build_for() (
	export LAB_SERIES=$1
	"$TOP/scripts/setup/kernel.sh"
	"$TOP/scripts/build/kbuild.sh" "$TOP" "$OUT/stock-$1/modules"
)

is_archived() {
	read_backports "$work/apt" 2>"$work/log" || die "cannot read $SUITE-backports: $(cat "$work/log")"
	grep -qxF "$1" <<<"$(archived_series)"
}

oldest=${SUPPORTED_SERIES[0]} newest=${SUPPORTED_SERIES[-1]}
verdict "series: the newest supported one is chosen" "$work/log" \
	chooses "$newest" 0 6.19 "$oldest" "$newest" 99.1
verdict "series: an older one is, once that has left the archive" "$work/log" \
	chooses "$oldest" 0 "$oldest" 99.1
verdict "series: with none, the newest there is, and the lab says so" "$work/log" \
	chooses 99.10 2 99.10 6.19 99.9

for series in "${SUPPORTED_SERIES[@]}"; do
	if [ "$series" = "$KERNEL_SERIES" ]; then
		continue
	elif [ -f "$CACHE/kernel-$series/download.done" ] || is_archived "$series"; then
		verdict "series: the modules build for Linux $series" "$OUT/series-$series.log" build_for "$series"
	else
		echo "Not run: the build for Linux $series, which has left $SUITE-backports."
	fi
done
exit "$failed"
