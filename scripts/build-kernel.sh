#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the kernel that LAB_KERNEL names, with this checkout grafted in. Runs in the
# Debian root, from build.sh, which holds the lock.
#
# Checkouts and both kernels share one tree, so the kernel proper is compiled once.

# shellcheck source=scripts/lib-kernel.sh
. "$(dirname "$0")/lib-kernel.sh"

SOURCE=$GRAFTED/source
# Warnings cost time, and test-cross.sh checks ours with the same compiler.
MAKE=(make -C "$SOURCE" O="$OBJTREE" LLVM=1 KCFLAGS=-w)

link_source() {
	rm -rf "$SOURCE" "$OBJTREE" "$OBJTREE".*.done
	cp -al "$KERNEL/source" "$SOURCE"
}

step "$GRAFTED/source.done" "$(cat "$KERNEL/release")" "Copying the kernel's source" link_source
"$TOP/scripts/intree.sh" "$SOURCE" 2>"$GRAFTED/graft.log" || die "$(cat "$GRAFTED/graft.log")"

fragments=(base debug diag)
[ "$LAB_KERNEL" != builtin ] || fragments+=(builtin)
wanted=$(options "${fragments[@]}")
# The manual and the selftests play no part in the kernel.
grafted=$(grep -E '  (drivers|include|samples)/' "$SOURCE/drivers/infiniband/diag/.grafted")

key=$({ echo "$wanted" && grep Kconfig <<<"$grafted" && clang --version && rustc --version; } | cksum)
step "$OBJTREE.config.done" "$key" "Configuring the $LAB_KERNEL kernel" \
	configure "$OBJTREE" "$wanted" "${MAKE[@]}"
step "$OBJTREE.make.done" "$key $(cksum <<<"$grafted")" \
	"Building the $LAB_KERNEL kernel (the first time, about 20 minutes on two cores)" \
	"${MAKE[@]}" -j"$(nproc)" vmlinux modules
