// SPDX-License-Identifier: GPL-2.0

//! What the selftest needs to know of the host, besides the records.

use super::ring::STATS;
use anyhow::{ensure, Result};
use std::{fs, path::Path};

const CONTROL: &str = "/proc/net/sdpprf_control";

pub fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into()
}

/// Reads a file that only the initial network namespace has, from any.
fn read_in_initial_namespace(path: &str) -> Option<String> {
    let of_init = || fs::read_to_string(path.replacen("/proc/", "/proc/1/", 1));
    fs::read_to_string(path).or_else(|_| of_init()).ok()
}

/// Fails if the next failure of a QP would freeze the ring, and so hide a later, real one.
pub fn require_no_pending_freeze() -> Result<()> {
    let has = |text: &str, word| text.split_whitespace().any(|other| other == word);
    let [Some(control), Some(stats)] = [CONTROL, STATS].map(read_in_initial_namespace) else {
        ensure!(
            !Path::new("/sys/module/sdpprf").exists(),
            "cannot read {CONTROL} to see whether the ring would freeze: run this on the host"
        );
        return Ok(());
    };
    ensure!(
        !has(&control, "freeze=1") || has(&stats, "frozen=1"),
        "the selftest's failures would freeze the ring: \
         run echo freeze=0 >{CONTROL}, and set it to 1 again afterwards"
    );
    Ok(())
}
