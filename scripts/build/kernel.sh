#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the kernel that LAB_KERNEL names, with this checkout grafted in. Runs in the
# Debian root, from build/lab.sh, which holds the lock.
#
# Checkouts share the tree, so the kernel proper is compiled once.

# shellcheck source=scripts/build/lib-kernel.sh
. "$(dirname "$0")/lib-kernel.sh"

SOURCE=$OBJTREE.source
# Warnings cost time, and other builds check ours with both compilers.
MAKE=(make -C "$SOURCE" O="$OBJTREE" LLVM="$CLANG" KCFLAGS=-w)

link_source() {
	rm -rf "$SOURCE" "$OBJTREE" "$OBJTREE".*.done
	cp -al "$KERNEL/source" "$SOURCE"
}

step "$SOURCE.done" "$(cat "$KERNEL/release")" "Copying the kernel's source" link_source
"$TOP/scripts/package/intree.sh" "$SOURCE" 2>"$OBJTREE.graft.log" || die "$(cat "$OBJTREE.graft.log")"

wanted=$(options base lab diag "$LAB_KERNEL")
# The manual and the selftests play no part in the kernel.
grafted=$(grep -E '  (drivers|include|samples)/' "$SOURCE/drivers/infiniband/diag/.grafted")

key=$({ echo "$wanted" && grep Kconfig <<<"$grafted" && clang --version && gcc --version && rustc --version; } | cksum)
step "$OBJTREE.config.done" "$key" "Configuring the $LAB_KERNEL kernel" \
	configure "$OBJTREE" "$wanted" "${MAKE[@]}"
step "$OBJTREE.make.done" "$key $(cksum <<<"$grafted")" \
	"Building the $LAB_KERNEL kernel (the first time, 10 to 25 minutes on two cores)" \
	"${MAKE[@]}" -j"$(nproc)" vmlinux modules
