// SPDX-License-Identifier: GPL-2.0

//! Many texts in little memory. Records are so alike that a few together shrink to a tenth.

use flate2::{bufread::DeflateDecoder, write::DeflateEncoder, Compression};
use std::{
    cell::RefCell,
    io::{self, Write},
    ops::Range,
};

const BLOCK_BYTES: usize = 64 << 10;
/// So many blocks are kept unpacked, for files that are read side by side.
const CACHED: usize = 61;

pub struct Place {
    block: usize,
    bytes: Range<u32>,
}

pub struct Packed {
    blocks: Vec<Box<[u8]>>,
    /// The block after those.
    open: String,
    cache: RefCell<[Option<(usize, String)>; CACHED]>,
}

impl Default for Packed {
    fn default() -> Self {
        Self {
            blocks: Vec::new(),
            open: String::new(),
            cache: [const { None }; CACHED].into(),
        }
    }
}

impl Packed {
    pub fn add(&mut self, text: &str) -> io::Result<Place> {
        if self.open.len() >= BLOCK_BYTES {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(2));
            encoder.write_all(self.open.as_bytes())?;
            self.blocks.push(encoder.finish()?.as_slice().into());
            self.open.clear();
        }
        let offset = |text: &str| u32::try_from(text.len()).map_err(io::Error::other);
        let start = offset(&self.open)?;
        self.open.push_str(text);
        Ok(Place {
            block: self.blocks.len(),
            bytes: start..offset(&self.open)?,
        })
    }

    pub fn get(&self, place: &Place) -> io::Result<Box<str>> {
        let bytes = place.bytes.start as usize..place.bytes.end as usize;
        let Some(packed) = self.blocks.get(place.block) else {
            return Ok(self.open[bytes].into());
        };
        let slot = &mut self.cache.borrow_mut()[place.block % CACHED];
        let text = match slot.take() {
            Some((block, text)) if block == place.block => text,
            _ => io::read_to_string(DeflateDecoder::new(&packed[..]))?,
        };
        Ok(slot.insert((place.block, text)).1[bytes].into())
    }
}
