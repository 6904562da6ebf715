// SPDX-License-Identifier: GPL-2.0

//! Copies of other modules' sites, which their records refer to by ID.
//!
//! An entry is filled in at its site's first message, from any context, and never changes. Sites
//! that are equal share one, so reloading a module takes no more.

use crate::event::Kind;
use core::sync::atomic::{
    AtomicBool, AtomicU64, AtomicU8,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::prelude::*;
use prf::{format::MAX_FORMAT, Signature};

/// The number of IDs, those of our own events included.
pub(crate) const IDS: usize = 2048;
const SITES: usize = IDS - Kind::END as usize;
const MAX_FUNCTION: usize = 48;
/// How many entries a site tries before it gives up.
const PROBES: usize = 128;

/// Text that is padded with NULs.
struct Bytes<const N: usize>([AtomicU8; N]);

impl<const N: usize> Default for Bytes<N> {
    fn default() -> Self {
        Self([const { AtomicU8::new(0) }; N])
    }
}

impl<const N: usize> Bytes<N> {
    fn store(&self, text: &[u8]) {
        for (to, from) in self.0.iter().zip(text) {
            to.store(*from, Relaxed);
        }
    }

    fn load(&self) -> [u8; N] {
        core::array::from_fn(|i| self.0.get(i).map_or(0, |byte| byte.load(Relaxed)))
    }
}

#[derive(Default)]
struct Entry {
    /// The hash of the site; 0 while the entry is free.
    key: AtomicU64,
    signature: AtomicU64,
    line: AtomicU64,
    complete: AtomicBool,
    function: Bytes<MAX_FUNCTION>,
    format: Bytes<MAX_FORMAT>,
}

/// A copy of an entry.
pub(crate) struct Site {
    pub(crate) signature: Signature,
    pub(crate) line: u32,
    pub(crate) function: support::text::Name<MAX_FUNCTION>,
    pub(crate) format: support::text::Name<MAX_FORMAT>,
}

pub(crate) struct Sites(KVVec<Entry>);

/// FNV-1a. Sites come from modules, so nobody is trying to make two collide.
fn key(site: &prf_sink::Site<'_>) -> u64 {
    let (signature, line) = (site.signature.0.to_ne_bytes(), site.line.to_ne_bytes());
    let parts = [&signature[..], &line, site.function, &[0], site.format];
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    parts
        .into_iter()
        .flatten()
        .fold(0xcbf2_9ce4_8422_2325, mix)
        .max(1)
}

impl Sites {
    pub(crate) const BYTES: usize = SITES * size_of::<Entry>();

    pub(crate) fn new() -> Result<Self> {
        let mut entries = KVVec::with_capacity(SITES, GFP_KERNEL)?;
        for _ in 0..SITES {
            entries.push(Entry::default(), GFP_KERNEL)?;
        }
        Ok(Self(entries))
    }

    /// Returns the ID of `site`, or [`None`] if there is no room for it.
    pub(crate) fn register(&self, site: &prf_sink::Site<'_>) -> Option<u16> {
        let key = key(site);
        let (index, entry) = (0..PROBES).find_map(|n| {
            let index = ((key >> 32) as usize).wrapping_add(n) % SITES;
            let entry = self.0.get(index)?;
            let found = entry.key.compare_exchange(0, key, Relaxed, Relaxed);
            (found.is_ok() || found == Err(key)).then_some((index, entry))
        })?;
        // Whoever claimed it may have been interrupted by us. Both then store the same bytes.
        if !entry.complete.load(Acquire) {
            entry.signature.store(site.signature.0, Relaxed);
            entry.line.store(site.line.into(), Relaxed);
            entry.function.store(site.function);
            entry.format.store(site.format);
            entry.complete.store(true, Release);
        }
        Kind::END.checked_add(index as u16)
    }

    pub(crate) fn get(&self, id: u16) -> Option<Site> {
        let entry = self.0.get(usize::from(id.checked_sub(Kind::END)?))?;
        entry.complete.load(Acquire).then(|| Site {
            signature: Signature(entry.signature.load(Relaxed)),
            line: entry.line.load(Relaxed) as u32,
            function: support::text::Name(entry.function.load()),
            format: support::text::Name(entry.format.load()),
        })
    }
}
