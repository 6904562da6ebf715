# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Unpack Debian's packages beside the Debian root, which stays as it is. For scripts that run there.

# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# unpack_debs FOLDER APT-GET-ARGUMENT...: replace the folder with what that command fetches.
# "download" takes only the packages named, and "install" also those that the root lacks for them.
unpack_debs() (
	local folder=$1 work=$1.apt
	shift

	rm -rf "$folder" "$work"
	mkdir -p "$work"/{lists,archives}/partial
	cd "$work/archives" || return
	sed "/ $SUITE main/{p;s/ $SUITE / $SUITE-backports /}" /etc/apt/sources.list >../sources.list
	export APT_CONFIG=$work/apt.conf
	cat >"$APT_CONFIG" <<-EOT
		Dir::Etc::SourceList "$work/sources.list";
		Dir::State::Lists "$work/lists";
		Dir::Cache "$work";
		Acquire::Languages "none";
		APT::Get::Assume-Yes "true";
		APT::Get::Download-Only "true";
		APT::Install-Recommends "false";
		APT::Sandbox::User "root";
		Debug::NoLocking "true";
	EOT
	apt-get update
	apt-get "$@"
	for deb in *.deb; do
		dpkg-deb -x "$deb" "$folder"
	done
	rm -rf "$work"
)
