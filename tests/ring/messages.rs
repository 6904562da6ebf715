// SPDX-License-Identifier: GPL-2.0

//! The Rust half of `test.c`.

use core::fmt::{self, Write};
use kernel::prelude::*;
use prf::{prf, Ports, Token};

struct Expected(KVec<u8>);

impl Write for Expected {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let pushed = self.0.extend_from_slice(text.as_bytes(), GFP_KERNEL);
        pushed.map_err(|_| fmt::Error)
    }
}

macro_rules! both {
    ($format:literal $(, $argument:expr)*) => {
        prf!($format $(, $argument)*);
        let mut expected = Expected(KVec::new());
        let _ = write!(expected, $format $(, $argument)*);
        prf!("{}", expected.0[..]);
    };
}

/// One site with a signature for each `T`.
fn generic<T: prf::Argument + fmt::Display>(value: T) {
    both!("generic {}", value);
}

#[no_mangle]
extern "C" fn prf_test_formats() {
    both!("plain, 100% {{braces}}");
    both!("{} {} {} {}", -5i8, i32::MIN, u64::MAX, isize::MIN);
    both!(
        "{:x} {:X} {:#x} {:#010x} {:#b} {:#o}",
        -1i16,
        0xbeefu32,
        0,
        255,
        5u8,
        8
    );
    both!(
        "[{:5}] [{:<5}] [{:05}] [{:+}] [{:+05}]",
        -42,
        42,
        -42,
        42u8,
        42
    );
    both!(
        "[{}] [{:6}] [{:>6}] [{:6}] {}",
        "",
        "left",
        "right",
        true,
        false
    );
    both!("post_send mid = {}, bufs = {}", "SDP_MID_DATA", 3usize);
    both!("{:255}|", 1);
    generic(-1);
    generic("text");
    generic(-2);
}

#[no_mangle]
extern "C" fn prf_test_pointer(buffer: *const u8) {
    let token = Token::of(buffer);
    let log = || prf!(Ports::new(1, 2), token, "{}", token);
    log();
}

/// # Safety
///
/// `text` points to `length` bytes.
#[no_mangle]
unsafe extern "C" fn prf_test_text(text: *const u8, length: usize) {
    // SAFETY: By this function's requirements.
    prf!("{}", unsafe { core::slice::from_raw_parts(text, length) });
}

/// # Safety
///
/// `text` points to `length` bytes.
#[no_mangle]
unsafe extern "C" fn prf_test_storm(id: u32, checksum: u64, text: *const u8, length: usize) {
    // SAFETY: By this function's requirements.
    let text = unsafe { core::slice::from_raw_parts(text, length) };
    let buffer = Token::new(u64::from(id >> 20) + 1);
    match text {
        [] => prf!(Ports::NONE, buffer, "storm {}  {:x}", id, checksum),
        _ => prf!(Ports::NONE, buffer, "storm {} {} {:x}", id, text, checksum),
    }
}
