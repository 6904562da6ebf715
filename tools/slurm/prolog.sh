#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Slurm's Prolog: have the recorder running before a job starts.
#
# Slurm drains a node whose prolog fails, so this fails only with JOB_STRICT=yes.

# Slurm sets none.
export PATH=/usr/bin:/usr/sbin:/bin:/sbin

# setting NAME DEFAULT: whatever is wrong with that file must not end this script.
setting() {
	local value

	value=$(sed -nE "s/^\s*$1=[\"']?([^\"'[:space:]]*).*/\1/p" /etc/default/rdmadiag | tail -n 1)
	echo "${value:-$2}"
} 2>/dev/null

# Killing its own group ends timeout too, even if the command is stuck in a driver.
if [[ -e /proc/driver/ib_qpsnap && -e /proc/net/sdpprf ]] ||
	timeout -s KILL 20 modprobe -a ib_qpsnap sdpprf </dev/null &>/dev/null; then
	exit 0
fi
timeout -s KILL 2 logger -t rdmadiag "job ${SLURM_JOB_ID-}: ib_qpsnap or sdpprf did not load"
[ "$(setting JOB_STRICT no)" != yes ]
