// SPDX-License-Identifier: GPL-2.0

//! One line of a log, and who wrote it when.

use super::{
    pattern::part,
    time::{self, Stamp},
};
use crate::{
    model::log::{Dating, Details, Library, Message, Origin, Symptom, Writer},
    source::prefix::{self, Prefix},
};
use regex::Captures;
use std::sync::Arc;

pub struct Line<'a> {
    pub text: &'a str,
    pub file: &'a Arc<str>,
    pub number: u64,
    pub written_ns: u64,
}

/// Who wrote a line, and when.
#[derive(Clone)]
pub struct Head {
    pub writer: Writer,
    pub origin: Origin,
}

impl Head {
    pub fn says(self, symptom: Symptom, details: Details) -> Message {
        Message {
            origin: self.origin,
            writer: self.writer,
            symptom,
            details,
        }
    }
}

impl Line<'_> {
    /// Reads the prefixes of what begins at `start`.
    pub fn prefix(&self, start: usize) -> Prefix {
        let (mut prefix, rest) = prefix::split(&self.text[..start]);
        // Before other words, "Error: " looks just like a prefix of pdsh.
        prefix.host = (prefix.host).filter(|_| rest.trim().is_empty() || prefix.time.is_some());
        prefix
    }

    /// Reads the prefixes before a match, and its own `host`, `pid` and `time`.
    ///
    /// Its own host counts first, since a launcher's journal holds the lines of other hosts too.
    pub fn head(&self, library: Library, own: &Captures) -> Head {
        let prefix = self.prefix(own.get(0).map_or(0, |whole| whole.start()));
        let host = own.name("host").map(|host| host.as_str()).or(prefix.host);
        let time = own.name("time").map(|time| time.as_str()).or(prefix.time);
        let stamp = time.and_then(|time| time::parse(time, self.written_ns));
        let Stamp { span, dating } = stamp.unwrap_or(Stamp {
            span: [0, self.written_ns],
            dating: Dating::Missing,
        });
        Head {
            writer: Writer {
                host: host.map(Into::into),
                rank: prefix.rank,
                pid: part(own, "pid"),
            },
            origin: Origin {
                library,
                file: self.file.clone(),
                line: self.number,
                count: 1,
                earliest_ns: span[0],
                latest_ns: span[1],
                dating,
            },
        }
    }
}
