#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build a folder of modules for Debian's kernel. Runs in the Debian root.
#
# usage: kbuild.sh SOURCE OUTPUT [MAKE ARGUMENT]...

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

mkdir -p "$2"
# Debian's release name is not in its configuration. There is no vmlinux for BTF.
exec make -C "$KERNEL/build" --no-print-directory -j"$(nproc)" M="$1" MO="$2" \
	KERNELRELEASE="$(cat "$KERNEL/release")" CONFIG_DEBUG_INFO_BTF_MODULES= "${@:3}"
