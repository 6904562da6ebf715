#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# First process of the lab: assemble a writable root from the host's folders.

set -e
/bin/busybox mkdir -p /dev /lower /stage /rw /root
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do
	[ ! -f "$module" ] || insmod "$module"
done

options=trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose
mount -t 9p -o $options root /lower
mount -t 9p -o $options stage /stage
mount -t tmpfs rw /rw
mkdir /rw/upper /rw/work
mount -t overlay -o lowerdir=/stage:/lower,upperdir=/rw/upper,workdir=/rw/work root /root
mount --move /dev /root/dev
exec switch_root /root /usr/local/sbin/lab-init
