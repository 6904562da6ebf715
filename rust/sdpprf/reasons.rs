// SPDX-License-Identifier: GPL-2.0

//! Why a modify or a connection failed, in words.

use crate::event::{Extra, NO_GRH, NO_NUMBER};
use core::{
    fmt::{self, Write},
    net::Ipv6Addr,
};
use kernel::{
    bindings::{
        EADDRNOTAVAIL, ECONNREFUSED, ECONNRESET, EHOSTUNREACH, EINVAL, ENETUNREACH, ENODEV, ENOMEM,
        EPERM, ETIMEDOUT,
    },
    error::Error,
};
use rdma::{
    names::{CmEvent, QpState, QpType},
    transition::Mask,
};

/// The reasons of InfiniBand's reject message, from 1 on.
const REJECTS: [&str; 35] = [
    "the peer has no QP to spare",
    "the peer has no EE context to spare",
    "the peer is out of resources",
    "the peer timed out",
    "the peer does not support the request",
    "the peer does not know this connection",
    "the peer does not know this instance of the connection",
    "nobody listens on that port",
    "the peer does not take this transport",
    "the peer still has an old connection with this QP",
    "the peer has no such reliable datagram channel",
    "the peer refuses the GID",
    "the peer refuses the LID",
    "the peer refuses the service level",
    "the peer refuses the traffic class",
    "the peer refuses the hop limit",
    "the peer refuses the packet rate",
    "the peer refuses the alternate GID",
    "the peer refuses the alternate LID",
    "the peer refuses the alternate service level",
    "the peer refuses the alternate traffic class",
    "the peer refuses the alternate hop limit",
    "the peer refuses the alternate packet rate",
    "the peer points to another port and connection manager",
    "the peer points to another port",
    "the peer refuses the path MTU",
    "the peer cannot serve that many reads and atomics",
    "the peer's application said no",
    "the peer refuses the RNR retry count",
    "the connection ID is in use already",
    "the peer does not speak this version of the protocol",
    "the peer refuses the flow label",
    "the peer refuses the alternate flow label",
    "for a reason that is reserved",
    "the peer does not support a vendor's option",
];

fn is_error(status: i32, code: u32) -> bool {
    status < 0 && status.unsigned_abs() == code
}

fn errno(out: &mut impl Write, errno: i32) -> fmt::Result {
    let is = |code: u32| is_error(errno, code);
    let words = [
        (ETIMEDOUT, "no answer came in time"),
        (
            ECONNREFUSED,
            "nobody listens on that port, or the peer's application said no",
        ),
        (ECONNRESET, "the peer reset the connection"),
        (ENETUNREACH, "there is no route"),
        (EHOSTUNREACH, "the host is unreachable"),
        (ENODEV, "no RDMA device serves that route"),
        (EADDRNOTAVAIL, "the source address is not available"),
        (ENOMEM, "out of memory"),
        (EPERM, "not permitted"),
        (EINVAL, "an attribute's value is not valid"),
    ];
    match words.into_iter().find(|entry| is(entry.0)) {
        Some((_, words)) => out.write_str(words),
        None if (-4095..0).contains(&errno) => write!(out, "{:?}", Error::from_errno(errno)),
        None => out.write_str("for a reason of the driver's own"),
    }
}

/// Appends the meaning of an event's status, if it has one.
pub(crate) fn cm(out: &mut impl Write, event: Option<CmEvent>, status: i32) -> fmt::Result {
    match (event, status) {
        (Some(CmEvent::AddrError), _) if is_error(status, ETIMEDOUT) => {
            out.write_str(", the neighbour did not resolve")
        }
        (Some(CmEvent::Rejected), 1..) => {
            let words = REJECTS.get((status as usize).wrapping_sub(1));
            write!(
                out,
                ", {}",
                words.unwrap_or(&"for a reason that is not defined")
            )
        }
        (_, ..=-1) => out.write_str(", ").and_then(|()| errno(out, status)),
        _ => Ok(()),
    }
}

/// Writes why `ib_modify_qp` gave `error`.
pub(crate) fn modify(
    out: &mut impl Write,
    error: i32,
    state: Option<QpState>,
    kind: Option<QpType>,
    extra: &Extra,
) -> fmt::Result {
    let (peer, [mask, empty_gid]) = (Ipv6Addr::from(extra.bytes), extra.numbers);
    let (routed, peer) = (!peer.is_unspecified(), peer.to_canonical());
    let is = |code: u32| is_error(error, code);
    match (state, kind) {
        _ if empty_gid == NO_GRH => out.write_str("the port needs a GRH, and is_global is 0"),
        _ if empty_gid != NO_NUMBER => write!(out, "there is no source GID at index {empty_gid}"),
        _ if routed && is(ETIMEDOUT) => write!(out, "neighbour {peer} did not resolve"),
        _ if routed && (is(ENETUNREACH) || is(EHOSTUNREACH)) => write!(out, "no route to {peer}"),
        (Some(state), Some(kind)) if is(EINVAL) && kind != QpType::Driver => {
            invalid(out, Mask(mask), kind, state)
        }
        _ => errno(out, error),
    }
}

/// The core does not keep a QP's state, so this goes by the states from which the mask would do.
fn invalid(out: &mut impl Write, mask: Mask, kind: QpType, to: QpState) -> fmt::Result {
    use QpState::*;

    let usual = match to {
        Reset | Error => {
            let fits = mask.is_valid_for(kind, Rts, to);
            return out.write_str(if fits {
                "the driver refused"
            } else {
                "it takes no attributes"
            });
        }
        Init => Reset,
        Rtr => Init,
        Rts => Rtr,
        Sqd | Sqe => Rts,
    };
    let fix = mask.correction(kind, usual, to);
    let from = [usual, to, Sqd]
        .into_iter()
        .find(|&from| mask.is_valid_for(kind, from, to));

    match (from, fix) {
        (Some(from), _) => write!(out, "the QP is not in {from}, or a value is not valid"),
        (None, Some(wrong)) => {
            out.write_str("the mask")?;
            wrong.iter().enumerate().try_for_each(|(n, attribute)| {
                let and = if n == 0 { "" } else { " and" };
                let verb = if mask.0 & attribute as u32 == 0 {
                    "lacks"
                } else {
                    "must not have"
                };
                write!(out, "{and} {verb} {attribute}")
            })
        }
        (None, None) => write!(out, "the mask {:#x} does not fit that change", mask.0),
    }
}
