#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Set the kernel up, build everything that the lab holds, and stage it.
# Runs in the Debian root.
#
# usage: lab.sh TARGET, where that is one of tests/Makefile's

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

CARGO_BUILD=(cargo build --manifest-path "$TOP/tools/Cargo.toml" --locked --release)
MPI_FLAGS=(-I"$CACHE"/middleware/usr/lib/x86_64-linux-gnu/openmpi/include
	"$CACHE"/mlx5/ucx/usr/lib/x86_64-linux-gnu/libmpi.so.40 '-Wl,--allow-shlib-undefined')

# build_tests MAKE ARGUMENT...
build_tests() {
	progress "Building the test programs and modules" "$LAB/tests.log" \
		make -C "$TOP/tests" --no-print-directory OUTPUT="$LAB/tests" KDIR="$OBJTREE" \
		MPI_FLAGS="${MPI_FLAGS[*]}" -j"$(nproc)" "$@"
}

# stage MODULE...
stage() {
	# This waits for the build that was begun early, and repeats any error of that one.
	progress "Building rdmadiag" "$OUT/tool.log" "${CARGO_BUILD[@]}"
	"$TOP/scripts/lab/stage.sh" "$@" "$LAB"/tests/*.ko "$OUT/cargo/release/rdmadiag" \
		"$LAB"/tests/{rdma-fault,mpi-ring}
}

for_stock_kernel() {
	progress "Building the modules" "$LAB/modules.log" "$TOP/scripts/build/kbuild.sh" "$TOP" "$STOCK_MODULES"
	build_tests KERNELRELEASE="$(cat "$KERNEL/release")" CONFIG_DEBUG_INFO_BTF_MODULES= \
		PRODUCT="$STOCK_MODULES" "$1"
	mapfile -t modules < <(sed "s|^|$STOCK_MODULES/|; s/o$/ko/" "$STOCK_MODULES/modules.order")
	stage "${modules[@]}"
}

for_grafted_kernel() (
	lock "$OBJTREE.lock"
	"$TOP/scripts/build/kernel.sh"
	# This kernel has a siw of its own.
	mkdir -p "$LAB/tests"
	cp "$OBJTREE/drivers/infiniband/sw/siw/siw.ko" "$LAB/tests/"
	build_tests LLVM="$CLANG" PRODUCT="$OBJTREE/drivers/infiniband/diag" basics
	progress "Building the deliberate faults" "$LAB/faulty.log" make -C "$OBJTREE" LLVM="$CLANG" \
		M="$TOP/tests/fixtures/faulty" MO="$LAB/faulty" modules
	mapfile -t modules < <(sed "s|^|$OBJTREE/|; s/o$/ko/" "$OBJTREE/modules.order")
	stage "${modules[@]}" "$LAB"/faulty/*.ko
)

# What a rustc that is killed leaves in its cache may not link.
stop_early_build() {
	local group

	for group in $(jobs -pr); do
		! kill -- "-$group" 2>/dev/null || rm -rf "$OUT"/cargo/release/incremental/rdmadiag-* || true
	done
}

lock "$OUT/lock"
# Much of Kbuild's Rust runs on one core, so the tool is built beside it.
# It has a process group: rustc must not outlive cargo.
set -m
nice -n 19 "${CARGO_BUILD[@]}" </dev/null >/dev/null 2>&1 9>&- &
set +m
trap stop_early_build EXIT
"$TOP/scripts/setup/kernel.sh"
"$TOP/scripts/setup/mlx5.sh"
"$TOP/scripts/setup/middleware.sh"
if [ "$LAB_KERNEL" = stock ]; then
	for_stock_kernel "$1"
else
	for_grafted_kernel
fi
if grep -q '^CONFIG_MLX5_INFINIBAND=' "$OBJTREE/.config"; then
	progress "Building the model of a ConnectX" "$OUT/mlx5-model.log" \
		cargo build --manifest-path "$TOP/tests/fixtures/mlx5/Cargo.toml" --locked --release
fi
