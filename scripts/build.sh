#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build everything that the lab holds, and stage it. Runs in the Debian root.
#
# usage: build.sh TARGET, where that is one of tests/Makefile's

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

build_tests() {
	make -C "$TOP/tests" --no-print-directory OUTPUT="$OUT/tests" KDIR="$KERNEL/build" \
		KERNELRELEASE="$(cat "$KERNEL/release")" CONFIG_DEBUG_INFO_BTF_MODULES= \
		-j"$(nproc)" "$1"
}

lock "$OUT/lock"
progress "Building the modules" "$OUT/modules.log" "$TOP/scripts/kbuild.sh" "$TOP" "$OUT/modules"
progress "Building rdmadiag" "$OUT/tool.log" \
	cargo build --manifest-path "$TOP/tools/Cargo.toml" --locked --release
progress "Building the test programs and modules" "$OUT/tests.log" build_tests "$1"
"$TOP/scripts/stage.sh" "$OUT"/modules/*.ko "$OUT"/tests/*.ko \
	"$OUT/cargo/release/rdmadiag" "$OUT/tests/rdma-fault"
