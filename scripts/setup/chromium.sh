#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fetch the browser in which the page of "explain --html" is tested. It is unpacked beside the
# Debian root, which stays as it is. Runs in that root.

# shellcheck source=scripts/setup/debs.sh
. "$(dirname "$0")/debs.sh"

FOLDER=$CACHE/chromium
PACKAGE=chromium-headless-shell

fetch() {
	unpack_debs "$FOLDER" install "$PACKAGE"
	cat >"$FOLDER/fonts.conf" <<-EOT
		<fontconfig>
		<dir>$FOLDER/usr/share/fonts</dir><cachedir>/tmp/fontconfig</cachedir>
		<include>$FOLDER/usr/share/fontconfig/conf.avail/60-latin.conf</include>
		</fontconfig>
	EOT
}

lock "$FOLDER.lock"
step "$FOLDER.done" "$SUITE $PACKAGE" "Downloading Chromium" fetch
