#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the modules for one kernel. DKMS runs this in its copy of the source.
#
# usage: build.sh RELEASE HEADERS

set -euo pipefail

work=$PWD/work
# A failure here would leave a new kernel half installed, without its initramfs. DKMS
# takes 77 for "skipped", and catch-up.sh tells the user.
trap 'status=$?; rm -rf "$work"; exit $((status ? 77 : 0))' EXIT

# shellcheck source=tools/packaging/dkms/check.sh
. dkms/check.sh "$@"
export RUSTC RDMADIAG_CACHE=$work KDIR=$headers

if [ ! -f "$headers/rust/libkernel.rmeta" ]; then
	KDIR=$work/kernel
	mkdir -p "$work/source"
	# These are two thirds of the source, and nothing here reads them.
	tar -xf "$tarball" -C "$work/source" --strip-components=1 --no-same-owner \
		--exclude='*/drivers/*.c' --exclude='*/drivers/gpu/drm/amd/include'
	scripts/setup/prepare-kernel.sh "$work/source" "$headers" "$release" "$KDIR"
fi
scripts/build/modules.sh
# DKMS keeps this too, for modules that log into the ring.
cp "$work"/out/*/modules-*/Module.symvers .
