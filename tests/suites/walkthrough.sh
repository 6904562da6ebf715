#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The failure of Documentation/walkthrough.rst: both ends have an MTU of 9000, and a
# switch port between them 1500. Run it with: make vm RUN=tests/suites/walkthrough.sh

set -e

show() {
	printf '\n# %s\n' "$*"
	"$@" 2>&1 || true
}

build_network() {
	lab-net down
	ip -batch - <<-EOT
		netns add peer
		link add switch type bridge
		link add veth0 mtu 9000 type veth peer name port0 mtu 9000
		link add port1 mtu 1500 type veth peer name veth1 mtu 9000 netns peer
		address add 192.0.2.1/24 dev veth0
		link set port0 master switch up
		link set port1 master switch up
		link set switch up
		link set veth0 up
	EOT
	ip -netns peer address add 192.0.2.2/24 dev veth1
	ip -netns peer link set veth1 up
	rdma link add rxe0 type rxe netdev veth0
	ip netns exec peer rdma link add rxe1 type rxe netdev veth1
}

job() {
	ip netns exec peer timeout 120 ib_write_bw -R -d rxe1 -n 5 --retry_count=2 &>/dev/null &
	for _ in {1..600}; do
		ip netns exec peer rdma resource show cm_id | grep -q LISTEN && break
		sleep 0.1
	done
	show timeout 120 ib_write_bw -R -d rxe0 -n 5 --retry_count=2 192.0.2.2
	kill $! 2>/dev/null || true
	wait
}

build_network
modprobe -a ib_qpsnap sdpprf ib_pingd
job
show rdmadiag snap list
show rdmadiag snap show 1
show rdmadiag ping -c 2 192.0.2.2
show rdmadiag ping -q --like 1

ip link set port1 mtu 9000
show rdmadiag ping -q --like 1
job
