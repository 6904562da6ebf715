#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch what LAB_NIC=mlx5 needs and the Debian root lacks: a QEMU that speaks vfio-user, and UCX.
# Both are unpacked beside the root, which stays as it is. Runs in the Debian root.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

FOLDER=$CACHE/mlx5
QEMU=(qemu-system-x86 qemu-system-data seabios)
# With the libraries that ucx_perftest loads. apt would add those for GPUs.
UCX=(
	libucx0 ucx-utils libopenmpi40 libevent-core-2.1-7t64 libevent-pthreads-2.1-7t64 libfabric1
	libhwloc15 libmunge2 libpmix2t64 libpsm2-2
)

# unpack NAME: replace that folder with the packages in this one.
unpack() {
	rm -rf "${FOLDER:?}/$1"
	find . -maxdepth 1 -name '*.deb' -print -exec dpkg-deb -x {} "$FOLDER/$1" \; -delete
}

fetch() {
	rm -rf "$FOLDER/apt"
	mkdir -p "$FOLDER"/apt/{lists,archives}/partial
	cd "$FOLDER/apt/archives"
	sed -n "/ $SUITE main/{p;s/ $SUITE / $SUITE-backports /p;q}" /etc/apt/sources.list >../sources.list
	export APT_CONFIG=$FOLDER/apt/apt.conf
	cat >"$APT_CONFIG" <<-EOT
		Dir::Etc::SourceList "$FOLDER/apt/sources.list";
		Dir::State::Lists "$FOLDER/apt/lists";
		Dir::Cache "$FOLDER/apt";
		Acquire::Languages "none";
		APT::Sandbox::User "root";
		Debug::NoLocking "true";
	EOT
	apt-get update

	apt-get install -y --download-only --no-install-recommends -t "$SUITE-backports" "${QEMU[@]}"
	unpack qemu
	apt-get download "${UCX[@]}"
	unpack ucx
	rm -rf "$FOLDER/apt"
}

lock "$FOLDER/lock"
step "$FOLDER/fetch.done" "$SUITE ${QEMU[*]} ${UCX[*]}" "Downloading a newer QEMU, and UCX" fetch
