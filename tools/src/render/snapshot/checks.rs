// SPDX-License-Identifier: GPL-2.0

//! Requests that this end refused, check by check.

use super::phrases::{self, access, hex, or, when, Advice, FROM_NEWER_KERNEL};
use crate::{
    model::{
        snapshot::{Check, Facts, Refusal},
        verbs::QpType,
    },
    render::words::optional,
};

/// "An incoming SEND of 512 bytes from 192.0.2.1 (QP 17)".
pub(super) fn subject(facts: &Facts, refusal: &Refusal) -> String {
    let of = format!(" of {}", when(refusal.partial, "at least "));
    format!(
        "An incoming {}{} from {}",
        or(refusal.operation.as_ref(), "request"),
        optional(&of, refusal.length, " bytes"),
        phrases::peer(&facts.peer()),
    )
}

pub(super) fn verdict(facts: &Facts, refusal: &Refusal) -> String {
    let fate = match &facts.failure {
        Some(failure) if !failure.fatal => "was dropped, and the QP carries on",
        _ => "was refused",
    };
    format!(
        "{} {fate}: {}.",
        subject(facts, refusal),
        reason(facts, refusal)
    )
}

fn reason(facts: &Facts, refusal: &Refusal) -> String {
    use Check::*;
    let attributes = &facts.attributes;
    let (payload, mtu) = (or(refusal.payload, "?"), or(attributes.mtu, "?"));
    let mtus_differ = |packet| {
        format!("the two ends' MTUs differ: {packet} carried {payload} bytes, and this QP's MTU is {mtu}")
    };
    match &refusal.check {
        ReceiveTooSmall => format!(
            "the posted receive is too small{}{}",
            optional(", at ", refusal.posted_length, " bytes"),
            when(
                facts.kind == QpType::Ud,
                " (a datagram needs 40 for its header, counted here)"
            ),
        ),
        NoReceivePosted => "no receive was posted, and iWARP cannot ask the sender to wait".into(),
        BadReceiveEntry => "the next receive has more segments than its queue allows".into(),
        MtuMismatch => mtus_differ("a full packet"),
        PacketExceedsMtu => mtus_differ("its one packet"),
        BadLastPacket => {
            format!("its last packet carried {payload} bytes, where 1 to the MTU of {mtu} may come")
        }
        QpAccessDenied => format!(
            "this QP's access flags allow only {}",
            access(attributes.access_flags.unwrap_or(0))
        ),
        NoResponderResources => {
            let depth = attributes.max_dest_rd_atomic.filter(|_| !facts.iwarp);
            let depth = optional(" (max_dest_rd_atomic is ", depth, ")");
            format!("this QP has no room for another read or atomic{depth}")
        }
        MisalignedAtomic => format!(
            "its address{} is not a multiple of 8",
            optional(" ", hex(refusal.address), "")
        ),
        MemoryFault => {
            "no fault was found with its key, but the driver did not get at the memory".into()
        }
        MissingFirstPacket => "it continues a message that was never begun".into(),
        MissingLastPacket => "it came before the last packet of the message under way".into(),
        RequestTooLong => "it is for more than 2 GiB".into(),
        WriteLengthMismatch => format!(
            "its packet of {payload} bytes, or its padding, does not fit the length that it \
             announced"
        ),
        AtomicWriteLength => "an atomic write must be of exactly 8 bytes".into(),
        BadDdpVersion => "it has an unknown DDP version".into(),
        BadRdmapVersion => "it has an unknown RDMAP version".into(),
        BadOpcode => format!("its opcode, {}, is unknown", or(refusal.wire_opcode, "?")),
        BadQueueNumber => "it names the wrong untagged queue".into(),
        BadMessageSequence => "it has the wrong message sequence number".into(),
        BadMessageOffset => "it does not carry on where the frame before it ended".into(),
        ShortFrame => "it is shorter than its own header".into(),
        BadReadResponse => "it does not fit any read that this end has made".into(),
        ProtocolViolation => "it came in an order, or with a payload, that iWARP forbids".into(),
        BadCrc => "its CRC is wrong".into(),
        check @ (Key | Other(_)) => format!("it failed the check \"{check}\""),
    }
}

pub(super) fn advice(check: &Check) -> Advice {
    use Check::*;
    let (guess, step) = match check {
        ReceiveTooSmall => (
            "The two ends disagree on the largest message.",
            "Post receives as large as the largest message.",
        ),
        NoReceivePosted => (
            "The receiver fell behind, or posted its receives after connecting.",
            "Post receives before accepting, and let the sender know how many there are.",
        ),
        BadReceiveEntry => (
            "Something in the process has overwritten the receive queue.",
            "Look for a stray write in the process, for example with AddressSanitizer.",
        ),
        MtuMismatch | PacketExceedsMtu => (
            "Each end took the MTU of its own port, and the interfaces' MTUs differ.",
            "Give both ends the same path_mtu, no larger than either port's active_mtu.",
        ),
        QpAccessDenied => (
            "A flag was left out of qp_access_flags; those of the memory region do not suffice.",
            "Add the flag for this operation when the QP is moved to INIT.",
        ),
        NoResponderResources => (
            "The connection was set up with fewer responder resources than the peer's initiator \
             depth.",
            "Raise max_dest_rd_atomic, or responder_resources with rdma_cm.",
        ),
        MisalignedAtomic => (
            "The target is in a packed structure, or at an odd offset.",
            "Align the target of an atomic to 8 bytes.",
        ),
        MemoryFault => (
            "An on-demand region was unmapped, or the region changed at that moment.",
            "Check that the memory was mapped for as long as it was registered.",
        ),
        BadCrc => (
            "The data was damaged on the way, or the sender changed its buffer while it was being \
             sent.",
            "Look at the interfaces' error counters, and at when the sender uses its buffers \
             again.",
        ),
        BadLastPacket | MissingFirstPacket | MissingLastPacket | RequestTooLong
        | WriteLengthMismatch | AtomicWriteLength | BadDdpVersion | BadRdmapVersion | BadOpcode
        | BadQueueNumber | BadMessageSequence | BadMessageOffset | ShortFrame | BadReadResponse
        | ProtocolViolation => (
            "The sender is faulty, or something else writes into this connection.",
            "Capture the traffic, and look at the packets before this one.",
        ),
        // A record with the check `Key` also has the key, which then gives the cause.
        Key | Other(_) => return FROM_NEWER_KERNEL,
    };
    Advice { guess, step }
}
