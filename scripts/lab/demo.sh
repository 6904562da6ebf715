#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What "make run" shows. Runs in the lab.

set -e

heading() {
	printf '\n### %s\n' "$*"
}

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

heading "Load the modules"
show modprobe -a ib_pingd sdpprf ib_qpsnap ib_madstat

heading "Ping the peer over RoCE"
show rdmadiag ping -c 2 192.0.2.2
show rdmadiag ping -c 2 2001:db8::2
show rdmadiag ping --sweep-size 192.0.2.2

heading "A healthy connection leaves no snapshot"
ip netns exec peer timeout 60 rping -s -a 192.0.2.2 -C 2 &>/dev/null &
for _ in {1..100}; do
	ip netns exec peer rdma resource show cm_id | grep -q LISTEN && break
	sleep 0.1
done
show timeout 60 rping -c -a 192.0.2.2 -C 2 -v
wait
show rdmadiag snap list

heading "Break one: the peer destroys its QP, and 21 writes follow"
rdma-fault peer-gone | python3 -c '
import json, sys
end = json.load(sys.stdin)["requester"]
print("All that the application learns: completion with error", end["first"]["status"],
      "and", end["flushed"], "flushes")'

heading "What the host knows"
show cat /proc/net/sdpprf
show rdmadiag snap list
show rdmadiag snap show 1
show rdmadiag mad
rdmadiag snap list | grep -q RETRY_EXC_ERR

heading "Break one on a model of a ConnectX, under the real driver: a write with a bad rkey"
show rdmadiag snap clear
rdma-fault --mlx5 bad-rkey >/dev/null
show rdmadiag snap list
rdmadiag snap list | grep -q REM_ACCESS_ERR
