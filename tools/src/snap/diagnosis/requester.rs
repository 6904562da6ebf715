// SPDX-License-Identifier: GPL-2.0

//! Work requests that failed, where the status is the most that is known.

use super::Diagnosis;
use crate::snap::{
    facts::{Error, Facts},
    units::{self, duration, optional},
};

pub const PEER_GONE: &str = "The peer's process died or destroyed its QP, or its host is down.";
pub const PATH_LOST: &str =
    "The path drops these packets: a link, a route, an MTU too small on the way, or this traffic class.";
pub const NO_RECEIVES: &str = "The receiver is not posting receives, or not fast enough.";
pub const POST_RECEIVES: &str =
    "On the peer, see whether its receive queue is empty: rdmadiag snap take --all";

pub fn diagnose(facts: &Facts, error: &Error) -> Diagnosis {
    let (peer, request) = (units::peer(facts), units::a_request(Some(&error.request)));
    let (attributes, name) = (&facts.attributes, &error.name);
    let bare = units::request(Some(&error.request));
    let hidden = if error.hidden {
        ", shown as a flush"
    } else {
        ""
    };
    let local = |cause, why: &str| {
        Diagnosis::new(
            cause,
            format!("The {bare} failed with {name}{hidden}: {why}."),
        )
    };
    let remote = |cause, why: &str| {
        Diagnosis::new(
            cause,
            format!("{peer} refused {request} with {name}: {why}."),
        )
        .ask_peer(facts)
    };
    match name.as_str() {
        "RETRY_EXC_ERR" => {
            let budget = units::retry_budget_ns(attributes).map(duration);
            let settings = attributes.timeout.zip(attributes.retry_cnt);
            let settings = settings.map(|(timeout, count)| format!("timeout {timeout}, retry_cnt {count}"));
            let verdict = format!(
                "{peer} did not acknowledge {request} within the retry budget{}{}: {name}.",
                optional(" of ", budget, ""),
                optional(" (", settings, ")"),
            );
            Diagnosis::new("retry_exceeded", verdict)
                .guess(PEER_GONE)
                .guess(PATH_LOST)
                .check_path(facts)
                .ask_peer(facts)
        }
        "RNR_RETRY_EXC_ERR" => {
            let timer = facts.stall.as_ref().and_then(|stall| stall.peer_rnr_timer);
            let pause = timer.map(|code| format!("{} (its RNR timer {code})", duration(units::rnr_pause_ns(code))));
            let verdict = format!(
                "The receiver was not ready: {peer} had no receive posted for {request}{}{}.",
                optional(", asked for a pause of ", pause, ""),
                optional(", and rnr_retry ", attributes.rnr_retry, " ran out"),
            );
            Diagnosis::new("rnr_retry_exceeded", verdict)
                .guess(NO_RECEIVES)
                .next("Post receives before the sender starts, or raise rnr_retry here and min_rnr_timer there.")
                .next(POST_RECEIVES)
        }
        "REM_ACCESS_ERR" => remote("remote_access_error", "the rkey does not allow that access there")
            .guess("The rkey is wrong or was deregistered, the range is outside its region, or a flag is missing."),
        "REM_INV_REQ_ERR" => remote("remote_invalid_request", "it found the request invalid")
            .guess(format!("The two ends' MTUs differ{}.", optional("; this end's is ", attributes.mtu, "")))
            .guess("The peer's QP does not allow the operation or that many reads, or an atomic is misaligned."),
        "REM_OP_ERR" => remote("remote_operation_error", "it could not carry the request out")
            .guess("The peer's receive is too small for the message, or has a bad lkey."),
        "LOC_PROT_ERR" => local("local_protection_error", "a local buffer could not be used")
            .guess("An lkey is wrong or was deregistered, or the buffer lies outside its region.")
            .next("Compare the request's segments with what was registered."),
        "LOC_LEN_ERR" => local("local_length_error", "the data does not fit the buffers")
            .guess("A receive is too small for the message, or a send is larger than the port allows.")
            .next("Compare the sizes that the two ends post."),
        "MW_BIND_ERR" => local("bind_error", "the driver rejected the binding of the window")
            .guess("The region lacks MW_BIND or LOCAL_WRITE, the range is outside it, or the window is bound already.")
            .next("Compare the bind's range and flags with the region's."),
        // The owner acted on the completion before the packet could be looked at.
        "LOC_QP_OP_ERR" if facts.site() == Some("responder") => local("local_operation_error", "an incoming message could not be placed in it")
            .guess("The message is longer than the receive.")
            .guess("The receive's lkey, or its range, is wrong.")
            .next("Compare the sizes that the two ends post, and the receive's buffers with their regions."),
        "LOC_QP_OP_ERR" if facts.has_backend() => local("local_operation_error", "the driver could not build or send it")
            .guess(format!("There is no route to {peer}, or the interface refused the packet, as with a smaller MTU."))
            .guess("The request is malformed, or its address handle has been destroyed.")
            .check_path(facts),
        "LOC_QP_OP_ERR" => local("local_operation_error", "the device could not carry it out")
            .guess("The request is malformed, or not allowed on this kind of QP.")
            .next("Look in the kernel log for the driver's own message."),
        _ => local("completion_error", &format!("its status is {}", error.status))
            .next("Look in the kernel log for the driver's own message."),
    }
}
