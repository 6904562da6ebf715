// SPDX-License-Identifier: GPL-2.0

//! The warnings of NCCL's IB transport, from 2.3 on, and of the plugins that began as copies of it.

use super::{
    codes,
    line::{Head, Line},
    pattern::{address, field, part, pattern, ADDRESS, DEVICE},
};
use crate::{
    model::{
        log::{Control, Details, Library, Message, Symptom},
        verbs::{Opcode, WcStatus},
    },
    source::prefix::HOST,
};
use regex::Captures;
use std::net::IpAddr;

const NET: &str = "NET/[A-Z/]+ ?: ?";

pattern!(HEAD, r"(?<host>{HOST}):(?<pid>[0-9]+):[0-9]+ \[-?[0-9]+\] ");
pattern!(
    COMPLETION,
    r"{NET}Got completion (?:from peer (?<peer>[^ <%]*)[^ <]*(?:<(?<port>[0-9]+)>)? )?with (?:error |status=)(?:[A-Z_]+\()?(?<status>[1-9][0-9]*)[,) ]"
);
pattern!(VENDOR, "vendor[ _]err[ =]([0-9]+)");
pattern!(REQUEST, r"(?: \(|req_type=)(Send|Recv|Flush)");
pattern!(LOCAL, "(?:localGid|local GID) ({ADDRESS})(?:[ ,]|$)");
pattern!(REMOTE, "(?:remoteGids? ?|remote GID )({ADDRESS})(?: |$)");
pattern!(HCA, " hca ({DEVICE})");
pattern!(
    EVENT,
    "{NET}(?:(?<device>{DEVICE}):(?<port>[0-9]+) )?(?:Got )?(?:non-fatal )?async [^:]*: (?<event>.*)"
);
pattern!(QPN, " qpn=([0-9]+)");
pattern!(
    MODIFY,
    "Call to ibv_modify_qp failed with (?<errno>[0-9]+) [^,]*, on dev (?<device>{DEVICE}):(?<port>[0-9]+), curr state [A-Z]+, next state (?<state>[A-Z]+),"
);
pattern!(
    OWN,
    "(?:Bootstrap ?: Using |; OOB )(?:\\[0\\])?[^ :]+:({ADDRESS})[%<]"
);

/// PyTorch repeats the last warning without NCCL's own start.
fn head(line: &Line, message: &Captures) -> Head {
    let before = &line.text[..message.get(0).map_or(0, |whole| whole.start())];
    let own = HEAD.captures_iter(before).last();
    line.head(Library::Nccl, own.as_ref().unwrap_or(message))
}

/// Reads what a host says of itself at `NCCL_DEBUG=INFO`.
pub fn name(line: &Line) -> Option<(IpAddr, String)> {
    let address = address(&OWN, line.text)?;
    Some((address, part(&HEAD.captures(line.text)?, "host")?))
}

fn gids(text: &str) -> Details {
    Details {
        source: address(&LOCAL, text),
        destination: address(&REMOTE, text),
        ..Details::default()
    }
}

fn completion(line: &Line) -> Option<Message> {
    let found = COMPLETION.captures(line.text)?;
    let (status, text) = (part(&found, "status")?, &line.text[found.get(0)?.end()..]);
    let name = WcStatus::of_number(status);
    let of_send =
        name.is_remote() || matches!(name, WcStatus::RetryExcErr | WcStatus::RnrRetryExcErr);
    let request = field::<String>(&REQUEST, text);
    let mut details = Details {
        device: field(&HCA, text),
        vendor_error: field(&VENDOR, text),
        // A failed completion's own opcode and length are whatever was on the stack.
        opcode: match request.as_deref() {
            Some("Send") => Some(Opcode::RdmaWrite),
            // A receiver writes to the sender where its buffer is.
            Some("Recv") if of_send => Some(Opcode::RdmaWrite),
            Some("Flush") => Some(Opcode::RdmaRead),
            _ => None,
        },
        control: part(&found, "peer").map(|address: IpAddr| Control {
            address: address.to_canonical(),
            port: part(&found, "port"),
        }),
        ..gids(text)
    };
    // A flush reads from this host's own GPU, by a QP that is connected to itself.
    if request.as_deref() == Some("Flush") {
        (details.control, details.destination) = (None, None);
    }
    Some(head(line, &found).says(Symptom::Status(status), details))
}

fn event(line: &Line) -> Option<Message> {
    let found = EVENT.captures(line.text)?;
    let details = Details {
        device: part(&found, "device"),
        port: part(&found, "port"),
        qpn: field(&QPN, line.text),
        ..Details::default()
    };
    Some(head(line, &found).says(codes::event(&found["event"])?, details))
}

fn modify(line: &Line) -> Option<Message> {
    // It may yet succeed.
    let found = (MODIFY.captures(line.text)).filter(|_| !line.text.contains(", retrying "))?;
    let symptom = Symptom::ModifyFailed {
        state: part(&found, "state")?,
        errno: part(&found, "errno")?,
    };
    let details = Details {
        device: part(&found, "device"),
        port: part(&found, "port"),
        ..gids(line.text)
    };
    Some(head(line, &found).says(symptom, details))
}

pub fn message(line: &Line) -> Option<Message> {
    (completion(line).or_else(|| event(line))).or_else(|| modify(line))
}
