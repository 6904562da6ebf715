#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Bootstrap the Debian root that serves as the toolchain and as the lab's guest.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
PACKAGES=$(grep -vE '^(#|$)' "$TOP/scripts/packages.txt" | paste -sd,)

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

# The host's own Debian mirror. With none, mmdebstrap picks its default.
host_mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' |
		grep -m 1 -E '^https?://' || true
}

bootstrap() {
	local mirror=${RDMADIAG_MIRROR:-$(host_mirror)} options=() line run=()

	while read -r line; do
		options+=("--aptopt=$line")
	done < <(apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-)')

	if [ "$(id -u)" = 0 ]; then
		options+=(--mode=root)
	elif grep -qs "^$(id -un):" /etc/subuid && unshare -Ur true; then
		options+=(--mode=unshare)
	else
		options+=(--mode=root)
		run=(as_root)
	fi

	rm -rf "$ROOT"
	mkdir -p "$ROOT"
	# Unpacking an archive leaves every file owned by the caller.
	"${run[@]}" mmdebstrap "${options[@]}" --verbose --variant=apt --format=tar \
		--keyring="$KEYRING" --include="$PACKAGES" \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--dpkgopt=force-unsafe-io \
		"$SUITE" - ${mirror:+"$mirror"} |
		tar -x -C "$ROOT" --no-same-owner --exclude='./dev/*'
}

[ "$(uname -m)" = x86_64 ] ||
	die "the lab needs an x86-64 host; on $(uname -m), use: make modules KDIR=DIR"
case $TOP$CACHE in
*[[:space:]:,]*) die "Kbuild cannot work in a path with a space, colon or comma: $TOP, $CACHE" ;;
esac

lock "$CACHE/root.lock"
install_host_tools
[ -d "$ROOT" ] || rm -f "$ROOT.done"
step "$ROOT.done" "$PACKAGES" "Bootstrapping Debian $SUITE in $ROOT (about 2 minutes)" bootstrap
