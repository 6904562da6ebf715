// SPDX-License-Identifier: GPL-2.0

//! Carrying datagrams to one peer and back.

use anyhow::Result;
use rustix::rand::{getrandom, GetRandomFlags};
use std::{io, os::fd::AsFd};

pub struct Received {
    /// The number of the queue pair that sent it, or `None` if that is not on the peer.
    pub peer_qpn: Option<u32>,
    pub payload: Vec<u8>,
}

/// Its descriptor is readable when there may be something to receive.
pub trait Link: AsFd {
    /// Returns the ID for a new transaction.
    fn tid(&mut self) -> io::Result<u64> {
        random()
    }

    fn send(&mut self, qpn: u32, payload: &[u8]) -> Result<()>;

    /// Called after the descriptor was readable, before [`Link::receive`].
    fn woken(&mut self) {}

    /// Returns the next datagram, without waiting.
    fn receive(&mut self) -> Result<Option<Received>>;
}

pub fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
