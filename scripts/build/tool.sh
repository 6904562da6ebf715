#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build rdmadiag into build/ with the host's own toolchain, so that it runs on this host.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

command -v cargo >/dev/null || die "cargo is not installed; rdmadiag needs Rust 1.85 or later"
command -v cc >/dev/null || die "Cargo has no linker: install gcc"

cargo build --manifest-path "$TOP/tools/Cargo.toml" --locked --release --target-dir "$OUT/host"
install -D "$OUT/host/release/rdmadiag" "$TOP/build/rdmadiag"
say "The tool is $TOP/build/rdmadiag"
