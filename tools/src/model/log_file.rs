// SPDX-License-Identifier: GPL-2.0

//! All that was found in one log.

use super::{log::Message, panic::Panic};
use std::net::IpAddr;

#[derive(Default)]
pub struct Log {
    pub file: String,
    /// In the order of their lines.
    pub messages: Vec<Message>,
    /// What hosts say of themselves: an address that their peers know them by, and their name.
    pub names: Vec<(IpAddr, String)>,
    pub panics: Vec<Panic>,
}

impl Log {
    /// About how much memory it takes, with all that is made of it.
    pub fn bytes(&self) -> usize {
        let panics: usize = self.panics.iter().map(Panic::bytes).sum();
        4096 * self.messages.len() + 512 * self.names.len() + panics
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty() && self.panics.is_empty()
    }
}
