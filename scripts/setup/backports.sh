# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Debian's kernels in the backports suite of the root's own mirror. For scripts that run there.

# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# backports APT-COMMAND ARGUMENT...: run it on that suite alone, with its lists in $APT.
backports() {
	"$1" -o Dir::Etc::SourceList="$APT/sources.list" -o Dir::Etc::SourceParts=- \
		-o Dir::State::Lists="$APT/lists" -o Dir::Cache="$APT" \
		-o APT::Sandbox::User=root "${@:2}"
}

# read_backports FOLDER
read_backports() {
	APT=$1
	mkdir -p "$APT/lists/partial"
	grep -m 1 " $SUITE main" /etc/apt/sources.list |
		sed "s/ $SUITE main/ $SUITE-backports main/" >"$APT/sources.list"
	backports apt-get update --error-on=any >&2
}

# releases: those whose series has its source there too, the oldest first.
releases() {
	local release sources

	sources=$(backports apt-cache pkgnames linux-source-)
	backports apt-cache pkgnames linux-modules- |
		sed -nE "s/^linux-modules-([0-9.]+\+deb[0-9]+-$KERNEL_FLAVOUR)$/\1/p" | sort -V |
		while read -r release; do
			! grep -qxF "linux-source-${release%.*}" <<<"$sources" || echo "$release"
		done
}

# archived_series
archived_series() {
	releases | cut -d. -f1,2 | uniq
}

# choose_series SERIES...: the newest of those that is supported, or else the newest.
choose_series() {
	local all

	[ $# != 0 ] || die "$SUITE-backports has no kernel with its source"
	all=$(printf '%s\n' "$@" | sort -V)
	grep -xFf <(printf '%s\n' "${SUPPORTED_SERIES[@]}") <<<"$all" | tail -n 1 || tail -n 1 <<<"$all"
}
