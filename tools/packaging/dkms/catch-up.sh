#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# For each kernel that suits the modules but lacks them, build them or say what is
# missing. DKMS itself shows no reason, and does not try again when the source arrives.
# The package runs this when it is installed, and when /usr/src or rustc changes.

here=$(dirname "$0")
# shellcheck source=/dev/null
. "$here/../dkms.conf"
module=$PACKAGE_NAME/$PACKAGE_VERSION

# suits RELEASE: whether dkms.conf admits that kernel.
suits() {
	local config=/lib/modules/$1/build/.config option

	dpkg --compare-versions "$1" ge "$BUILD_EXCLUSIVE_KERNEL_MIN" || return
	for option in $BUILD_EXCLUSIVE_CONFIG; do
		case $option in
		!*) ! grep -q "^${option#!}=[ym]" "$config" ;;
		*) grep -q "^$option=[ym]" "$config" ;;
		esac || return
	done
}

installed() {
	dkms status "$module" -k "$1" | grep -q ': installed'
}

warn() {
	printf '%s\n' "rdmadiag-dkms: warning: $1" "${@:2}" >&2
}

[ ! -f /etc/dkms/no-autoinstall ] || exit 0
suited=0
for config in /lib/modules/*/build/.config; do
	release=$(cut -d/ -f4 <<<"$config")
	if [ ! -f "$config" ] || ! suits "$release"; then
		continue
	fi
	suited=1
	if installed "$release"; then
		# Another ib_core may have come since.
		foreign=$("$here/check.sh" "$release" | grep -F ib_core) &&
			warn "Linux $release cannot use its rdmadiag modules." "$foreign"
	elif ! missing=$("$here/check.sh" "$release"); then
		warn "Linux $release has no rdmadiag modules." "$missing"
	elif ! dkms install "$module" -k "$release"; then
		warn "Linux $release has no rdmadiag modules." \
			"The build failed: see /var/lib/dkms/$module/build/make.log"
	fi
done
[ "$suited" = 1 ] || warn "no kernel with installed headers suits the modules." \
	"They need Linux $BUILD_EXCLUSIVE_KERNEL_MIN or later, with $BUILD_EXCLUSIVE_CONFIG."
