#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check that the modules build for arm64 with LLVM=1. Runs in the Debian root.

# The checks are called by name.
# shellcheck disable=SC2317

# shellcheck source=scripts/build/lib-kernel.sh
. "$(dirname "$0")/../../scripts/build/lib-kernel.sh"

BUILD=$KERNEL/arm64
MAKE=(make -j"$(nproc)" ARCH=arm64 LLVM=1)
WANTED=$(options base)
failed=0

prepare() {
	configure "$BUILD" "$WANTED" "${MAKE[@]}" -C "$KERNEL/source" O="$BUILD"
	"${MAKE[@]}" -C "$BUILD" modules_prepare
	# The list of what the Rust crates export.
	"${MAKE[@]}" -C "$BUILD" rust/exports.o
}

# No kernel is linked, so modpost cannot resolve symbols: resolve() does.
build() {
	"${MAKE[@]}" -C "$BUILD" M="$TOP" MO="$LAB/arm64" KBUILD_MODPOST_WARN=1 \
		KCFLAGS=-Werror KRUSTFLAGS=-Dwarnings modules
	modules | xargs llvm-readelf --file-header | grep Machine: | sort -u | grep -x ' *Machine: *AArch64'
}

modules() {
	sed "s|^|$LAB/arm64/|; s/o$/ko/" "$LAB/arm64/modules.order"
}

# The exports of code that all architectures share, of arm64's own, of Rust's and of ours.
exported() {
	awk '$2 !~ /^_R/ { print $2 }' "$KERNEL/build/Module.symvers"
	cut -f 2 "$LAB/arm64/Module.symvers"
	grep -rhE '^\s*EXPORT_SYMBOL' "$KERNEL/source/arch/arm64"/{kernel,lib,mm} \
		"$BUILD"/rust/exports_*_generated.h | sed -E 's/.*\((.*)\).*/\1/'
}

resolve() {
	local needed missing

	needed=$(modules | xargs llvm-nm --undefined-only | awk '$1 == "U" { print $2 }' | sort -u)
	grep -x ib_register_client <<<"$needed"
	missing=$(comm -23 - <(exported | sort -u) <<<"$needed")
	[ -z "$missing" ] || die "nothing exports: $missing"
}

(
	lock "$BUILD.lock"
	step "$BUILD.done" "$(cat "$KERNEL/release") $({ clang --version && rustc --version && echo "$WANTED"; } | cksum)" \
		"Preparing an arm64 kernel (about 2 minutes)" prepare
)
verdict "arm64: the modules build with LLVM=1 and no warning" "$LAB/arm64.log" build
verdict "arm64: all that they call is exported" "$LAB/arm64-symbols.log" resolve
exit "$failed"
