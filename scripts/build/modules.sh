#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the modules into build/, for the kernel in $KDIR or else for Debian's.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

for_own_kernel() {
	local kdir wanted source enter=() options=()

	kdir=$(realpath -m "$KDIR")
	"$TOP/scripts/build/check-kernel.sh" "$kdir"
	output=$OUT/modules-$(printf %s "$kdir" | sha256sum | cut -c1-8)

	# Rust symbol names depend on the compiler, so it has to be the kernel's own.
	wanted=$(sed -nE 's/^CONFIG_RUSTC_VERSION_TEXT="(.*)"/\1/p' "$kdir/.config")
	if [ "$("${RUSTC:-rustc}" --version 2>/dev/null)" = "$wanted" ]; then
		command -v "${BINDGEN:-bindgen}" >/dev/null || die "bindgen is not installed"
		options+=(${RUSTC:+"RUSTC=$RUSTC"} ${BINDGEN:+"BINDGEN=$BINDGEN"})
	elif [ -f "$ROOT.done" ] && [ "$("$TOP/scripts/enter.sh" rustc --version)" = "$wanted" ]; then
		source=$(realpath -m "$kdir/source")
		[ -d "$source" ] || source=$kdir
		enter=("$TOP/scripts/enter.sh" --bind "$kdir" --bind "$source")
	else
		die "this kernel needs $wanted, but PATH has" \
			"$("${RUSTC:-rustc}" --version 2>/dev/null || echo no rustc);" \
			"set RUSTC, or for Debian 13's run: make setup"
	fi
	! grep -q '^CONFIG_CC_IS_CLANG=y' "$kdir/.config" || options+=("LLVM=${LLVM:-1}")

	mkdir -p "$output"
	"${enter[@]}" make -C "$kdir" --no-print-directory -j"$(nproc)" M="$TOP" MO="$output" \
		"${options[@]}" modules
}

# The make that called us has its own variables and jobs.
unset MAKEFLAGS MAKELEVEL
lock "$OUT/lock"
if [ -n "${KDIR-}" ]; then
	for_own_kernel
else
	output=$STOCK_MODULES
	"$TOP/scripts/enter.sh" scripts/build/kbuild.sh "$TOP" "$output"
fi
# With what a module needs in order to log into the ring.
mkdir -p "$TOP/build/rust"
cp "$output"/{*.ko,Module.symvers} "$TOP/build/"
cp "$output/rust/libprf.rmeta" "$TOP/build/rust/"
say "The modules are in $TOP/build"
