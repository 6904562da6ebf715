// SPDX-License-Identifier: GPL-2.0

//! The tool's only parser of the ring's wording. `tests/wording` runs it on what the kernel's own
//! code writes.
//!
//! An event is known by its first words. What a later release appends to it is passed over.

use crate::{
    model::{
        ring::{Event, Message, Queue, Request, Subject},
        verbs::WcStatus,
    },
    source::fields::unescape,
};

/// On words this short, a loop is faster than `split_once`.
#[inline(always)]
fn split_word(text: &str) -> (&str, &str) {
    match text.bytes().position(|byte| byte == b' ') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, ""),
    }
}

/// Returns the first word without any comma after it, and what follows its space.
#[inline(always)]
fn word(text: &str) -> (&str, &str) {
    let (word, rest) = split_word(text);
    (word.strip_suffix(',').unwrap_or(word), rest)
}

/// Reads a decimal number and the space after it.
#[inline(always)]
fn leading_number(text: &str) -> Option<(u32, &str)> {
    let mut value = 0_u64;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'0'..=b'9' if at < 10 => value = value * 10 + u64::from(byte - b'0'),
            b' ' if at != 0 => return Some((value.try_into().ok()?, &text[at + 1..])),
            _ => break,
        }
    }
    None
}

/// Returns what follows `verb`, if that starts with an opcode.
#[inline(always)]
fn opcode_after<'a>(text: &'a str, verb: &str) -> Option<&'a str> {
    let rest = text.strip_prefix(verb)?;
    rest.bytes().next()?.is_ascii_uppercase().then_some(rest)
}

/// Returns one of SDP's posts from its type on. Later SDP logged them in the second way.
#[inline(always)]
fn sdp_post(text: &str) -> Option<&str> {
    let later = || {
        text.strip_prefix("TX: ")
            .filter(|rest| rest.starts_with("SDP_MID_"))
    };
    text.strip_prefix("post_send mid = ").or_else(later)
}

#[inline(always)]
fn of_sdp(text: &str) -> Option<Event> {
    if text.starts_with("Created") {
        Some(Event::SdpCreated)
    } else if text.starts_with("tx completion") {
        Some(Event::SdpCompleted)
    } else {
        let data = sdp_post(text)?.starts_with("SDP_MID_DATA");
        Some(Event::SdpPosted { data })
    }
}

/// Reads a completion from its opcode on.
#[inline(always)]
fn completion(text: &str) -> Option<Event> {
    let rest = split_word(text).1;
    Some(Event::Completion(match rest.starts_with("SUCCESS ") {
        true => WcStatus::Success,
        false => word(rest).0.parse().ok()?,
    }))
}

/// Splits `-110, no answer came in time` into the number and the reason.
fn status_and_reason(text: &str) -> Option<(i32, Option<String>)> {
    let (status, reason) = word(text);
    let reason = (!reason.is_empty()).then(|| unescape(reason));
    Some((status.parse().ok()?, reason))
}

fn modify_failed(text: &str) -> Option<Event> {
    let (state, rest) = match text.strip_prefix("to ").map(word) {
        Some((state, rest)) => (state.parse().ok(), rest),
        None => (None, text),
    };
    let (errno, reason) = status_and_reason(rest.strip_prefix("failed: ")?)?;
    let neighbour = reason
        .as_ref()
        .and_then(|why| why.strip_prefix("neighbour "));
    Some(Event::ModifyFailed {
        state,
        errno,
        neighbour: neighbour.and_then(|rest| word(rest).0.parse().ok()),
        reason,
    })
}

fn gid_change(text: &str) -> Option<Event> {
    let (change, rest) = word(leading_number(text)?.1);
    let address = word(rest).0.parse().ok()?;
    match change {
        "added" => Some(Event::GidAdded(address)),
        "removed" => Some(Event::GidRemoved(address)),
        _ => None,
    }
}

/// Reads all but the posts and completions of a QP.
fn control_event(subject: Subject, mut text: &str) -> Option<Event> {
    if let Subject::Port(_) | Subject::Queue(_) | Subject::Mr(_) = subject {
        text = leading_number(split_word(text).1)?.1;
    }
    let (first, rest) = word(text);
    Some(match (subject, first) {
        (Subject::Qp(_), "created") => Event::QpCreated,
        (Subject::Qp(_), "state") => {
            let (state, rest) = word(rest.strip_prefix("-> ")?);
            Event::QpState {
                state: state.parse().ok()?,
                by_driver: rest.starts_with("by the driver"),
            }
        }
        (Subject::Qp(_), "modify") => modify_failed(rest)?,
        (Subject::Qp(_), "destroyed") => Event::QpDestroyed,
        (Subject::Qp(_), "error") if rest.ends_with(", found in its CQ") => {
            Event::ErrorFound(word(rest).0.parse().ok()?)
        }
        (Subject::Qp(_), "error") => Event::WorkFailed(word(rest).0.parse().ok()?),
        (Subject::Qp(_), "error:") => match rest {
            _ if rest.starts_with("refused the peer's request") => Event::RequestRefused,
            _ if rest.starts_with("completion lost to a full CQ") => Event::CqOverrun,
            _ => Event::OtherError,
        },
        (Subject::Qp(_) | Subject::Connection, "cm") => {
            let (event, rest) = word(rest);
            let (status, reason) = status_and_reason(rest.strip_prefix("status ")?)?;
            Event::Cm {
                event: event.parse().ok()?,
                status,
                reason,
            }
        }
        (_, "event") => Event::Async(word(rest).0.parse().ok()?),
        (Subject::Device, "completion") => completion(rest)?,
        (Subject::Device, "mad") => Event::Mad,
        (Subject::Mr(_), "registered") => Event::MrRegistered,
        (Subject::Mr(_), "deregistered") => Event::MrDeregistered,
        (Subject::Port(_), "gid") => gid_change(rest)?,
        (Subject::Port(_), "netdev") if split_word(rest).1.starts_with("mtu ") => Event::MtuChanged,
        _ => return None,
    })
}

#[inline(always)]
fn qp(text: &str) -> Option<(u32, &str)> {
    leading_number(text.strip_prefix("qp ")?)
}

/// Reads the subject after a device's name, if that is no QP.
fn on_device(text: &str) -> Option<Subject> {
    let (first, rest) = split_word(text);
    let number = leading_number(rest).map(|(number, _)| number);
    match first {
        "port" => number.map(Subject::Port),
        "queue" => number.map(Subject::Queue),
        "mr" => number.map(Subject::Mr),
        "cm" => Some(Subject::Connection),
        "event" | "completion" | "mad" => Some(Subject::Device),
        _ => None,
    }
}

/// Returns the device and the subject of a message, and its text after the device and the QP.
#[inline(always)]
pub fn split(whole: &str) -> (&str, Subject, &str) {
    let (device, rest) = split_word(whole);
    if let Some((qpn, text)) = qp(rest) {
        return (device, Subject::Qp(qpn), text);
    }
    match on_device(rest) {
        Some(subject) => (device, subject, rest),
        // A connection has no device until its address is resolved.
        None if device == "cm" => ("", Subject::Connection, whole),
        None => ("", Subject::None, whole),
    }
}

/// Reads the text that [`split`] left.
#[inline(always)]
pub fn event(subject: Subject, text: &str) -> Event {
    if let Subject::Qp(_) = subject {
        if let Some(request) = opcode_after(text, "post ") {
            let is_recv = request.starts_with("RECV");
            return Event::Post {
                queue: if is_recv { Queue::Recv } else { Queue::Send },
                signalled: !request.ends_with(" unsignalled"),
            };
        }
        if let Some(request) = opcode_after(text, "completion ") {
            return completion(request).unwrap_or(Event::Other);
        }
    }
    match subject {
        Subject::None => Event::Other,
        _ => control_event(subject, text).unwrap_or(Event::Other),
    }
}

/// Reads the message of one line.
#[inline(always)]
pub fn parse(whole: &str) -> Message<'_> {
    if let Some(event) = of_sdp(whole) {
        return Message {
            device: "",
            subject: Subject::None,
            event,
            text: whole,
        };
    }
    let (device, subject, text) = split(whole);
    Message {
        device,
        subject,
        event: event(subject, text),
        text,
    }
}

/// Returns how a post describes its request. That is empty for any other message.
pub fn request<'a>(message: &Message<'a>) -> Request<'a> {
    let text = opcode_after(message.text, "post ").or_else(|| sdp_post(message.text));
    let text = text.unwrap_or_default();
    Request {
        name: word(text).0,
        text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::verbs::{AsyncEvent, CmEvent};

    fn meaning(text: &str) -> (&str, Subject, Event) {
        let message = parse(text);
        (message.device, message.subject, message.event)
    }

    #[test]
    fn a_device_may_be_absent_or_be_called_cm() {
        let event = || Event::Cm {
            event: CmEvent::AddrError,
            status: -19,
            reason: Some("a, b".into()),
        };
        for (start, device, subject) in [
            ("", "", Subject::Connection),
            ("cm ", "cm", Subject::Connection),
            ("cm qp 3 ", "cm", Subject::Qp(3)),
        ] {
            let text = format!("{start}cm ADDR_ERROR status -19, a, b");
            assert_eq!(meaning(&text), (device, subject, event()));
        }
    }

    #[test]
    fn what_a_later_release_writes_keeps_its_subject() {
        let newer = Event::Async(AsyncEvent::Other("NEWER".into()));
        for (text, subject, event) in [
            ("d qp 1 migrated", Subject::Qp(1), Event::Other),
            ("d qp 1 destroyed, late", Subject::Qp(1), Event::QpDestroyed),
            ("d qp 1 error: on fire", Subject::Qp(1), Event::OtherError),
            ("d port 2 speed 400", Subject::Port(2), Event::Other),
            ("d event NEWER", Subject::Device, newer),
        ] {
            assert_eq!(meaning(text), ("d", subject, event));
        }
    }

    #[test]
    fn other_modules_messages_are_about_nothing() {
        for text in [
            "",
            "event X",
            "my port is up",
            "d qp 4294967296 destroyed",
            "é qp é",
        ] {
            assert_eq!(meaning(text), ("", Subject::None, Event::Other), "{text}");
        }
    }

    #[test]
    fn a_flush_or_a_close_is_no_error() {
        for (text, expected) in [
            ("error RETRY_EXC_ERR (12), shown as a flush", true),
            ("error: refused the peer's request", true),
            ("error: completion lost to a full CQ", true),
            ("event QP_REQ_ERR", true),
            ("error WR_FLUSH_ERR (5)", false),
            ("event COMM_EST", false),
            ("state -> ERR", false),
        ] {
            let event = parse(&format!("d qp 1 {text}")).event;
            assert_eq!(event.is_qp_error(), expected, "{text}");
        }
    }
}
