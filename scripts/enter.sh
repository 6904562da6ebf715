#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run a command in the Debian root.
#
# usage: enter.sh [--bind DIR]... COMMAND...
#
# The checkout, the cache and each DIR keep their own paths inside, so compiler
# messages and Kbuild's dependency files mean the same on both sides.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

options=(--bind "$ROOT" / --proc /proc --dev /dev --perms 1777 --tmpfs /tmp --die-with-parent)

# bind_dir DIR: left to itself, bwrap would make the mount point for root alone.
bind_dir() {
	mkdir -p "$ROOT$1"
	options+=(--dir "$1" --bind "$1" "$1")
}

while [ "${1-}" = --bind ]; do
	bind_dir "$2"
	shift 2
done
mkdir -p "$CACHE/home/.cargo"
bind_dir "$TOP"
bind_dir "$CACHE"
options+=(--chdir "$TOP" --dev-bind-try /dev/kvm /dev/kvm)

# Downloads go the way the host's do.
for file in /etc/resolv.conf /etc/hosts /etc/ssl/certs/ca-certificates.crt /etc/pip.conf; do
	options+=(--ro-bind-try "$file" "$file")
done
options+=(--ro-bind-try "${CARGO_HOME:-$HOME/.cargo}/config.toml" "$CACHE/home/.cargo/config.toml")

environment=(
	PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 HOME="$CACHE/home"
	RDMADIAG_CACHE="$CACHE" CARGO_TARGET_DIR="$OUT/cargo" PYTHONDONTWRITEBYTECODE=1
)
for name in TERM http_proxy https_proxy no_proxy PIP_INDEX_URL "${!LAB_@}"; do
	[ -z "${!name-}" ] || environment+=("$name=${!name}")
done

if bwrap --ro-bind / / true 2>/dev/null; then
	exec bwrap "${options[@]}" env -i "${environment[@]}" "$@"
fi

# Ubuntu keeps user namespaces from ordinary users. Mount as root, then drop it.
[ "$(id -u)" != 0 ] || die "cannot create a mount namespace; a container needs --privileged"
as_root bwrap "${options[@]}" sh -c 'chmod 1777 /dev/shm && exec "$@"' sh \
	setpriv --reuid="$(id -u)" --regid="$(id -g)" --groups="$(id -G | tr ' ' ,)" \
	env -i "${environment[@]}" "$@"
