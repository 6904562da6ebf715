// SPDX-License-Identifier: GPL-2.0

//! How each fault is caused.
//!
//! None can reach another job: every key is one that this process registered, and a peer that is
//! gone keeps its QP number.

use crate::{
    fabric::verbs::Memory,
    model::{
        selftest::Fault,
        verbs::{Opcode, QpType},
    },
};

/// Which key a request has for a buffer.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Key {
    Valid,
    Deregistered,
    /// Of a region in another protection domain.
    WrongPd,
    /// Of a region that may only be read, and only locally.
    NoAccess,
}

/// What the responder does about the request.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Responder {
    /// It has a receive of this length, with this key.
    Receives(u32, Key),
    NoReceive,
    /// Its QP allows no remote access.
    NoAccess,
    /// Its QP has been reset.
    Gone,
}

pub struct Recipe {
    pub kind: QpType,
    pub opcode: Opcode,
    pub lkey: Key,
    pub rkey: Key,
    /// Of the remote address, from the start of the responder's memory.
    pub offset: u32,
    pub responder: Responder,
}

/// Fits the smallest MTU, and is too long for a device to put into a completion.
const LENGTH: u32 = 200;
pub const RECEIVE_LENGTH: u32 = 1024;

impl Recipe {
    pub fn of(fault: Fault) -> Self {
        use {Fault::*, Opcode::*};
        let opcode = match fault {
            Healthy | PeerGone | WriteBadRkey | WriteOutOfBounds | WriteNotEnabled => RdmaWrite,
            WriteImmBadRkey => RdmaWriteWithImm,
            ReadBadRkey | ReadNotEnabled | ReadBadLkey => RdmaRead,
            AtomicBadRkey => AtomicFetchAndAdd,
            AtomicNotEnabled => AtomicCmpAndSwp,
            NoReceive | SendBadLkey | RecvTooSmall | RecvBadLkey | UdSendBadLkey
            | UdRecvBadLkey => Send,
        };
        Self {
            kind: match fault {
                UdSendBadLkey | UdRecvBadLkey => QpType::Ud,
                _ => QpType::Rc,
            },
            opcode,
            lkey: match fault {
                SendBadLkey | UdSendBadLkey => Key::WrongPd,
                ReadBadLkey => Key::NoAccess,
                _ => Key::Valid,
            },
            rkey: match fault {
                WriteBadRkey => Key::Deregistered,
                ReadBadRkey => Key::WrongPd,
                WriteImmBadRkey | AtomicBadRkey => Key::NoAccess,
                _ => Key::Valid,
            },
            offset: match fault {
                WriteOutOfBounds => Memory::SIZE - LENGTH / 2,
                _ => 64,
            },
            responder: match fault {
                PeerGone => Responder::Gone,
                NoReceive => Responder::NoReceive,
                WriteNotEnabled | ReadNotEnabled | AtomicNotEnabled => Responder::NoAccess,
                RecvTooSmall => Responder::Receives(LENGTH / 2, Key::Valid),
                RecvBadLkey | UdRecvBadLkey => {
                    Responder::Receives(RECEIVE_LENGTH / 2, Key::WrongPd)
                }
                _ => Responder::Receives(RECEIVE_LENGTH / 2, Key::Valid),
            },
        }
    }

    pub fn is_atomic(&self) -> bool {
        matches!(
            self.opcode,
            Opcode::AtomicCmpAndSwp | Opcode::AtomicFetchAndAdd
        )
    }

    pub fn length(&self) -> u32 {
        if self.is_atomic() {
            8
        } else {
            LENGTH
        }
    }
}
