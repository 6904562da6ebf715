#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch Debian's Slurm and pdsh for tests/suites/slurm.sh. They are unpacked beside the root, which
# stays as it is. Runs in the Debian root.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

FOLDER=$CACHE/slurm
PACKAGES=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libmunge2 pdsh libgenders0)

fetch() {
	rm -rf "$FOLDER/apt" "$FOLDER/root"
	mkdir -p "$FOLDER"/apt/{lists,archives}/partial
	cd "$FOLDER/apt/archives"
	export APT_CONFIG=$FOLDER/apt/apt.conf
	cat >"$APT_CONFIG" <<-EOT
		Dir::State::Lists "$FOLDER/apt/lists";
		Dir::Cache "$FOLDER/apt";
		Acquire::Languages "none";
		APT::Sandbox::User "root";
		Debug::NoLocking "true";
	EOT
	apt-get update
	apt-get install -y --download-only --no-install-recommends "${PACKAGES[@]}"
	find . -maxdepth 1 -name '*.deb' -print -exec dpkg-deb -x {} "$FOLDER/root" \;
	rm -rf "$FOLDER/apt"
}

lock "$FOLDER/lock"
step "$FOLDER/fetch.done" "$SUITE ${PACKAGES[*]}" "Downloading Slurm and pdsh" fetch
