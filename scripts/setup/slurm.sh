#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch Debian's Slurm and pdsh for tests/suites/slurm.sh. They are unpacked beside the root, which
# stays as it is. Runs in the Debian root.

# shellcheck source=scripts/setup/debs.sh
. "$(dirname "$0")/debs.sh"

FOLDER=$CACHE/slurm
PACKAGES=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libmunge2 pdsh libgenders0)

lock "$FOLDER/lock"
step "$FOLDER/fetch.done" "$SUITE ${PACKAGES[*]}" "Downloading Slurm and pdsh" \
	unpack_debs "$FOLDER/root" install "${PACKAGES[@]}"
