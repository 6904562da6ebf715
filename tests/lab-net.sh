#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Create the test network, unless it is there: rxe0 (192.0.2.1, 2001:db8::1),
# joined by a veth pair to rxe1 (192.0.2.2, 2001:db8::2) in the namespace "peer".
# With "down", remove it.

set -e

if [ "${1-}" = down ]; then
	rdma link delete rxe0 2>/dev/null || true
	ip netns exec peer rdma link delete rxe1 2>/dev/null || true
	ip link delete veth0 2>/dev/null || true
	ip netns delete peer 2>/dev/null || true
	exit
fi
[ ! -e /sys/class/infiniband/rxe0 ] || exit 0

modprobe -a veth ib_uverbs ib_umad rdma_ucm rdma_rxe
ip -batch - <<-EOT
	link set lo up
	netns add peer
	link add veth0 type veth peer name veth1 netns peer
EOT
# Addresses and carrier settle before the devices exist, so no event comes by later.
echo 0 >/proc/sys/net/ipv6/conf/veth0/accept_dad
ip netns exec peer sh -c 'echo 0 >/proc/sys/net/ipv6/conf/veth1/accept_dad'
ip -batch - <<-EOT
	address add 192.0.2.1/24 dev veth0
	address add 2001:db8::1/64 dev veth0 nodad
	link set veth0 up
EOT
ip -netns peer -batch - >/dev/null <<-EOT
	link set lo up
	address add 192.0.2.2/24 dev veth1
	address add 2001:db8::2/64 dev veth1 nodad
	link set veth1 up
	link show veth1
EOT
ip link show veth0 >/dev/null
rdma link add rxe0 type rxe netdev veth0
ip netns exec peer rdma link add rxe1 type rxe netdev veth1
