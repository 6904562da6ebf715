#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The first half of suites/deb.sh: install a kernel and the packages, as installing.rst
# says. Runs natively in the fresh root, so it loads no module and starts no service.
#
# usage: install.sh SUITE RELEASE VERSION, of the kernel

# The cases are called by name.
# shellcheck disable=SC2317

# shellcheck source=tools/packaging/test/lib.sh
. "$(dirname "$0")/lib.sh"

suite=$1 release=$2 version=$3
series=${release%.*}
headers=/usr/src/linux-headers-$release
export DEBIAN_FRONTEND=noninteractive

install() {
	apt-get install -y --no-install-recommends "$@"
}

# mock_kernel RELEASE VERSION EDIT: install a headers package with only a configuration,
# which is the real one after that sed script. It runs DKMS's hook as real ones do.
mock_kernel() {
	local tree
	tree=$(mktemp -d)

	chmod 755 "$tree"
	mkdir -p "$tree"/{DEBIAN,"usr/lib/modules/$1","usr/src/linux-headers-$1/include"}
	sed "$3" "$headers/.config" >"$tree/usr/src/linux-headers-$1/.config"
	ln -s "/usr/src/linux-headers-$1" "$tree/usr/lib/modules/$1/build"
	printf '%s\n' "Package: linux-headers-$1" "Version: $2" "Architecture: all" \
		"Maintainer: none" "Description: mock" >"$tree/DEBIAN/control"
	printf '#!/bin/sh\nexec /etc/kernel/header_postinst.d/dkms %s\n' "$1" >"$tree/DEBIAN/postinst"
	chmod 755 "$tree/DEBIAN/postinst"
	dpkg-deb --build "$tree" "$tree.deb"

	said=$(dpkg --install "$tree.deb" 2>&1)
	grep 'skipped for module(s) rdmadiag' <<<"$said"
	fails prints ': installed' dkms status rdmadiag -k "$1"
	dpkg --purge "linux-headers-$1"
	rm -rf "$tree" "$tree.deb" "/usr/lib/modules/$1"
}

apt_installs_the_kernel() {
	sed -n "s/ $suite main/ $suite-backports main/p" /etc/apt/sources.list \
		>/etc/apt/sources.list.d/backports.list
	apt-get update
	install linux-{binary-unsigned,modules,headers}-"$release=$version"
}

apt_installs_both_and_DKMS_builds() {
	local module

	install "linux-source-$series=$version" /opt/test/*.deb
	cat /var/lib/dkms/rdmadiag/*/build/make.log 2>/dev/null || true
	prints ': installed' dkms status rdmadiag -k "$release"
	for module in "${MODULES[@]}"; do
		[ "$(modinfo -k "$release" -F vermagic "$module" | cut -d' ' -f1)" = "$release" ]
	done
}

the_unpacked_kernel_source_is_gone() {
	[ "$(du -sm /var/lib/dkms/rdmadiag | cut -f1)" -lt 20 ]
}

a_kernel_without_Rust_is_skipped_quietly() {
	mock_kernel "$series.0-c" "$version" /^CONFIG_RUST=/d
	fails grep 'rdmadiag-dkms: warning' <<<"$said"
}

a_source_of_another_version_is_named() {
	mock_kernel "$series.0-old" "$series.0-1" ''
	grep -F "but $version is installed. Run: apt install --reinstall linux-source-$series=$series.0-1" \
		<<<"$said"
}

another_rustc_is_named() {
	mock_kernel "$series.0-rustc" "$version" 's/^\(CONFIG_RUSTC_VERSION_TEXT=\).*/\1"rustc 1.0.0"/'
	grep -F "built with rustc 1.0.0, but /usr/bin/rustc is $(rustc --version)" <<<"$said"
}

for case in apt_installs_the_kernel apt_installs_both_and_DKMS_builds; do
	check "$case"
	[ "$failed" = 0 ] || exit 1
done
check the_unpacked_kernel_source_is_gone
check a_kernel_without_Rust_is_skipped_quietly
check a_source_of_another_version_is_named
check another_rustc_is_named
exit "$failed"
