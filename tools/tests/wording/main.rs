// SPDX-License-Identifier: GPL-2.0

//! The kernel's own code words each event here, and the tool's parser reads it back.
//!
//! Saved logs and older tools depend on the texts, so those are held fast too.

extern crate self as kernel;
extern crate self as rdma;
extern crate self as support;

#[allow(dead_code)]
#[path = "../../../rust/rdma/names.rs"]
mod names;
#[path = "../../../rust/sdpprf/reasons.rs"]
mod reasons;
#[allow(dead_code)]
mod stand_ins;
#[path = "../../../rust/sdpprf/wording.rs"]
mod wording;

use event::{Body, Extra, Kind, NO_NUMBER};
use rdmadiag::{
    model::{
        ring::{Event, Queue, Subject},
        verbs::{AsyncEvent, CmEvent, QpState, WcStatus},
    },
    source::ring::parse_message,
};
use stand_ins::{bindings, c_enum, error, event, text, transition};
use std::net::Ipv4Addr;
use strum::IntoEnumIterator;

const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 9);
/// A code that no enum has.
const NONE: u8 = 0xff;

fn padded<const N: usize>(name: &str) -> [u8; N] {
    std::array::from_fn(|at| *name.as_bytes().get(at).unwrap_or(&0))
}

/// An event as the ring holds it: its kind, number, code, detail and value.
type Record = (Kind, u32, u8, u8, i32);

fn written(device: &str, (kind, number, code, detail, value): Record) -> String {
    let body = Body {
        device: padded(device),
        number,
        value: value as u32,
        code,
        detail,
    };
    let (bytes, numbers) = match kind {
        Kind::Mtu => (padded("eth0"), [1500, 9000]),
        _ => (ADDRESS.to_ipv6_mapped().octets(), [0, NO_NUMBER]),
    };
    let mut text = String::new();
    wording::write(&mut text, kind, &body, &Extra { bytes, numbers }).unwrap();
    text
}

#[rustfmt::skip]
fn cases() -> Vec<(Record, &'static str, Subject, Event)> {
    use names::{CmEvent as Cm, CompletionOpcode, Event as Async, QpState as State, QpType, SendOpcode, Status};

    let qp = Subject::Qp(17);
    let state = |state, by_driver| Event::QpState { state, by_driver };
    let post = |queue, signalled| Event::Post { queue, signalled };
    let cm = |event, status, reason: Option<&str>| {
        Event::Cm { event, status, reason: reason.map(String::from) }
    };
    let not_modified = |state, errno, reason: &str, neighbour| {
        Event::ModifyFailed { state, errno, reason: Some(reason.into()), neighbour }
    };
    vec![
        ((Kind::Unknown, 0, 0, 0, 0),
            "a message from one site too many: reload sdpprf", Subject::None, Event::Other),
        ((Kind::Created, 17, QpType::Rc as u8, 1, 0),
            "rxe0 qp 17 created, RC user", qp, Event::QpCreated),
        ((Kind::Created, 17, QpType::Ud as u8, 0, 0),
            "rxe0 qp 17 created, UD kernel", qp, Event::QpCreated),
        ((Kind::Modified, 17, State::Rtr as u8, 0, 0),
            "rxe0 qp 17 state -> RTR", qp, state(QpState::Rtr, false)),
        ((Kind::NotModified, 17, State::Rtr as u8, 0, -110),
            "rxe0 qp 17 modify to RTR failed: -110, neighbour 192.0.2.9 did not resolve", qp,
            not_modified(Some(QpState::Rtr), -110, "neighbour 192.0.2.9 did not resolve", Some(ADDRESS.into()))),
        ((Kind::NotModified, 17, NONE, 0, -12),
            "rxe0 qp 17 modify failed: -12, out of memory", qp,
            not_modified(None, -12, "out of memory", None)),
        ((Kind::Destroyed, 17, 0, 0, 0),
            "rxe0 qp 17 destroyed", qp, Event::QpDestroyed),
        ((Kind::WorkFailed, 17, Status::RemAccessErr as u8, 0, 0),
            "rxe0 qp 17 error REM_ACCESS_ERR (10)", qp, Event::WorkFailed(WcStatus::RemAccessErr)),
        ((Kind::WorkFailed, 17, Status::RemAccessErr as u8, 0, 1),
            "rxe0 qp 17 error REM_ACCESS_ERR (10), found in its CQ", qp,
            Event::ErrorFound(WcStatus::RemAccessErr)),
        ((Kind::WorkFailed, 17, Status::RetryExcErr as u8, 1, 0),
            "rxe0 qp 17 error RETRY_EXC_ERR (12), shown as a flush", qp,
            Event::WorkFailed(WcStatus::RetryExcErr)),
        ((Kind::Refused, 17, 0, 0, 0),
            "rxe0 qp 17 error: refused the peer's request", qp, Event::RequestRefused),
        ((Kind::Dropped, 17, 0, 0, 0),
            "rxe0 qp 17 state -> ERR, by the driver", qp, state(QpState::Error, true)),
        ((Kind::Overrun, 17, 0, 0, 0),
            "rxe0 qp 17 error: completion lost to a full CQ", qp, Event::CqOverrun),
        ((Kind::Cm, 17, Cm::Established as u8, 0, 0),
            "rxe0 qp 17 cm ESTABLISHED status 0", qp, cm(CmEvent::Established, 0, None)),
        ((Kind::Cm, 17, Cm::Rejected as u8, 0, 8),
            "rxe0 qp 17 cm REJECTED status 8, nobody listens on that port", qp,
            cm(CmEvent::Rejected, 8, Some("nobody listens on that port"))),
        ((Kind::Cm, 0, Cm::AddrError as u8, 0, -110),
            "rxe0 cm ADDR_ERROR status -110, the neighbour did not resolve", Subject::Connection,
            cm(CmEvent::AddrError, -110, Some("the neighbour did not resolve"))),
        ((Kind::Cm, 0, Cm::AddrError as u8, 0, -101),
            "cm ADDR_ERROR status -101, there is no route", Subject::Connection,
            cm(CmEvent::AddrError, -101, Some("there is no route"))),
        ((Kind::QpEvent, 17, Async::QpFatal as u8, 0, 0),
            "rxe0 qp 17 event QP_FATAL", qp, Event::Async(AsyncEvent::QpFatal)),
        ((Kind::QueueEvent, 3, Async::CqErr as u8, 0, 0),
            "rxe0 queue 3 event CQ_ERR", Subject::Queue(3), Event::Async(AsyncEvent::CqErr)),
        ((Kind::PortEvent, 1, Async::PortErr as u8, 0, 0),
            "rxe0 port 1 event PORT_ERR", Subject::Port(1), Event::Async(AsyncEvent::PortErr)),
        ((Kind::PortEvent, 0, Async::DeviceFatal as u8, 0, 0),
            "rxe0 event DEVICE_FATAL", Subject::Device, Event::Async(AsyncEvent::DeviceFatal)),
        ((Kind::Registered, 4, 0, 0, 64),
            "rxe0 mr 4 registered, 64 bytes", Subject::Mr(4), Event::MrRegistered),
        ((Kind::Deregistered, 4, 0, 0, 64),
            "rxe0 mr 4 deregistered, 64 bytes", Subject::Mr(4), Event::MrDeregistered),
        ((Kind::GidAdded, 1, 0, 0, 2),
            "rxe0 port 1 gid 2 added 192.0.2.9", Subject::Port(1), Event::GidAdded(ADDRESS.into())),
        ((Kind::GidRemoved, 1, 0, 0, 2),
            "rxe0 port 1 gid 2 removed 192.0.2.9", Subject::Port(1), Event::GidRemoved(ADDRESS.into())),
        ((Kind::Mtu, 1, 0, 0, 0),
            "rxe0 port 1 netdev eth0 mtu 1500 -> 9000", Subject::Port(1), Event::MtuChanged),
        ((Kind::SendPosted, 17, SendOpcode::RdmaRead as u8, 1, 64),
            "rxe0 qp 17 post RDMA_READ 64 bytes", qp, post(Queue::Send, true)),
        ((Kind::SendPosted, 17, NONE, 0, 64),
            "rxe0 qp 17 post UNKNOWN 64 bytes unsignalled", qp, post(Queue::Send, false)),
        ((Kind::ReceivePosted, 17, 0, 0, 64),
            "rxe0 qp 17 post RECV 64 bytes", qp, post(Queue::Recv, true)),
        ((Kind::SendCompleted, 17, CompletionOpcode::RdmaRead as u8, Status::Success as u8, 64),
            "rxe0 qp 17 completion RDMA_READ SUCCESS 64 bytes", qp, Event::Completion(WcStatus::Success)),
        ((Kind::SendCompleted, NO_NUMBER, NONE, Status::LocLenErr as u8, 0),
            "rxe0 completion SEND LOC_LEN_ERR 0 bytes", Subject::Device, Event::Completion(WcStatus::LocLenErr)),
        ((Kind::ReceiveCompleted, 17, NONE, Status::WrFlushErr as u8, 0),
            "rxe0 qp 17 completion RECV WR_FLUSH_ERR 0 bytes", qp, Event::Completion(WcStatus::WrFlushErr)),
        ((Kind::MadSent, 1, 7, 3, 0x10),
            "rxe0 mad on port 1 sent, class 0x07 method 0x03 attribute 0x0010 status 0x0000",
            Subject::Device, Event::Mad),
        ((Kind::MadReceived, 1, 7, 3, 0xc_0010),
            "rxe0 mad on port 1 received, class 0x07 method 0x03 attribute 0x0010 status 0x000c",
            Subject::Device, Event::Mad),
        ((Kind::MadTimedOut, 1, 7, 3, 0x10),
            "rxe0 mad on port 1 timed out, class 0x07 method 0x03 attribute 0x0010 status 0x0000",
            Subject::Device, Event::Mad),
    ]
}

#[test]
fn every_kind_of_event_reads_back() {
    let mut kinds = Vec::from_iter(Kind::iter());
    for (record, expected, subject, event) in cases() {
        let device = if expected.starts_with("rxe0 ") {
            "rxe0"
        } else {
            ""
        };
        let text = written(device, record);
        assert_eq!(text, expected);
        let read = parse_message(&text);
        assert_eq!(
            (read.device, read.subject, read.event),
            (device, subject, event)
        );
        kinds.retain(|kind| *kind != record.0);
    }
    assert_eq!(kinds, [], "these have no case");
}

fn read_back(kind: Kind, code: u8) -> Event {
    parse_message(&written("rxe0", (kind, 17, code, 0, 0))).event
}

#[test]
fn the_tool_knows_each_name_that_the_kernel_writes() {
    for (kind, count) in [
        (Kind::Modified, names::QpState::ALL.len()),
        (Kind::WorkFailed, names::Status::ALL.len()),
        (Kind::Cm, names::CmEvent::ALL.len()),
        (Kind::QpEvent, names::Event::ALL.len()),
    ] {
        let is_known = |code: &usize| match read_back(kind, *code as u8) {
            Event::QpState { state, .. } => !matches!(state, QpState::Other(_)),
            Event::WorkFailed(status) => !matches!(status, WcStatus::Other(_)),
            Event::Cm { event, .. } => !matches!(event, CmEvent::Other(_)),
            Event::Async(event) => !matches!(event, AsyncEvent::Other(_)),
            other => panic!("{other:?}"),
        };
        // The first code past the kernel's list is written as UNKNOWN.
        assert_eq!((0..).find(|code| !is_known(code)), Some(count), "{kind:?}");
    }
}

#[test]
fn the_same_events_are_fatal_to_a_qp() {
    for &event in names::Event::ALL {
        let read = read_back(Kind::QpEvent, event as u8);
        assert_eq!(read.is_qp_error(), event.is_fatal_to_qp(), "{event}");
    }
}
