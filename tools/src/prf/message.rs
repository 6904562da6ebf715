// SPDX-License-Identifier: GPL-2.0

//! What the messages of sdpprf and of SDP mean.

/// A work queue.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Queue {
    Send,
    Recv,
}

/// A work request, as it is posted.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// From the opcode on.
    pub text: &'a [u8],
    pub queue: Queue,
    pub signalled: bool,
}

/// What happened to a QP.
#[derive(Clone, Copy)]
pub enum OnQp<'a> {
    Created,
    Destroyed,
    /// Holds the new state.
    State(&'a [u8]),
    Post(Request<'a>),
    Completion {
        status: &'a [u8],
    },
    Other,
}

#[derive(Clone, Copy)]
pub enum Message<'a> {
    /// SDP made a buffer to send.
    Created,
    /// SDP posted a buffer. Holds the text from its message type on.
    Posted(&'a [u8]),
    /// SDP saw a send complete.
    Completed,
    /// Holds `DEV qp N`, and what it means.
    Qp(&'a [u8], OnQp<'a>),
    Other,
}

pub const DATA: &[u8] = b"SDP_MID_DATA";
pub const SUCCESS: &[u8] = b"SUCCESS";
pub const RESET: &[u8] = b"RESET";

/// Returns the text before the first space, and that after it.
#[inline]
pub fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    match text.iter().position(|&byte| byte == b' ') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, &[]),
    }
}

/// Returns the opcode or state that `text` starts with.
pub fn name(text: &[u8]) -> &[u8] {
    let word = split_word(text).0;
    word.strip_suffix(b",").unwrap_or(word)
}

impl<'a> OnQp<'a> {
    #[inline]
    fn parse(text: &'a [u8]) -> Self {
        if let Some(text @ [b'A'..=b'Z', ..]) = text.strip_prefix(b"post ") {
            let is_recv = text.starts_with(b"RECV");
            Self::Post(Request {
                text,
                queue: if is_recv { Queue::Recv } else { Queue::Send },
                signalled: !text.ends_with(b" unsignalled"),
            })
        } else if let Some(text @ [b'A'..=b'Z', ..]) = text.strip_prefix(b"completion ") {
            let status = name(split_word(text).1);
            Self::Completion { status }
        } else if let Some(text) = text.strip_prefix(b"state -> ") {
            Self::State(name(text))
        } else if text.starts_with(b"created,") {
            Self::Created
        } else if text.starts_with(b"destroyed") {
            Self::Destroyed
        } else {
            Self::Other
        }
    }
}

impl<'a> Message<'a> {
    #[inline]
    pub fn parse(text: &'a [u8]) -> Self {
        if text.starts_with(b"Created") {
            return Self::Created;
        }
        if text.starts_with(b"tx completion") {
            return Self::Completed;
        }
        if let Some(mid) = text.strip_prefix(b"post_send mid = ") {
            return Self::Posted(mid);
        }
        // Later SDP logged its posts so.
        if text.starts_with(b"TX: SDP_MID_") {
            return Self::Posted(&text[b"TX: ".len()..]);
        }
        let Some(from_number) = split_word(text).1.strip_prefix(b"qp ") else {
            return Self::Other;
        };
        let digits = from_number
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        match &from_number[digits..] {
            [b' ', rest @ ..] if digits != 0 => {
                Self::Qp(&text[..text.len() - rest.len() - 1], OnQp::parse(rest))
            }
            _ => Self::Other,
        }
    }
}
