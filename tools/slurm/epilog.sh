#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Slurm's Epilog: after a job with findings, leave this node's bundle in the job's folder.
#
# Slurm drains a node whose epilog fails, so this never does. It runs itself with --collect, under
# a time limit.

# Slurm sets none.
export PATH=/usr/bin:/usr/sbin:/bin:/sbin
RDMADIAG=/usr/bin/rdmadiag

# setting NAME DEFAULT PATTERN: a value that does not fit gives way to the default.
setting() {
	local value

	value=$(sed -nE "s/^\s*$1=[\"']?([^\"'[:space:]]*).*/\1/p" /etc/default/rdmadiag | tail -n 1)
	[[ $value =~ ^($3)$ ]] || {
		[ -z "$value" ] || log "$1=$value is not valid, so it is $2"
		value=$2
	}
	echo "$value"
} 2>/dev/null

log() {
	timeout -s KILL 2 logger -t rdmadiag "job ${SLURM_JOB_ID-}: $*"
}

# The node that is at fault often has no finding, so it looks whether another has made the folder.
is_wanted() {
	local status=0

	"$RDMADIAG" explain --job "$SLURM_JOB_ID" || status=$?
	[ "$status" != 1 ] || return 0
	[ "${SLURM_JOB_NODELIST-}" != "$node" ] || return 1
	sleep "$(setting JOB_WAIT 3 '[0-9]{1,3}')"
	[ -d "$folder/$job" ]
}

# make_room BYTES: remove this node's oldest bundles, until the rest have no more than that.
make_room() {
	local left=$1 size path

	while read -r _ size path; do
		((left -= size, left < 0)) || continue
		rm -f "$path"
		rmdir "${path%/*}"
	done < <(stat -c '%.9Y %s %n' "$folder"/[0-9]*/"$node.tar.gz" | sort -rn)
}

collect() {
	local node=${SLURMD_NODENAME:-$HOSTNAME} job=$SLURM_JOB_ID folder most part

	[[ $job =~ ^[0-9]+$ && $node =~ ^[[:alnum:]][[:alnum:]._-]*$ ]] || return
	# A job that is requeued keeps its ID.
	[[ ! ${SLURM_JOB_RESTART_COUNT-} =~ ^[1-9][0-9]*$ ]] || job+=.$SLURM_JOB_RESTART_COUNT
	folder=$(setting JOB_FOLDER /var/spool/rdmadiag '/.+')
	most=$(setting JOB_MAX_MIB 64 '[1-9][0-9]{0,5}')
	is_wanted || return 0

	umask 077
	mkdir -p "$folder/$job" || return
	find "$folder/" -mindepth 1 -maxdepth 1 -name '[0-9]*' -type d -empty -mmin +60 -delete
	# One job at a time, so that one name serves, and what a kill leaves is written over.
	part=$folder/.$node.part
	exec 9>"/run/rdmadiag-epilog.$node.lock" && flock 9 || return
	if ! (ulimit -c 0 -f $((most * 1024)) &&
		exec "$RDMADIAG" report --job "$SLURM_JOB_ID" --timeout 5 -o - >"$part" 9>&-); then
		rm -f "$part"
		return 1
	fi
	make_room $((most * 1024 * 1024 - $(stat -c %s "$part")))
	mkdir -p "$folder/$job" && mv -T "$part" "$folder/$job/$node.tar.gz" || return
	log "run: rdmadiag explain $folder/$job"
}

if [ "${1-}" = --collect ]; then
	collect
	exit
fi

# Killing its own group ends timeout too, even if a command is stuck in a driver or on a mount.
timeout -s KILL "$(setting JOB_TIMEOUT 90 '[1-9][0-9]{0,3}')" "$0" --collect </dev/null &>/dev/null ||
	log "no bundle was left: see JOB_FOLDER, JOB_MAX_MIB and JOB_TIMEOUT in /etc/default/rdmadiag"
exit 0
