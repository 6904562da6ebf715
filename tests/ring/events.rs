// SPDX-License-Identifier: GPL-2.0

//! The Rust half of `bench.c`.

use prf::{prf, Ports, Token};

#[no_mangle]
extern "C" fn prf_bench_nothing(_: *const u8, _: u32, _: u32) {}

#[no_mangle]
extern "C" fn prf_bench_ours(buffer: *const u8, length: u32, credits: u32) {
    prf!(
        Ports::NONE,
        Token::of(buffer),
        "post_send mid = SDP_MID_DATA, len = {}, credits = {}",
        length,
        credits
    );
}

#[no_mangle]
extern "C" fn prf_bench_ours_text(buffer: *const u8, _: u32, credits: u32) {
    let (buffer, name) = (Token::of(buffer), "SDP_MID_DATA");
    prf!(
        Ports::NONE,
        buffer,
        "post_send mid = {}, credits = {}",
        name,
        credits
    );
}
