#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch the browser in which the page of "explain --html" is tested. It is unpacked beside the
# Debian root, which stays as it is. Runs in that root.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

FOLDER=$CACHE/chromium
PACKAGE=chromium-headless-shell

fetch() {
	rm -rf "$FOLDER"
	mkdir -p "$FOLDER"/apt/{lists,archives}/partial
	local apt=(apt-get -o "Dir::State::Lists=$FOLDER/apt/lists" -o "Dir::Cache=$FOLDER/apt"
		-o APT::Sandbox::User=root -o Debug::NoLocking=true -o Acquire::Languages=none)
	"${apt[@]}" update
	"${apt[@]}" install -y --download-only --no-install-recommends "$PACKAGE"
	find "$FOLDER/apt/archives" -name '*.deb' -print -exec dpkg-deb -x {} "$FOLDER" \;
	rm -rf "$FOLDER/apt"
	cat >"$FOLDER/fonts.conf" <<-EOT
		<fontconfig>
		<dir>$FOLDER/usr/share/fonts</dir><cachedir>/tmp/fontconfig</cachedir>
		<include>$FOLDER/usr/share/fontconfig/conf.avail/60-latin.conf</include>
		</fontconfig>
	EOT
}

lock "$FOLDER.lock"
step "$FOLDER.done" "$SUITE $PACKAGE" "Downloading Chromium" fetch
