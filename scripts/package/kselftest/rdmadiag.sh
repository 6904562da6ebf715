#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What kselftest runs.

skip() {
	echo "SKIP: $*"
	exit 4
}

cd "$(dirname "$0")" || exit
[ "$(id -u)" = 0 ] || skip "needs root"
command -v rdmadiag >/dev/null || skip "the rdmadiag tool is not installed"
modprobe -nqa ib_pingd sdpprf ib_qpsnap ib_madstat || skip "needs CONFIG_INFINIBAND_DIAG"
RDMADIAG_BUILD=$PWD LAB_KERNEL=intree exec ./run.sh "$@"
