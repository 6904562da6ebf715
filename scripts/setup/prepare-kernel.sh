#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Make a folder to build Rust modules against, from a kernel's headers package, which
# lacks the Rust metadata, and the source of the same version.
#
# usage: prepare-kernel.sh SOURCE HEADERS RELEASE OUTPUT

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

[ $# = 4 ] || die "usage: prepare-kernel.sh SOURCE HEADERS RELEASE OUTPUT"
headers=$2 release=$3 output=$(realpath -m "$4")
make=(make -C "$1" O="$output" KERNELRELEASE="$release" ${RUSTC:+"RUSTC=$RUSTC"})
! grep -q '^CONFIG_CC_IS_CLANG=y' "$headers/.config" || make+=("LLVM=${LLVM:-1}")

mkdir -p "$output"
cp "$headers/.config" "$output/"
"${make[@]}" rustavailable
"${make[@]}" olddefconfig
# Kconfig follows the tools that it finds. Rust symbol names depend on the compiler, and
# the layout of struct module on pahole.
decisive='^CONFIG_(RUST|RUSTC_VERSION|DEBUG_INFO_BTF_MODULES)='
diff <(grep -E "$decisive" "$headers/.config") <(grep -E "$decisive" "$output/.config") ||
	die "Linux $release was built with another rustc or pahole than this machine has"
"${make[@]}" -j"$(nproc)" modules_prepare
cp "$headers/Module.symvers" "$output/"
