#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Bootstrap a Debian root in DIR, replacing what is there. Runs on the host.
#
# usage: bootstrap.sh DIR [MMDEBSTRAP OPTION]...

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

# The host's own Debian mirror. With none, mmdebstrap picks its default.
host_mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' |
		grep -m 1 -E '^https?://' || true
}

root=$1 options=("${@:2}") run=()
mirror=${RDMADIAG_MIRROR:-$(host_mirror)}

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

rm -rf "$root"
mkdir -p "$root"
# Unpacking an archive leaves every file owned by the caller.
"${run[@]}" mmdebstrap --verbose --variant=apt --format=tar \
	--keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
	--dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io \
	"${options[@]}" "$SUITE" - ${mirror:+"$mirror"} |
	tar -x -C "$root" --no-same-owner --exclude='./dev/*'
