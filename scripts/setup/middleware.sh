#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch Open MPI, qperf and ethtool for the tests. They are unpacked beside the Debian root, since
# apt would add a gigabyte for GPUs. mlx5.sh has UCX and Open MPI's libraries. Runs in that root.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

FOLDER=$CACHE/middleware
PACKAGES=(ethtool libopenmpi-dev openmpi-bin openmpi-common qperf)

fetch() {
	rm -rf "$FOLDER"
	mkdir -p "$FOLDER"/apt/lists/partial
	cd "$FOLDER/apt"
	local apt=(apt-get -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD"
		-o APT::Sandbox::User=root -o Debug::NoLocking=true -o Acquire::Languages=none)
	"${apt[@]}" update
	"${apt[@]}" download "${PACKAGES[@]}"
	find . -maxdepth 1 -name '*.deb' -print -exec dpkg-deb -x {} "$FOLDER" \;
	rm -rf "$FOLDER/apt"
}

lock "$FOLDER.lock"
step "$FOLDER.done" "$SUITE ${PACKAGES[*]}" "Downloading Open MPI, qperf and ethtool" fetch
