// SPDX-License-Identifier: GPL-2.0

//! The words of libibverbs and the codes of mlx5, as statuses, events and opcodes.

use crate::model::{
    log::Symptom,
    verbs::{AsyncEvent, Opcode},
};

/// What `ibv_wc_status_str()` gives for the statuses that today's devices have.
const STATUSES: [(&str, u32); 16] = [
    ("local length error", 1),
    ("local QP operation error", 2),
    ("local protection error", 4),
    ("Work Request Flushed Error", 5),
    ("memory management operation error", 6),
    ("bad response error", 7),
    ("local access error", 8),
    ("remote invalid request error", 9),
    ("remote access error", 10),
    ("remote operation error", 11),
    ("transport retry counter exceeded", 12),
    ("RNR retry counter exceeded", 13),
    ("aborted error", 16),
    ("fatal error", 19),
    ("response timeout error", 20),
    ("general error", 21),
];

/// What `ibv_event_type_str()` gives for the events that are failures.
const EVENTS: [(&str, AsyncEvent); 5] = [
    ("local work queue catastrophic error", AsyncEvent::QpFatal),
    (
        "invalid request local work queue error",
        AsyncEvent::QpReqErr,
    ),
    (
        "local access violation work queue error",
        AsyncEvent::QpAccessErr,
    ),
    ("local catastrophic error", AsyncEvent::DeviceFatal),
    ("port error", AsyncEvent::PortErr),
];

pub const GENERAL_ERROR: u32 = 21;

/// Reads the status that `text` begins with.
pub fn status(text: &str) -> Option<Symptom> {
    let known = STATUSES.iter().find(|(words, _)| text.starts_with(words));
    known.map(|&(_, number)| Symptom::Status(number))
}

/// Reads the event that `text` begins with.
pub fn event(text: &str) -> Option<Symptom> {
    let known = EVENTS.iter().find(|(words, _)| text.starts_with(words));
    known.map(|(_, event)| Symptom::Event(event.clone()))
}

/// Returns the status that mlx5's drivers make of a CQE's syndrome.
pub fn of_syndrome(syndrome: u32) -> Option<u32> {
    Some(match syndrome {
        0x01 | 0x02 | 0x04..=0x06 => syndrome,
        0x10..=0x16 => syndrome - 0x10 + 7,
        0x22 => 16,
        _ => return None,
    })
}

/// Reads the opcode of an mlx5 send WQE.
pub fn of_wqe(opcode: u32) -> Option<Opcode> {
    Some(match opcode {
        0x01 => Opcode::SendWithInv,
        0x08 => Opcode::RdmaWrite,
        0x09 => Opcode::RdmaWriteWithImm,
        0x0a => Opcode::Send,
        0x0b => Opcode::SendWithImm,
        0x10 => Opcode::RdmaRead,
        0x11 => Opcode::AtomicCmpAndSwp,
        0x12 => Opcode::AtomicFetchAndAdd,
        0x14 | 0x15 => Opcode::Atomic,
        0x18 => Opcode::BindMw,
        // It registers, binds and invalidates alike.
        0x25 => Opcode::Other("UMR".into()),
        _ => return None,
    })
}
