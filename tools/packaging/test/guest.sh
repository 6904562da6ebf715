#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The second half of suites/deb.sh: use the packages and remove them. Runs under systemd,
# in the guest that booted from the fresh root.

# The cases are called by name.
# shellcheck disable=SC2317

# shellcheck source=tools/packaging/test/lib.sh
. "$(dirname "$0")/lib.sh"

mapfile -t UNITS < <(dpkg -L rdmadiag | sed -n 's|.*/\(.*\.service\)$|\1|p')

nothing_runs_until_asked() {
	local unit

	[ ${#UNITS[@]} != 0 ]
	for unit in "${UNITS[@]}"; do
		[ "$(systemctl is-enabled "$unit")" = disabled ]
		fails systemctl is-active "$unit"
	done
	fails grep -E "^($(IFS='|' && echo "${MODULES[*]}")) " /proc/modules
}

modprobe_loads_the_modules() {
	/opt/test/lab-net.sh
	modprobe -a "${MODULES[@]}"
	prints '"backend": *"rxe"' rdmadiag snap status --json
}

the_units_start() {
	systemctl enable --now "${UNITS[@]}"
}

the_peer_answers_a_ping() {
	prints 'Pong from' rdmadiag ping -c 3 -W 20 192.0.2.2
	prints '"class": *50' rdmadiag mad --json
}

a_broken_connection_is_explained() {
	# 512 bytes into a receive of 128.
	ip netns exec peer timeout 120 ibv_rc_pingpong -d rxe1 -g 1 -s 128 &>/dev/null &
	eventually prints 18515 ip netns exec peer ss -ltn
	fails timeout 120 ibv_rc_pingpong -d rxe0 -g 1 -s 512 192.0.2.2
	wait
	eventually prints 'ibv_rc_pingpong.*receive_too_small' rdmadiag snap list
	prints '512 bytes' rdmadiag snap show 1
	prints 'rxe1 qp .* error' cat /proc/net/sdpprf
}

the_snapshot_reaches_the_disk() {
	eventually grep -rq receive_too_small /var/lib/rdmadiag/
	systemctl is-active "${UNITS[@]}"
}

sos_finds_the_plugin() {
	prints '^ *rdmadiag +' sos report --list-plugins --only-plugins rdmadiag
}

purging_leaves_nothing() {
	local files file module

	files=$(dpkg -L rdmadiag rdmadiag-dkms | grep rdmadiag)
	apt-get purge -y rdmadiag rdmadiag-dkms
	fails grep -x rdmadiag /proc/[0-9]*/comm
	rmmod "${MODULES[@]}"
	for module in "${MODULES[@]}"; do
		fails modprobe "$module"
	done
	for file in $files; do
		[ ! -e "$file" ]
	done
	fails prints . find /etc /var/{lib,log,cache} /usr/lib/{modules,systemd,python3} \
		-iname '*rdmadiag*' -o -name 'sdpprf*' -o -name 'ib_pingd*' -o -name 'ib_qpsnap*' \
		-o -name 'ib_madstat*'
}

the_kernel_did_not_warn() {
	# The taint flags D, W and L.
	(($(cat /proc/sys/kernel/tainted) & (1 << 7 | 1 << 9 | 1 << 14))) || return 0
	dmesg
	false
}

check nothing_runs_until_asked
check modprobe_loads_the_modules
check the_units_start
check the_peer_answers_a_ping
check a_broken_connection_is_explained
check the_snapshot_reaches_the_disk
check sos_finds_the_plugin
check purging_leaves_nothing
check the_kernel_did_not_warn
echo "# finished"
