#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch Debian's stock kernel with its source, and prepare the Rust metadata that
# its headers package lacks. Runs in the Debian root.

# shellcheck source=scripts/setup/backports.sh
. "$(dirname "$0")/backports.sh"

download() {
	local release version

	mkdir -p "$KERNEL/debs"
	read_backports "$KERNEL/apt"
	# Old point releases leave the archive, so only the series is pinned.
	release=$(releases | grep "^${KERNEL_SERIES/./\\.}\." | tail -n 1) ||
		die "$SUITE-backports has no Linux $KERNEL_SERIES, only: $(archived_series | xargs)"
	version=$(backports apt-cache show --no-all-versions "linux-modules-$release" |
		sed -n 's/^Version: //p')

	cd "$KERNEL/debs"
	[ "$(cat ../version 2>/dev/null)" = "$version" ] || rm -f ./*.deb
	echo "$version" >../version
	echo "$release" >../release
	backports apt-get download "linux-source-$KERNEL_SERIES=$version" \
		linux-{base,binary-unsigned,modules,headers}-"$release=$version"
}

unpack() {
	local deb source_job

	cd "$KERNEL"
	rm -rf image source build prepare.done
	mkdir image source
	dpkg-deb --fsys-tarfile debs/linux-source-*.deb |
		tar -xO "./usr/src/linux-source-$KERNEL_SERIES.tar.xz" |
		tar -xJ -C source --strip-components=1 --no-same-owner &
	source_job=$!
	for deb in debs/linux-{base,binary,modules,headers}-*.deb; do
		echo "$deb"
		dpkg-deb -x "$deb" image
	done
	ln -s usr/lib image/lib
	echo "Indexing the kernel's modules"
	depmod -b image "$RELEASE"
	echo "Unpacking the source"
	wait "$source_job"
}

lock "$KERNEL/lock"
step "$KERNEL/download.done" "$KERNEL_SERIES" "Downloading Debian's Linux $KERNEL_SERIES (300 MB)" download
RELEASE=$(cat "$KERNEL/release")
step "$KERNEL/unpack.done" "$RELEASE" "Unpacking Linux $RELEASE" unpack
step "$KERNEL/prepare.done" "$RELEASE $(rustc --version)" \
	"Preparing the kernel's Rust metadata (about 2 minutes)" "$TOP/scripts/setup/prepare-kernel.sh" \
	"$KERNEL/source" "$KERNEL/image/usr/src/linux-headers-$RELEASE" "$RELEASE" "$KERNEL/build"
