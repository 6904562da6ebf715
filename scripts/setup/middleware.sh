#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch Open MPI, qperf and ethtool for the tests. They are unpacked beside the Debian root, since
# apt would add a gigabyte for GPUs. mlx5.sh has UCX and Open MPI's libraries. Runs in that root.

# shellcheck source=scripts/setup/debs.sh
. "$(dirname "$0")/debs.sh"

FOLDER=$CACHE/middleware
PACKAGES=(ethtool libopenmpi-dev openmpi-bin openmpi-common qperf)

lock "$FOLDER.lock"
step "$FOLDER.done" "$SUITE ${PACKAGES[*]}" "Downloading Open MPI, qperf and ethtool" \
	unpack_debs "$FOLDER" download "${PACKAGES[@]}"
