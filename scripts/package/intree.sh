#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Graft the modules, samples, selftests and manual into a kernel's source tree.
#
# usage: intree.sh KSRC
#
# A file is replaced only if it differs, so a second run rebuilds nothing. None is
# written in place, so KSRC may be a copy made of hard links.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

export LC_ALL=C
DRIVER=drivers/infiniband/diag
SAMPLES=samples/rdmadiag
SELFTESTS=tools/testing/selftests/rdmadiag
MANUAL=Documentation/infiniband/rdmadiag
# The checksums of the grafted files, which tell them from the tree's own and from edited ones.
MANIFEST=$DRIVER/.grafted

# A file, a line to add to it, and a pattern whose last match that line goes after.
HOOKS=(
	drivers/infiniband/Kconfig "source \"$DRIVER/Kconfig\"" '^source '
	drivers/infiniband/Makefile $'obj-$(CONFIG_INFINIBAND_DIAG)\t\t+= diag/' '^obj-'
	tools/testing/selftests/Makefile 'TARGETS += rdmadiag' '^TARGETS [+]= r[a-d]'
	Documentation/infiniband/index.rst '   rdmadiag/index' '^   [a-r][a-z_/]*$'
)

check_tree() {
	local version i

	[ -d "$ksrc" ] || die "$ksrc is not a folder"
	if [ ! -f "$ksrc/drivers/infiniband/core/device.c" ]; then
		[ ! -f "$ksrc/source/drivers/infiniband/core/device.c" ] ||
			die "$ksrc is a build folder: its source is $(realpath "$ksrc/source")"
		die "$ksrc is not a kernel source tree: it has no drivers/infiniband/core/device.c"
	fi
	version=$(sed -nE 's/^(VERSION|PATCHLEVEL) = ([0-9]+)$/\2/p' "$ksrc/Makefile" | paste -sd.) ||
		die "$ksrc is not a whole kernel source tree"
	! is_too_old "$version" ||
		die "$ksrc is Linux ${version:-of no known version}, and the modules need ${SUPPORTED_SERIES[0]} or later"

	for ((i = 0; i < ${#HOOKS[@]}; i += 3)); do
		grep -qsE "${HOOKS[i + 2]}" "$ksrc/${HOOKS[i]}" ||
			die "$ksrc/${HOOKS[i]} is missing, or has no line like '${HOOKS[i + 2]}' to add ours after"
		[ -w "$ksrc/${HOOKS[i]%/*}" ] || die "$ksrc/${HOOKS[i]%/*} is not writable"
	done
}

# gather FROM TO [TEST]...: copy the source files of a folder that pass find's TESTs.
gather() {
	mkdir -p "$new/$2"
	(cd "$TOP/$1" && find . \( -name '.?*' -o -name target -o -name __pycache__ \) -prune -o \
		-type f ! -regex '.*\(\.\(ko\|mod\|mod\.c\|o\|order\|rmeta\|symvers\)\|~\|/generated\.rs\)' \
		"${@:3}" -exec cp --parents -t "$new/$2" {} +)
}

lay_out() {
	gather rust "$DRIVER/rust" ! -name 'Cargo.*' ! -path '*/tests/*' ! -path '*/benches/*'
	cp "$TOP"/{Kbuild,Kconfig} "$new/$DRIVER/"
	echo /rust/bindings/generated.rs >"$new/$DRIVER/.gitignore"
	gather include include
	gather samples "$SAMPLES"
	gather Documentation "$MANUAL" ! -name conf.py
	gather tests "$SELFTESTS" ! -path './bench/*' ! -path './suites/*' ! -path './fixtures/mlx5/*'
	mv "$new/$SELFTESTS"/{Makefile,build.mk}
	gather scripts/package/kselftest "$SELFTESTS"
}

# names [FILE]...: the names in lists of checksums.
names() {
	cut -c67- "$@" | sort -u
}

# replace_manifest: with the standard input.
replace_manifest() {
	cat >"$MANIFEST~"
	mv "$MANIFEST~" "$MANIFEST"
}

# hook FILE LINE AFTER
hook() {
	local number

	! grep -qxF "$2" "$1" || return 0
	number=$(grep -nE "$3" "$1" | tail -n 1 | cut -d: -f1)
	sed -i "${number}a\\$2" "$1"
	changes=$((changes + 1))
}

[ -n "${1-}" ] || die "name the kernel's source: make intree KSRC=DIR"
ksrc=$(realpath -m -- "$1")
check_tree

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
new=$work/tree
lay_out

# Three lists of checksums: what is wanted, what earlier runs left, and what is there.
(cd "$new" && find . -type f -printf '%P\n' | sort | xargs -d '\n' sha256sum) >"$work/wanted"
cd "$ksrc"
cat "$MANIFEST" >"$work/known" 2>/dev/null || true
names "$work"/{wanted,known} | while read -r file; do
	[ ! -e "$file" ] || echo "$file"
done | xargs -rd '\n' sha256sum >"$work/present"

edited=$(grep -vxFf "$work/known" -f "$work/wanted" "$work/present" | names) || true
[ -z "$edited" ] ||
	die "these files in $ksrc were edited or are not ours; move them away first:"$'\n'"$edited"

comm -23 <(names "$work/present") <(names "$work/wanted") >"$work/remove"
comm -23 <(sort "$work/wanted") <(sort "$work/present") | names >"$work/copy"
changes=$(cat "$work"/{remove,copy} | wc -l)

# Until the end the manifest has both versions, in case this run is interrupted.
mkdir -p "$DRIVER"
sort -u "$work"/{known,wanted} | replace_manifest
xargs -rd '\n' rm <"$work/remove"
(cd "$new" && xargs -rd '\n' cp --parents --remove-destination -t "$ksrc" <"$work/copy")
for ((i = 0; i < ${#HOOKS[@]}; i += 3)); do
	hook "${HOOKS[@]:i:3}"
done
replace_manifest <"$work/wanted"

say "Grafted into $ksrc ($changes files changed). Its option is CONFIG_INFINIBAND_DIAG."
