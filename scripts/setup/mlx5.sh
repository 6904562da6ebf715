#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch what LAB_NIC=mlx5 needs and the Debian root lacks: a QEMU that speaks vfio-user, and UCX.
# Both are unpacked beside the root, which stays as it is. Runs in the Debian root.

# shellcheck source=scripts/setup/debs.sh
. "$(dirname "$0")/debs.sh"

FOLDER=$CACHE/mlx5
QEMU=(qemu-system-x86 qemu-system-data seabios)
# With the libraries that ucx_perftest loads. apt would add those for GPUs.
UCX=(
	libucx0 ucx-utils libopenmpi40 libevent-core-2.1-7t64 libevent-pthreads-2.1-7t64 libfabric1
	libhwloc15 libmunge2 libpmix2t64 libpsm2-2
)

fetch() {
	unpack_debs "$FOLDER/qemu" install -t "$SUITE-backports" "${QEMU[@]}"
	unpack_debs "$FOLDER/ucx" download "${UCX[@]}"
}

lock "$FOLDER/lock"
step "$FOLDER/fetch.done" "$SUITE ${QEMU[*]} ${UCX[*]}" "Downloading a newer QEMU, and UCX" fetch
