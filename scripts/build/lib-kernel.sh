# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Helpers of the scripts that configure a kernel of their own.

# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

# options NAME...: the options of those files in configs/. A later one overrides an earlier,
# and "=n" takes an option back.
options() {
	local name

	for name; do
		cat "$TOP/scripts/build/configs/$name.config"
	done | tac | awk -F= '/^CONFIG_/ && !seen[$1]++ && $2 != "n"' | sort
}

# configure BUILD OPTIONS MAKE...: configure a kernel with those options and no others.
configure() {
	local build=$1 lost

	mkdir -p "$build"
	echo "$2" >"$build/wanted.config"
	"${@:3}" KCONFIG_ALLCONFIG="$build/wanted.config" allnoconfig
	lost=$(grep -vxFf "$build/.config" "$build/wanted.config" || true)
	[ -z "$lost" ] || die "Kconfig refused these options:"$'\n'"$lost"
}
