// SPDX-License-Identifier: GPL-2.0

//! The text of the module's own events.

use crate::{
    event::{Body, Extra, Kind, NO_NUMBER},
    reasons,
};
use core::{
    fmt::{self, Write},
    net::Ipv6Addr,
};
use rdma::names::{CmEvent, CompletionOpcode, Event, QpState, QpType, SendOpcode, Status};
use support::text::Name;

fn name<T: TryFrom<u32>>(code: u8, name: fn(T) -> &'static str) -> &'static str {
    T::try_from(code.into()).map_or("UNKNOWN", name)
}

/// Writes the device, and what on it the event is about.
fn subject(out: &mut impl Write, kind: Kind, body: &Body) -> fmt::Result {
    use Kind::*;

    let (device, number) = (Name(body.device), body.number);
    if !device.as_bytes().is_empty() {
        write!(out, "{device} ")?;
    }
    match kind {
        PortEvent | Cm if number == 0 => Ok(()),
        SendCompleted | ReceiveCompleted if number == NO_NUMBER => Ok(()),
        QueueEvent => write!(out, "queue {number} "),
        Registered | Deregistered => write!(out, "mr {number} "),
        PortEvent | GidAdded | GidRemoved | Mtu => write!(out, "port {number} "),
        MadSent | MadReceived | MadTimedOut => write!(out, "mad on port {number} "),
        _ => write!(out, "qp {number} "),
    }
}

pub(crate) fn write(out: &mut impl Write, kind: Kind, body: &Body, extra: &Extra) -> fmt::Result {
    let &Body {
        code,
        detail,
        value,
        ..
    } = body;
    let address = Ipv6Addr::from(extra.bytes).to_canonical();
    let completion = |out: &mut dyn Write, queue| {
        let opcode =
            CompletionOpcode::try_from(u32::from(code)).map_or(queue, CompletionOpcode::name);
        let status = name(detail, Status::name);
        write!(out, "completion {opcode} {status} {value} bytes")
    };
    let mad = |out: &mut dyn Write, verb| {
        let (status, attribute) = (value >> 16, value & 0xffff);
        write!(out, "{verb}, class {code:#04x} method {detail:#04x} ")?;
        write!(out, "attribute {attribute:#06x} status {status:#06x}")
    };

    if kind == Kind::Unknown {
        return out.write_str("a message from one site too many: reload sdpprf");
    }
    subject(out, kind, body)?;
    match kind {
        Kind::Unknown => Ok(()),
        Kind::Created => {
            let owner = if detail != 0 { "user" } else { "kernel" };
            write!(out, "created, {} {owner}", name(code, QpType::name))
        }
        Kind::Modified => write!(out, "state -> {}", name(code, QpState::name)),
        Kind::NotModified => {
            let state = QpState::try_from(u32::from(code)).ok();
            match state {
                Some(state) => write!(out, "modify to {state}")?,
                None => out.write_str("modify")?,
            }
            write!(out, " failed: {}, ", value as i32)?;
            reasons::modify(
                out,
                value as i32,
                state,
                u32::from(detail).try_into().ok(),
                extra,
            )
        }
        Kind::Destroyed => out.write_str("destroyed"),
        Kind::WorkFailed => {
            let how = match (detail, value) {
                (0, 0) => "",
                (0, _) => ", found in its CQ",
                _ => ", shown as a flush",
            };
            write!(out, "error {} ({code}){how}", name(code, Status::name))
        }
        Kind::Refused => out.write_str("error: refused the peer's request"),
        Kind::Dropped => out.write_str("state -> ERR, by the driver"),
        Kind::Overrun => out.write_str("error: completion lost to a full CQ"),
        Kind::Cm => {
            write!(
                out,
                "cm {} status {}",
                name(code, CmEvent::name),
                value as i32
            )?;
            reasons::cm(out, u32::from(code).try_into().ok(), value as i32)
        }
        Kind::QpEvent | Kind::QueueEvent | Kind::PortEvent => {
            write!(out, "event {}", name(code, Event::name))
        }
        Kind::Registered => write!(out, "registered, {} bytes", body.wide()),
        Kind::Deregistered => write!(out, "deregistered, {} bytes", body.wide()),
        Kind::GidAdded => write!(out, "gid {value} added {address}"),
        Kind::GidRemoved => write!(out, "gid {value} removed {address}"),
        Kind::Mtu => {
            let (netdev, [before, after]) = (Name(extra.bytes), extra.numbers);
            write!(out, "netdev {netdev} mtu {before} -> {after}")
        }
        Kind::SendPosted => {
            let quiet = if detail == 0 { " unsignalled" } else { "" };
            write!(
                out,
                "post {} {value} bytes{quiet}",
                name(code, SendOpcode::name)
            )
        }
        Kind::ReceivePosted => write!(out, "post RECV {value} bytes"),
        Kind::SendCompleted => completion(out, "SEND"),
        Kind::ReceiveCompleted => completion(out, "RECV"),
        Kind::MadSent => mad(out, "sent"),
        Kind::MadReceived => mad(out, "received"),
        Kind::MadTimedOut => mad(out, "timed out"),
    }
}
