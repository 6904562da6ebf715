// SPDX-License-Identifier: GPL-2.0

//! Guesses and next steps, a sentence each.

use super::{checks, keys, phrases};
use crate::{
    analysis::snapshot::{Guess, Probe, Step},
    render::{
        process,
        words::{duration, optional, shell_word},
    },
};

pub fn guess(guess: &Guess) -> String {
    use Guess::*;
    match guess {
        PeerGone => "The peer's process died or destroyed its QP, or its host is down.",
        PathLost => {
            "The path drops these packets: a link, a route, an MTU too small on the way, or this \
             traffic class."
        }
        LinkWentDown { ago_ns } => {
            let ago = duration(*ago_ns);
            return format!("This port's link went down {ago} before, and that cut the path.");
        }
        SourceAddressRemoved => "The removal of this end's address broke the path.",
        PeerEndedOrPathLost => "The peer's process ended, or the path was lost.",
        DisconnectUnhandled => {
            "The peer's process ended or destroyed its QP, and the owner has not handled the \
             disconnect."
        }
        RequestFailed => {
            "A request failed; most often the retries ran out because the peer or the path was \
             gone."
        }
        RefusedHere => "This end refused a request of the peer's, whose own error then says why.",
        NoRoute(peer) => {
            return format!(
                "There is no route to {}, or the interface refused the packet, as with a smaller \
                 MTU.",
                phrases::peer(peer)
            )
        }

        ReceiverBehind => "The receiver is not posting receives, or not fast enough.",
        BadRkey => {
            "The rkey is wrong or was deregistered, the range is outside its region, or a flag is \
             missing."
        }
        MtusDiffer { ours } => {
            let ours = optional("; this end's is ", *ours, "");
            return format!("The two ends' MTUs differ{ours}.");
        }
        PeerForbidsOperation => {
            "The peer's QP does not allow the operation or that many reads, or an atomic is \
             misaligned."
        }
        PeerReceiveUnfit => "The peer's receive is too small for the message, or has a bad lkey.",

        BadLkey => "An lkey is wrong or was deregistered, or the buffer lies outside its region.",
        BadLength => {
            "A receive is too small for the message, or a send is larger than the port allows."
        }
        BadBind => {
            "The region lacks MW_BIND or LOCAL_WRITE, the range is outside it, or the window is \
             bound already."
        }
        MessageTooLong => "The message is longer than the receive.",
        BadReceiveBuffer => "The receive's lkey, or its range, is wrong.",
        MalformedOrNoAddressHandle => {
            "The request is malformed, or its address handle has been destroyed."
        }
        MalformedOrWrongQpType => "The request is malformed, or not allowed on this kind of QP.",
        IncomingBadRkey => {
            "The request had a wrong or outdated rkey, a range outside its region, or no \
             permission."
        }
        IncomingInvalid => {
            "The two ends' MTUs differ, or this QP does not allow the operation or that many reads."
        }
        Key(fault) => keys::advice(fault).guess,
        Check(check) => checks::advice(check).guess,

        CqTooSmall => {
            "The CQ is smaller than the work that its QPs can have outstanding, or is not being \
             polled."
        }
        CqMemoryFault => {
            "The driver says only CQ_ERR, which a fault in the CQ's memory also raises."
        }
        CqOverrunOrDeviceFault => "Its CQ overran, or the device itself has a fault.",

        SetUpUnfinished => "If it is meant to send, its set-up has not been finished.",
        NeverRetried => {
            "With timeout 0 a lost packet is never sent again, so this can last for ever."
        }
        FirstRetryAfter { ns } => {
            let wait = duration(*ns);
            return format!("If a packet was lost, the first retry comes only after {wait}.");
        }
        NoReceiveForPeer => "A send from the peer would find no receive.",
        BusyOrHung => {
            "The owner is busy with something else, which does no harm; or it hangs, or has missed \
             a notification."
        }
        NotPolling => {
            "Completions wait in its CQ: if the owner hangs, it is not polling or has missed a \
             notification."
        }
    }
    .into()
}

fn command(probe: &Probe) -> String {
    match probe {
        Probe::InfiniBand { lid } => format!("ibping {lid}"),
        Probe::Ip { address } => format!("ping {}", shell_word(address)),
        Probe::Roce {
            address,
            traffic_class,
        } => {
            let class = optional(" --tclass ", *traffic_class, "");
            format!("rdmadiag ping{class} {}", shell_word(address))
        }
    }
}

pub fn step(step: &Step) -> String {
    use Step::*;
    match step {
        ListOnPeer { qpn } => {
            let qp = optional(" --qp ", *qpn, "");
            format!("On the peer, run: rdmadiag snap list{qp}")
        }
        InspectPeerReceives => {
            "On the peer, see whether its receive queue is empty: rdmadiag snap take --all".into()
        }

        ProbePath(probe) => format!("See whether the path works now: {}", command(probe)),
        PingLike { id } => {
            format!("Try the path with this QP's class and MTU: rdmadiag ping --like {id}")
        }
        AskPeer { id } => {
            format!("Ask the peer's ib_pingd from here: rdmadiag snap show {id} --ask-peer")
        }
        ShowPeerRecord { id } => format!("Read the other end's record: rdmadiag snap show {id}"),
        FindOverrunRecord => "Find the record of the overrun: rdmadiag snap list".into(),
        FindFailureRecord { qpn } => {
            format!("Find the record of the failure: rdmadiag snap list --qp {qpn}")
        }
        ComparePsns => "Take another snapshot: PSNs that have not moved mean that nothing was \
                        sent or received."
            .into(),
        CompareOldestRequest => {
            "Take another snapshot: if the same request is still first, the QP is stuck.".into()
        }
        InspectLink { netdev } => {
            let netdev = optional(" ", netdev.as_deref().map(shell_word), "");
            format!("Find who took it down: ip link show{netdev}, and the system's journal.")
        }
        InspectOwner { pid } => {
            format!("See what it is doing: gdb -batch -ex 'thread apply all bt' -p {pid}")
        }
        Resume { pid, state } => process::resume(Some(state), *pid),
        ReadKernelLog => "Look in the kernel log for the driver's own message.".into(),
        ReadApplicationLog => {
            "Find the first completion in the application's log whose status is not 5 (flush)."
                .into()
        }

        PostReceivesEarlier => "Post receives before the sender starts, or raise rnr_retry here \
                                and min_rnr_timer there."
            .into(),
        CompareSegments => "Compare the request's segments with what was registered.".into(),
        CompareSizes => "Compare the sizes that the two ends post.".into(),
        CompareSizesAndBuffers => "Compare the sizes that the two ends post, and the receive's \
                                   buffers with their regions."
            .into(),
        CompareBind => "Compare the bind's range and flags with the region's.".into(),
        EnlargeCq => {
            "Size the CQ for the queue depths of all its QPs together, or poll it sooner.".into()
        }
        RaiseReadDepth => "Raise max_rd_atomic, or initiator_depth with rdma_cm.".into(),
        Key(fault) => keys::advice(fault).step.into(),
        Check(check) => checks::advice(check).step.into(),
    }
}
