#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Install what "make modules" and "make tool" left in build/, under $DESTDIR. Loads nothing.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$TOP"
[ -f build/ib_qpsnap.ko ] || die "there is nothing to install: run make modules"
[ -f build/rdmadiag ] || die "rdmadiag has not been built: run make tool"

release=$(grep -aom 1 'vermagic=[^ ]*' build/ib_qpsnap.ko | cut -d= -f2)
install -v -D -m 644 -t "${DESTDIR-}/lib/modules/$release/updates" \
	build/{ib_pingd,sdpprf,ib_qpsnap,ib_madstat}.ko
install -v -D -t "${DESTDIR-}${PREFIX:-/usr/local}/bin" build/rdmadiag
[ -n "${DESTDIR-}" ] || depmod "$release"
