// SPDX-License-Identifier: GPL-2.0

//! The lines of a file that may be larger than memory.

use super::compression::damage;
use anyhow::Result;
use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::{BufRead, BufReader, Read};

/// Gives the number and the text of each line that is not empty. LF, CRLF and CR all end one.
///
/// A line of more than about `longest` bytes comes in pieces.
pub fn each(
    source: impl Read,
    longest: usize,
    mut each: impl FnMut(u64, &str) -> Result<()>,
) -> Result<()> {
    let source = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    let mut source = BufReader::with_capacity(64 << 10, source);
    let (mut line, mut number, mut after_cr) = (Vec::new(), 1, false);
    loop {
        let block = source.fill_buf().map_err(damage)?;
        let (at_end, end) = (block.is_empty(), memchr::memchr2(b'\n', b'\r', block));
        line.extend_from_slice(&block[..end.unwrap_or(block.len())]);
        let (ending, taken) = end.map_or((None, block.len()), |end| (Some(block[end]), end + 1));
        source.consume(taken);

        after_cr &= line.is_empty();
        if !line.is_empty() && (ending.is_some() || at_end || line.len() > longest) {
            each(number, &line.to_str_lossy())?;
            line.clear();
        }
        match ending {
            Some(ending) => {
                number += u64::from(!(after_cr && ending == b'\n'));
                after_cr = ending == b'\r';
            }
            None if at_end => return Ok(()),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_ending_counts_as_one_line() {
        let mut seen = String::new();
        let add = |number, line: &str| {
            seen += &format!("{number}{line} ");
            Ok(())
        };
        super::each("\u{feff}a\r\nb\rc\n\r\n\ne".as_bytes(), 9, add).unwrap();
        assert_eq!(seen, "1a 2b 3c 6e ");
    }
}
