// SPDX-License-Identifier: GPL-2.0

//! Compiles the shim over libibverbs.

const SHIM: &str = "src/ping/verbs.c";

fn main() {
    println!("cargo::rerun-if-changed={SHIM}");
    cc::Build::new().file(SHIM).compile("verbs_shim");
    println!("cargo::rustc-link-lib=ibverbs");
}
