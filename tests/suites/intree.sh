#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check intree.sh on hard links to the few files of the kernel that it looks at.
# debug.sh builds what it grafts. Runs in the Debian root.

# The checks are called by name, from the loop at the end.
# shellcheck disable=SC2317

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

mkdir -p "$OUT"
WORK=$(mktemp -d "$OUT/intree.XXXXXX")
trap 'rm -rf "$WORK"' EXIT
TREE="$WORK/linux tree"
DIAG=$TREE/drivers/infiniband/diag
failed=0

new_tree() {
	rm -rf "$TREE" "$WORK/original"
	mkdir "$WORK/original"
	(cd "$KERNEL/source" && cp --parents -t "$WORK/original" Makefile drivers/infiniband/{Kconfig,Makefile} \
		drivers/infiniband/core/device.c tools/testing/selftests/Makefile Documentation/infiniband/index.rst)
	cp -al "$WORK/original" "$TREE"
}

graft() {
	"$TOP/scripts/package/intree.sh" "$TREE"
}

# Every file's name, time and contents, but for the manifest's time.
state() {
	find "$1" -type f -exec cksum {} + | sort
	find "$1" -type f ! -name .grafted -printf '%p %T@\n' | sort
}

# refuses MESSAGE [KSRC]: the run ends with status 2 and that message, and changes nothing.
refuses() {
	local before status=0

	before=$(state "$TREE")
	"$TOP/scripts/package/intree.sh" "${2-$TREE}" 2>"$WORK/error" || status=$?
	cat "$WORK/error"
	[ "$status" = 2 ]
	grep -qF "$1" "$WORK/error"
	[ "$(state "$TREE")" = "$before" ]
}

puts_each_part_in_its_place() {
	graft
	cd "$TREE"
	ls drivers/infiniband/diag/{Kbuild,Kconfig,rust/rdma/lib.rs} samples/rdmadiag/*.c \
		tools/testing/selftests/rdmadiag/{Makefile,run.sh} Documentation/infiniband/rdmadiag/index.rst
	diff -r "$TOP/include" include
	test -x tools/testing/selftests/rdmadiag/run.sh
	# One line more in each of four files, and none through a hard link.
	[ "$({ diff -r "$WORK/original" . || true; } | grep -c '^[<>]')" = 4 ]
}

changes_nothing_the_second_time() {
	local before

	graft
	before=$(state "$TREE")
	graft
	[ "$(state "$TREE")" = "$before" ]
}

updates_an_older_graft() {
	graft
	echo old | tee "$DIAG/Kbuild" "$DIAG/gone.rs" "$DIAG/object.o"
	(cd "$TREE" && sha256sum drivers/infiniband/diag/{Kbuild,gone.rs}) >"$DIAG/.grafted"
	graft
	cmp "$TOP/Kbuild" "$DIAG/Kbuild"
	[ ! -e "$DIAG/gone.rs" ]
	[ -e "$DIAG/object.o" ]
}

keeps_edits() {
	mkdir "$DIAG"
	echo theirs >"$DIAG/Kconfig"
	refuses drivers/infiniband/diag/Kconfig
	rm "$DIAG/Kconfig"
	graft
	echo '// edited' >>"$DIAG/rust/rdma/lib.rs"
	refuses drivers/infiniband/diag/rust/rdma/lib.rs
}

refuses_other_folders() {
	refuses 'KSRC=DIR' ''
	refuses 'not a folder' "$WORK/absent"
	refuses 'not a kernel source tree' "$TREE/drivers"
	ln -s "$TREE" "$WORK/original/tools/source"
	refuses 'is a build folder' "$WORK/original/tools"
	rm "$TREE/Documentation/infiniband/index.rst"
	refuses 'index.rst is missing'
	sed -i 's/^VERSION = .*/VERSION = 6/' "$TREE/Makefile"
	refuses "need ${SUPPORTED_SERIES[0]} or later"
}

for name in puts_each_part_in_its_place changes_nothing_the_second_time updates_an_older_graft \
	keeps_edits refuses_other_folders; do
	new_tree
	verdict "intree: ${name//_/ }" "$OUT/intree.log" "$name"
done
exit "$failed"
