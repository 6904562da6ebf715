// SPDX-License-Identifier: GPL-2.0

//! Undoing gzip, xz and zstd as a stream, within limits. Streams may be joined end to end.

use anyhow::{anyhow, Error};
use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::{
    errors::{FrameDecoderError, ReadFrameHeaderError},
    BlockDecodingStrategy, FrameDecoder,
};
use std::{
    cell::Cell,
    io::{self, BufRead, BufReader, ErrorKind, Read},
};
use xz4rust::{XzDecoder, XzError, DICT_SIZE_MIN, DICT_SIZE_PROFILE_9};

pub const CUT_OFF: &str = "it is cut off: copy it again";
/// Enough to tell any format by, and one block of tar.
pub const START_BYTES: u64 = 512;
const BUFFER_BYTES: usize = 64 << 10;
/// What `zstd --ultra -20` uses. The decoder's buffer may grow to twice that.
const MAX_WINDOW_BYTES: usize = 32 << 20;

/// A reader that fails past a limit, where `Take` would seem to end.
pub struct Limited<'a, R> {
    pub inner: R,
    pub left: &'a Cell<u64>,
    pub complaint: String,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        let refuse = || io::Error::new(ErrorKind::FileTooLarge, self.complaint.clone());
        self.left.set(left.ok_or_else(refuse)?);
        Ok(count)
    }
}

pub fn too_large(what: &str, limit: u64) -> String {
    format!("{what} is larger than the limit of {} MiB", limit >> 20)
}

/// Says what an error of a decoder, or of an archive's reader, means for the file.
pub fn damage(error: io::Error) -> Error {
    let text = error.to_string();
    match error.kind() {
        _ if error.raw_os_error().is_some() => error.into(),
        ErrorKind::FileTooLarge => anyhow!(text),
        ErrorKind::UnexpectedEof => anyhow!(CUT_OFF),
        // tar tells of that only in words.
        _ if text.contains("EOF") || text.contains("entire block") => anyhow!(CUT_OFF),
        _ => anyhow!("it is damaged ({text:.200}): copy it again, as binary"),
    }
}

/// Returns the start of `source`, and a reader of all of it.
pub fn look_ahead(mut source: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    source.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(source)))
}

/// Passes over zeros, and returns how many there were.
pub fn skip_zeros(source: &mut impl BufRead) -> io::Result<u64> {
    let mut total = 0;
    loop {
        let zeros = source.fill_buf()?.iter().take_while(|&&byte| byte == 0);
        match zeros.count() {
            0 => return Ok(total),
            count => {
                source.consume(count);
                total += count as u64;
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Xz,
    Zstd,
}

impl Compression {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            // pzstd begins with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// Returns what `source` holds: itself, if it is not compressed.
pub fn unpacked<'a>(source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (start, source) = look_ahead(source)?;
    let Some(compression) = Compression::of(&start) else {
        return Ok(Box::new(source));
    };
    let source = BufReader::with_capacity(BUFFER_BYTES, source);
    Ok(match compression {
        Compression::Gzip => Box::new(MultiGzDecoder::new(source)),
        Compression::Xz => Box::new(Xz {
            source,
            decoder: XzDecoder::in_heap_with_alloc_dict_size(DICT_SIZE_MIN, DICT_SIZE_PROFILE_9),
            ended: false,
        }),
        Compression::Zstd => Box::new(Zstd {
            source,
            frame: None,
        }),
    })
}

fn needs_memory(program: &str) -> io::Error {
    let text = format!("unpacking it takes too much memory: do that first, with {program} -d");
    io::Error::new(ErrorKind::FileTooLarge, text)
}

/// The crate's own reader stops after one stream, and loses what follows.
struct Xz<R> {
    source: R,
    decoder: Box<XzDecoder<'static>>,
    ended: bool,
}

impl<R: BufRead> Read for Xz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            if self.ended {
                skip_zeros(&mut self.source)?;
                self.decoder.reset();
            }
            let step = match self.source.fill_buf()? {
                [] if self.ended => break,
                [] => return Err(ErrorKind::UnexpectedEof.into()),
                input => self.decoder.decode(input, buffer),
            };
            let step = step.map_err(|error| match error {
                XzError::DictionaryTooLarge(_) => needs_memory("xz"),
                error => io::Error::other(error),
            })?;
            self.source.consume(step.input_consumed());
            self.ended = step.is_end_of_stream();
            if step.output_produced() != 0 {
                return Ok(step.output_produced());
            }
        }
        Ok(0)
    }
}

/// The crate's own reader stops after one frame, and checks neither its sum nor its window.
struct Zstd<R> {
    source: R,
    frame: Option<FrameDecoder>,
}

/// Finds the failed read, if any, beneath the decoder's error.
fn zstd_error(error: FrameDecoderError) -> io::Error {
    let error = Error::new(error);
    match error.root_cause().downcast_ref::<io::Error>() {
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()),
        None => io::Error::other(error),
    }
}

impl<R: BufRead> Zstd<R> {
    fn begin_frame(&mut self) -> io::Result<()> {
        use {FrameDecoderError::ReadFrameHeaderError as Header, ReadFrameHeaderError::SkipFrame};

        let mut frame = FrameDecoder::new();
        match frame.init(&mut self.source) {
            Ok(()) => self.frame = Some(frame),
            Err(Header(SkipFrame { length, .. })) => {
                let mut skipped = self.source.by_ref().take(length.into());
                if io::copy(&mut skipped, &mut io::sink())? != u64::from(length) {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
            }
            Err(error) => return Err(zstd_error(error)),
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Nothing comes out of a frame until its window is full.
        let mut held = 0;
        loop {
            match &mut self.frame {
                None if self.source.fill_buf()?.is_empty() => return Ok(0),
                None => self.begin_frame()?,
                Some(frame) if frame.can_collect() != 0 => return frame.read(buffer),
                Some(frame) if frame.is_finished() => {
                    let stored = frame.get_checksum_from_data();
                    if stored.is_some() && stored != frame.get_calculated_checksum() {
                        return Err(io::Error::other("its checksum does not match"));
                    }
                    (self.frame, held) = (None, 0);
                }
                Some(_) if held > MAX_WINDOW_BYTES => return Err(needs_memory("zstd")),
                Some(frame) => {
                    const STEP: usize = 1 << 20;
                    let step = BlockDecodingStrategy::UptoBytes(STEP);
                    (frame.decode_blocks(&mut self.source, step)).map_err(zstd_error)?;
                    held += STEP;
                }
            }
        }
    }
}
