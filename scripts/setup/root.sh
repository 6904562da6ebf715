#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Bootstrap the Debian root that serves as the toolchain and as the lab's guest.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
PACKAGES=$(grep -vE '^(#|$)' "$TOP/scripts/setup/packages.txt" | paste -sd,)

install_host_tools() {
	local missing=()

	command -v bwrap >/dev/null || missing+=(bubblewrap)
	if [ ! -d "$ROOT" ] || [ "$(cat "$ROOT.done" 2>/dev/null)" != "$PACKAGES" ]; then
		command -v mmdebstrap >/dev/null || missing+=(mmdebstrap)
		command -v newuidmap >/dev/null || missing+=(uidmap)
		[ -f "$KEYRING" ] || missing+=(debian-archive-keyring)
	fi
	[ ${#missing[@]} != 0 ] || return 0

	command -v apt-get >/dev/null ||
		die "the set-up needs Debian or Ubuntu, and these packages: ${missing[*]}"
	say "Installing ${missing[*]}"
	as_root sh -c "apt-get update -qq; DEBIAN_FRONTEND=noninteractive \
apt-get install -qq -y --no-install-recommends ${missing[*]}" >&2
}

[ "$(uname -m)" = x86_64 ] ||
	die "the lab needs an x86-64 host; on $(uname -m), use: make modules KDIR=DIR"
case $TOP$CACHE in
*[[:space:]:,]*) die "Kbuild cannot work in a path with a space, colon or comma: $TOP, $CACHE" ;;
esac

lock "$CACHE/root.lock"
install_host_tools
[ -d "$ROOT" ] || rm -f "$ROOT.done"
step "$ROOT.done" "$PACKAGES" "Bootstrapping Debian $SUITE in $ROOT (about 2 minutes)" \
	"$TOP/scripts/setup/bootstrap.sh" "$ROOT" --include="$PACKAGES"
