#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the packages rdmadiag and rdmadiag-dkms for Debian 13.
#
# usage: deb.sh [--here DIR]
#
# It enters the Debian root and leaves them in build/. With --here it is in the root
# already, and leaves them in DIR.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

[ "${1-}" = --here ] || exec "$TOP/scripts/enter.sh" scripts/package/deb.sh --here "$TOP/build"

WORK=$OUT/deb/rdmadiag
CARGO=(--manifest-path "$TOP/tools/Cargo.toml" --locked)

package() {
	local version date

	version=$(cargo pkgid "${CARGO[@]}" | sed 's/.*[#@]//')
	date=${SOURCE_DATE_EPOCH:-$(git -C "$TOP" log -1 --format=%ct 2>/dev/null || date +%s)}

	rm -rf "$OUT/deb"
	mkdir -p "$WORK"
	cd "$WORK"
	cp -r "$TOP/tools/packaging/debian" .
	cargo tree "${CARGO[@]}" --edges normal,no-proc-macro --prefix none --no-dedupe \
		--format '{p}: {l}' | tail -n +2 | sort -u >crates
	cat >debian/changelog <<-EOT
		rdmadiag ($version) $SUITE; urgency=medium

		  * Built from the project's source, whose history has the changes.

		 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -uRd "@$date")
	EOT
	TOP=$TOP RDMADIAG_TOOL=$OUT/cargo/release/rdmadiag \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean --ignore-builtin-builddeps
}

lock "$OUT/lock"
progress "Building rdmadiag" "$OUT/tool.log" cargo build "${CARGO[@]}" --release
progress "Building the packages" "$OUT/deb.log" package
mkdir -p "$2"
rm -f "$2"/rdmadiag{,-dkms}_*.deb
cp "$OUT"/deb/*.deb "$2/"
say "The packages are in $2"
