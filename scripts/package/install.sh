#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Install what "make tool" and "make modules" left in build/, under $DESTDIR, or remove
# it again. Loads no module, and neither enables nor starts a unit.
#
# usage: install.sh [tool | modules | --remove]

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

MODULES=(ib_pingd.ko sdpprf.ko ib_qpsnap.ko ib_madstat.ko)
TOOL=${RDMADIAG_TOOL:-$TOP/build/rdmadiag}
BUILT=${RDMADIAG_MODULES:-$TOP/build}
DESTDIR=${DESTDIR:+$(realpath -m "$DESTDIR")}
PREFIX=${PREFIX:-/usr/local}
[[ $PREFIX =~ ^/[[:alnum:]/._+-]*$ ]] ||
	die "PREFIX goes into the units, so it has to be an absolute path of letters, digits and ._+-"

TO=$DESTDIR$PREFIX
UNITS=$TO/lib/systemd/system
declare -A COMPLETIONS=(
	[bash]=$TO/share/bash-completion/completions/rdmadiag
	[fish]=$TO/share/fish/vendor_completions.d/rdmadiag.fish
	[zsh]=$DESTDIR${ZSH_COMPLETIONS:-$PREFIX/share/zsh/site-functions}/_rdmadiag
)

# sos loads plugins only from its own package, whatever the prefix.
find_sos() {
	local python

	for python in /usr/bin/python3 python3; do
		"$python" -IBc 'import os, sos.report.plugins as p; print(os.path.dirname(p.__file__))' \
			2>/dev/null && break
	done || true
}
SOS_PLUGINS=${SOS_PLUGINS-$(find_sos)}

install_tool() {
	local shell unit hook

	install -D -t "$TO/bin" "$TOOL"
	"$TOOL" generate man "$TO/share/man/man1"
	for shell in "${!COMPLETIONS[@]}"; do
		mkdir -p "${COMPLETIONS[$shell]%/*}"
		"$TOOL" generate completions "$shell" >"${COMPLETIONS[$shell]}"
	done
	mkdir -p "$UNITS"
	for unit in tools/systemd/*.service; do
		sed "s|/usr/bin/rdmadiag|$PREFIX/bin/rdmadiag|" "$unit" >"$UNITS/${unit##*/}"
	done
	mkdir -p "$TO/libexec/rdmadiag"
	for hook in prolog epilog; do
		sed "s|/usr/bin/rdmadiag|$PREFIX/bin/rdmadiag|" "tools/slurm/$hook.sh" |
			install /dev/stdin "$TO/libexec/rdmadiag/slurm-$hook"
	done
	install -D -m 644 -t "$TO/share/doc/rdmadiag" Documentation/*.{rst,png}
	install -D -m 644 -t "$TO/share/rdmadiag/prometheus" tools/prometheus/rdmadiag.rules.yml
	if [ -n "$SOS_PLUGINS" ]; then
		install -D -m 644 -t "$DESTDIR$SOS_PLUGINS" tools/sos/rdmadiag.py
	else
		say "sos is not installed, so its plugin is left out; SOS_PLUGINS=DIR names its folder"
	fi
	say "Installed the tool in $TO"
}

install_modules() {
	local release folder

	release=$(grep -aom 1 'vermagic=[^ ]*' "$BUILT/ib_qpsnap.ko" | cut -d= -f2)
	folder=$DESTDIR/lib/modules/$release/updates
	install -D -m 644 -t "$folder" "${MODULES[@]/#/$BUILT/}"
	(cd include && find . -name '*.h' -exec install -D -m 644 {} "$TO/include/rdmadiag/{}" \;)
	[ -n "$DESTDIR" ] || depmod "$release"
	say "Installed the modules in $folder"
}

remove() {
	local unit module folder

	for unit in tools/systemd/*.service; do
		rm -f "$UNITS/${unit##*/}"
	done
	rm -f "$TO/bin/rdmadiag" "$TO"/share/man/man1/rdmadiag{,-*}.1 "${COMPLETIONS[@]}"
	rm -rf "$TO"/{include,libexec,share,share/doc}/rdmadiag
	[ -z "$SOS_PLUGINS" ] || rm -f "$DESTDIR$SOS_PLUGINS"/{rdmadiag.py,__pycache__/rdmadiag.*}
	for module in "$DESTDIR"/lib/modules/*/updates/ib_qpsnap.ko; do
		[ -f "$module" ] || continue
		folder=${module%/*}
		rm -f "${MODULES[@]/#/$folder/}"
		[ -n "$DESTDIR" ] || depmod "$(basename "${folder%/*}")"
	done
	say "Removed rdmadiag from $TO"
}

cd "$TOP"
umask 022
parts=${1:-tool modules}
[[ $parts != *modules || -f $BUILT/ib_qpsnap.ko ]] ||
	die "the modules have not been built: run make modules"
[[ $parts != tool* || -f $TOOL ]] || die "rdmadiag has not been built: run make tool"
for part in $parts; do
	case $part in
	tool) install_tool ;;
	modules) install_modules ;;
	--remove) remove ;;
	*) die "usage: install.sh [tool | modules | --remove]" ;;
	esac
done
