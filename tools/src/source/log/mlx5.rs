// SPDX-License-Identifier: GPL-2.0

//! The error CQEs that libmlx5 and the kernel's mlx5_ib dump: a heading, and four rows of 16 bytes.

use super::{
    codes,
    line::{Head, Line},
    pattern::{part, pattern, DEVICE},
};
use crate::{
    model::{
        log::{Details, Library, Message, Symptom},
        verbs::Opcode,
    },
    source::prefix::HOST,
};
use foldhash::HashMap;
use std::collections::VecDeque;

/// The opcodes of a CQE.
const REQUESTER_ERROR: u32 = 13;
const RESPONDER_ERROR: u32 = 14;
/// A row that comes later than this many lines after the last heading is of something else.
const REACH: u64 = 4096;

pattern!(USER, "mlx5: (?<host>{HOST}): got completion with error:");
pattern!(
    KERNEL,
    r"(?:infiniband |mlx5_warn:)?(?<device>{DEVICE}): ?dump_cqe:[0-9]+:\(pid [0-9]+\): (?:WC error: (?<status>[0-9]+),|dump error cqe)"
);
pattern!(
    ROW,
    "(?:cqe_dump: )?00000030:(?<bytes>(?: [[:xdigit:]]{{2}}){{16}})$|(?<words>[[:xdigit:]]{{8}}(?: [[:xdigit:]]{{8}}){{3}})$"
);

struct Heading {
    head: Head,
    device: Option<String>,
    status: Option<u32>,
}

/// The dumps that are under way behind one prefix.
#[derive(Default)]
struct Open {
    headings: VecDeque<Heading>,
    /// Whether they are of several hosts or devices, so that a row may be of any.
    mixed: bool,
}

#[derive(Default)]
pub struct Reader {
    /// By the host and the rank of the prefix.
    open: HashMap<(Option<String>, Option<u32>), Open>,
    /// Those whose rows never came.
    bare: Vec<Heading>,
    waiting: usize,
    last_line: u64,
}

/// Reads the last row of a CQE, if it is one of an error.
fn decode(row: &str) -> Option<(u32, Details)> {
    let row = u128::from_str_radix(&row.replace(' ', ""), 16).ok()?;
    let field = |byte: u32, bytes: u32| (row << (8 * byte) >> (128 - 8 * bytes)) as u32;
    let details = Details {
        vendor_error: Some(field(6, 1)),
        qpn: Some(field(9, 3)),
        opcode: match field(15, 1) >> 4 {
            REQUESTER_ERROR => codes::of_wqe(field(8, 1)),
            RESPONDER_ERROR => Some(Opcode::Recv),
            _ => return None,
        },
        ..Details::default()
    };
    Some((codes::of_syndrome(field(7, 1))?, details))
}

/// Returns the host and the rank that the prefixes before `start` give.
fn key(line: &Line, start: usize) -> (Option<String>, Option<u32>) {
    let prefix = line.prefix(start);
    (prefix.host.map(Into::into), prefix.rank)
}

impl Reader {
    pub fn heading(&mut self, line: &Line) -> Option<()> {
        let user = USER
            .captures(line.text)
            .map(|found| (Library::Libmlx5, found));
        let (library, found) =
            user.or_else(|| Some((Library::Kernel, KERNEL.captures(line.text)?)))?;
        let heading = Heading {
            head: line.head(library, &found),
            device: part(&found, "device"),
            status: part(&found, "status").filter(|&status| status != 0),
        };
        let open = self
            .open
            .entry(key(line, found.get(0)?.start()))
            .or_default();
        open.mixed |= open.headings.back().is_some_and(|last| {
            (&last.head.writer, &last.device) != (&heading.head.writer, &heading.device)
        });
        open.headings.push_back(heading);
        (self.waiting, self.last_line) = (self.waiting + 1, line.number);
        Some(())
    }

    /// Returns the message that this line completes.
    pub fn row(&mut self, line: &Line) -> Option<Message> {
        if line.number - self.last_line > REACH {
            (self.bare).extend(self.open.drain().flat_map(|(_, open)| open.headings));
        }
        let found = (!self.open.is_empty()).then(|| ROW.captures(line.text))??;
        let (status, mut details) = decode(found.name("bytes").or(found.name("words"))?.as_str())?;
        let key = key(line, found.get(0)?.start());
        let open = self.open.get_mut(&key)?;
        let fits = |heading: &Heading| heading.status.is_none_or(|told| told == status);
        let at = open.headings.iter().take(64).position(fits)?;
        let Heading {
            mut head, device, ..
        } = open.headings.remove(at)?;
        match open.mixed {
            true => head.writer.host.clone_from(&key.0),
            false => details.device = device,
        }
        if open.headings.is_empty() {
            self.open.remove(&key);
        }
        self.waiting -= 1;
        Some(head.says(Symptom::Status(status), details))
    }

    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// Returns what the headings whose rows are missing say by themselves.
    pub fn rest(self) -> impl Iterator<Item = Message> {
        let open = self.open.into_values().flat_map(|open| open.headings);
        self.bare.into_iter().chain(open).filter_map(|heading| {
            let details = Details {
                device: heading.device,
                ..Details::default()
            };
            Some(heading.head.says(Symptom::Status(heading.status?), details))
        })
    }
}
