#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check the prolog and the epilog under Debian's Slurm, and the manual's line of pdsh.
# Runs in the Debian root, after build/lab.sh.
#
# usage: slurm.sh [CASE]...

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

"$TOP/scripts/setup/slurm.sh"
rm -rf "$OUT/slurm"
DESTDIR=$OUT/slurm PREFIX=/usr/local SOS_PLUGINS='' RDMADIAG_TOOL=$OUT/cargo/release/rdmadiag \
	"$TOP/scripts/package/install.sh" tool
LAB_CONSOLE=$OUT/slurm/console.log "$TOP/scripts/lab/vm.sh" "$TOP/tests/suites/slurm/guest.py" \
	"$CACHE/slurm/root" "$OUT/slurm" "$@"
