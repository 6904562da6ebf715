#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Print what keeps DKMS from building the modules for a kernel, one fix a line, and
# fail if there is any. When sourced, leave the tools to build with in variables.
#
# usage: check.sh RELEASE [HEADERS]

release=$1
headers=${2:-/lib/modules/$release/build}
series=$(grep -oE '^[0-9]+\.[0-9]+' <<<"$release")
tarball=/usr/src/linux-source-$series.tar.xz
missing=()

# package_version NAME: nothing unless the package's files are there.
package_version() {
	# shellcheck disable=SC2016
	dpkg-query -W -f '${db:Status-Status} ${source:Version}\n' "$1" 2>/dev/null |
		awk '$1 !~ /^(not-installed|config-files|half-installed)$/ { print $2 }'
}

# Rust symbol names depend on the compiler, so it has to be the kernel's own.
find_rustc() {
	local wanted

	wanted=$(sed -nE 's/^CONFIG_RUSTC_VERSION_TEXT="(.*)"/\1/p' "$headers/.config")
	for RUSTC in /usr/bin/rustc /usr/bin/rustc-* "$(command -v rustc)"; do
		[ "$("$RUSTC" --version 2>/dev/null)" != "$wanted" ] || return 0
	done
	missing+=("It was built with $wanted, but /usr/bin/rustc is \
$(/usr/bin/rustc --version 2>/dev/null || echo missing). Install that version of rustc and \
rust-src; \"apt list -a rustc\" shows the choice.")
}

# Any other point release may lay out the kernel's structures differently.
find_source() {
	local wanted present

	wanted=$(package_version "linux-headers-$release")
	present=$(package_version "linux-source-$series")
	if [ -z "$wanted" ]; then
		missing+=("$headers has no Rust metadata (rust/libkernel.rmeta), and is not from a \
package whose source is known. Link it to the folder that the kernel was built in.")
	elif [ "$present" != "$wanted" ] || [ ! -f "$tarball" ]; then
		missing+=("It needs linux-source-$series $wanted, but ${present:-none} is installed. \
Run: apt install --reinstall linux-source-$series=$wanted")
	fi
}

# Such a build lays the core's structures out otherwise than the kernel's headers say.
check_core() {
	local file

	file=$(modinfo -k "$release" -F filename ib_core 2>/dev/null) || return 0
	[ "$file" = '(builtin)' ] || [ "$(modinfo -F intree "$file")" = Y ] ||
		missing+=("The modules are built for the kernel's own ib_core, and $file is out of \
tree, as from MLNX_OFED or DOCA. They would not load.")
}

check_core
find_rustc
[ -f "$headers/rust/libkernel.rmeta" ] || find_source
if [ ${#missing[@]} != 0 ]; then
	printf '%s\n' "${missing[@]}"
	exit 1
fi
