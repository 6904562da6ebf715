// SPDX-License-Identifier: GPL-2.0

//! Requests that this end refused. The cause is the name of the check.

use super::Diagnosis;
use crate::snap::{
    facts::{Facts, Refusal},
    units::{self, access, optional},
};

/// "An incoming SEND of 512 bytes from 192.0.2.1 (QP 17)".
pub fn subject(facts: &Facts, refusal: &Refusal) -> String {
    let of = if refusal.partial {
        " of at least "
    } else {
        " of "
    };
    format!(
        "An incoming {}{} from {}",
        refusal.operation.as_deref().unwrap_or("request"),
        optional(of, refusal.length, " bytes"),
        units::peer(facts),
    )
}

pub fn diagnose(facts: &Facts, refusal: &Refusal) -> Diagnosis {
    const FOREIGN: &str = "The sender is faulty, or something else writes into this connection.";
    const CAPTURE: &str = "Capture the traffic, and look at the packets before this one.";
    const SAME_MTU: &str =
        "Give both ends the same path_mtu, no larger than either port's active_mtu.";

    let number = |value: Option<u64>| value.map_or("?".into(), |value| value.to_string());
    let (payload, mtu) = (
        number(refusal.payload),
        number(facts.attributes.mtu.map(Into::into)),
    );
    let wire = |why: &str| (why.to_owned(), FOREIGN, CAPTURE);
    let (why, guess, step) = match refusal.check.as_str() {
        "receive_too_small" => (
            format!(
                "the posted receive is too small, at {} bytes{}",
                number(refusal.posted_length),
                if facts.kind == "UD" { " (a datagram needs 40 for its header, counted here)" } else { "" },
            ),
            "The two ends disagree on the largest message.",
            "Post receives as large as the largest message.",
        ),
        "no_receive_posted" => (
            "no receive was posted, and iWARP cannot ask the sender to wait".into(),
            "The receiver fell behind, or posted its receives after connecting.",
            "Post receives before accepting, and let the sender know how many there are.",
        ),
        "bad_receive_entry" => (
            "the next receive has more segments than its queue allows".into(),
            "Something in the process has overwritten the receive queue.",
            "Look for a stray write in the process, for example with AddressSanitizer.",
        ),
        "mtu_mismatch" => (
            format!("the two ends' MTUs differ: a full packet carried {payload} bytes, and this QP's MTU is {mtu}"),
            "Each end took the MTU of its own port, and the interfaces' MTUs differ.",
            SAME_MTU,
        ),
        "packet_exceeds_mtu" => (
            format!("the two ends' MTUs differ: its one packet carried {payload} bytes, and this QP's MTU is {mtu}"),
            "Each end took the MTU of its own port, and the interfaces' MTUs differ.",
            SAME_MTU,
        ),
        "bad_last_packet" => wire(&format!("its last packet carried {payload} bytes, where 1 to the MTU of {mtu} may come")),
        "qp_access_denied" => (
            format!("this QP's access flags allow only {}", access(facts.attributes.access_flags.unwrap_or(0))),
            "A flag was left out of qp_access_flags; those of the memory region do not suffice.",
            "Add the flag for this operation when the QP is moved to INIT.",
        ),
        "no_responder_resources" => (
            format!(
                "this QP has no room for another read or atomic{}",
                optional(" (max_dest_rd_atomic is ", facts.attributes.max_dest_rd_atomic.filter(|_| !facts.iwarp), ")"),
            ),
            "The connection was set up with fewer responder resources than the peer's initiator depth.",
            "Raise max_dest_rd_atomic, or responder_resources with rdma_cm.",
        ),
        "misaligned_atomic" => (
            format!("its address{} is not a multiple of 8", optional(" ", refusal.address.map(|a| format!("{a:#x}")), "")),
            "The target is in a packed structure, or at an odd offset.",
            "Align the target of an atomic to 8 bytes.",
        ),
        "memory_fault" => (
            "no fault was found with its key, but the driver did not get at the memory".into(),
            "An on-demand region was unmapped, or the region changed at that moment.",
            "Check that the memory was mapped for as long as it was registered.",
        ),
        "missing_first_packet" => wire("it continues a message that was never begun"),
        "missing_last_packet" => wire("it came before the last packet of the message under way"),
        "request_too_long" => wire("it is for more than 2 GiB"),
        "write_length_mismatch" => wire(&format!("its packet of {payload} bytes, or its padding, does not fit the length that it announced")),
        "atomic_write_length" => wire("an atomic write must be of exactly 8 bytes"),
        "bad_ddp_version" => wire("it has an unknown DDP version"),
        "bad_rdmap_version" => wire("it has an unknown RDMAP version"),
        "bad_opcode" => wire(&format!("its opcode, {}, is unknown", number(refusal.wire_opcode.map(Into::into)))),
        "bad_queue_number" => wire("it names the wrong untagged queue"),
        "bad_message_sequence" => wire("it has the wrong message sequence number"),
        "bad_message_offset" => wire("it does not carry on where the frame before it ended"),
        "short_frame" => wire("it is shorter than its own header"),
        "bad_read_response" => wire("it does not fit any read that this end has made"),
        "protocol_violation" => wire("it came in an order, or with a payload, that iWARP forbids"),
        "bad_crc" => (
            "its CRC is wrong".into(),
            "The data was damaged on the way, or the sender changed its buffer while it was being sent.",
            "Look at the interfaces' error counters, and at when the sender uses its buffers again.",
        ),
        check => (
            format!("it failed the check \"{check}\""),
            "The record is from a newer ib_qpsnap.",
            "Read it with a newer rdmadiag.",
        ),
    };
    let survives = facts.failure.as_ref().is_some_and(|failure| !failure.fatal);
    let fate = if survives {
        "was dropped, and the QP carries on"
    } else {
        "was refused"
    };
    Diagnosis::new(
        &refusal.check,
        format!("{} {fate}: {why}.", subject(facts, refusal)),
    )
    .guess(guess)
    .next(step)
}
