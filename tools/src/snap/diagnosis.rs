// SPDX-License-Identifier: GPL-2.0

//! From the facts of a record to its cause.
//!
//! A verdict states only what the record shows. What it suggests goes among the guesses. Scripts
//! depend on the causes, which `Documentation/causes.rst` lists.

mod keys;
mod live;
mod requester;
mod responder;

use super::{
    evidence,
    facts::{Class, Facts},
    units::{self, count, duration, optional},
};
use std::io;

pub use requester::{PATH_LOST, PEER_GONE};

/// How each step begins that sends the reader to the peer's records.
pub const ON_THE_PEER: &str = "On the peer";

pub struct Diagnosis {
    pub cause: String,
    /// One sentence.
    pub verdict: String,
    pub guesses: Vec<String>,
    pub next: Vec<String>,
    /// Whether a probe of the path, and the state of the peer's QP, would tell more.
    path_in_doubt: bool,
    peer_in_doubt: bool,
}

impl Diagnosis {
    fn new(cause: impl Into<String>, verdict: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            verdict: verdict.into(),
            guesses: Vec::new(),
            next: Vec::new(),
            path_in_doubt: false,
            peer_in_doubt: false,
        }
    }

    fn guess(mut self, guess: impl Into<String>) -> Self {
        self.guesses.push(guess.into());
        self
    }

    fn next(mut self, step: impl Into<String>) -> Self {
        self.next.push(step.into());
        self
    }

    fn ask_peer(mut self, facts: &Facts) -> Self {
        self.peer_in_doubt = true;
        let qp = optional(" --qp ", facts.dest_qpn, "");
        self.next(format!("{ON_THE_PEER}, run: rdmadiag snap list{qp}"))
    }

    fn check_path(mut self, facts: &Facts) -> Self {
        self.path_in_doubt = true;
        let path = &facts.path;
        let ping = match (
            path.destination.as_deref().map(units::shell_word),
            path.dlid,
        ) {
            (_, Some(lid)) => format!("ibping {lid}"),
            (Some(address), _) if facts.iwarp => format!("ping {address}"),
            (Some(address), _) => {
                let class = optional(
                    " --tclass ",
                    path.traffic_class.filter(|&class| class != 0),
                    "",
                );
                format!("rdmadiag ping{class} {address}")
            }
            _ => return self,
        };
        self.next(format!("See whether the path works now: {ping}"))
    }

    /// Returns the steps that take the record's ID, which holds only while the kernel has it.
    pub fn steps_by_id(&self, facts: &Facts, peer_asked: bool) -> Vec<String> {
        let (id, mut steps) = (facts.id, Vec::new());
        // Both go by MADs, which iWARP lacks.
        if facts.iwarp || facts.destination().is_none() {
            return steps;
        }
        if self.path_in_doubt {
            steps.push(format!(
                "Try the path with this QP's class and MTU: rdmadiag ping --like {id}"
            ));
        }
        if self.peer_in_doubt && facts.dest_qpn.is_some() && !peer_asked {
            steps.push(format!(
                "Ask the peer's ib_pingd from here: rdmadiag snap show {id} --ask-peer"
            ));
        }
        steps
    }
}

/// Diagnoses a record. The cause rests on it alone; the verdict adds what its peer's record says.
pub fn diagnose(facts: &Facts, peer: Option<&Facts>) -> Diagnosis {
    let mut diagnosis = own(facts);
    let caused_there = diagnosis.cause.starts_with("remote_")
        || [
            "peer_terminated",
            "retry_exceeded",
            "connection_lost",
            "posted_after_close",
        ]
        .contains(&diagnosis.cause.as_str());
    // The end that only heard of the failure has nothing to add.
    let telling = |peer: &&Facts| {
        peer.site() != Some("peer_terminated")
            && peer.wall_ns.saturating_sub(facts.wall_ns) < 2_000_000_000
    };
    if let Some((peer, theirs)) = peer
        .filter(telling)
        .filter(|_| caused_there)
        .map(|peer| (peer, own(peer)))
    {
        if theirs.cause != diagnosis.cause {
            let ours = diagnosis.verdict.trim_end_matches('.');
            let (id, says) = (peer.id, theirs.verdict);
            let verdict = format!("{ours}; its own record ({id}) says: {says}");
            diagnosis = Diagnosis::new(diagnosis.cause, verdict).next(format!(
                "Read the other end's record: rdmadiag snap show {id}"
            ));
            diagnosis.guesses = theirs.guesses;
        }
    }
    if facts.class == Class::Failure && facts.path.source_gone && diagnosis.cause != "link_down" {
        diagnosis.guesses.insert(
            0,
            "The removal of this end's address broke the path.".into(),
        );
    }
    diagnosis
}

/// Diagnoses a record with no regard to its peer's.
pub fn own(facts: &Facts) -> Diagnosis {
    match facts.class {
        Class::Manual => live::diagnose(facts),
        Class::Routine => routine(facts),
        Class::Failure => failure(facts),
    }
}

fn routine(facts: &Facts) -> Diagnosis {
    match &facts.asked {
        Some(act) => Diagnosis::new(
            "closed_on_request",
            format!(
                "No failure: {} moved the QP to {}, and it was destroyed {} later.",
                units::process(act),
                act.state.as_deref().unwrap_or("ERR"),
                duration(act.ago_ns),
            ),
        ),
        None => Diagnosis::new(
            "closed",
            format!(
                "No failure was seen: the QP was destroyed{}.",
                optional(" in state ", facts.state.as_ref(), "")
            ),
        ),
    }
}

fn failure(facts: &Facts) -> Diagnosis {
    // A shared queue's failure explains a QP's only where nothing more exact does.
    let vague =
        facts.failure.is_none() && facts.first_error.is_none() && facts.trigger != "abandoned";
    (vague.then(|| shared_queue(facts)).flatten())
        .or_else(|| facts.key.as_ref().map(|key| keys::diagnose(facts, key)))
        .or_else(|| {
            facts
                .refusal
                .as_ref()
                .map(|refusal| responder::diagnose(facts, refusal))
        })
        .or_else(|| connection(facts))
        .or_else(|| {
            facts
                .first_error
                .as_ref()
                .map(|error| requester::diagnose(facts, error))
        })
        .or_else(|| (facts.trigger == "abandoned").then(|| live::abandoned(facts)))
        .unwrap_or_else(|| unexplained(facts))
}

fn shared_queue(facts: &Facts) -> Option<Diagnosis> {
    if let Some(cq) = facts.failed_cq() {
        let lost = Some(facts.outcome.lost_completions).filter(|&lost| lost != 0);
        let verdict = format!(
            "CQ overrun: CQ {}{}, used by {}, was full{}.",
            cq.id,
            optional(" of ", cq.size, " entries"),
            evidence::sharers(cq),
            optional(" and lost ", lost.map(|lost| count(lost, "completion")), ""),
        );
        let diagnosis = Diagnosis::new("cq_overrun", verdict)
            .guess("The CQ is smaller than the work that its QPs can have outstanding, or is not being polled.")
            .next("Size the CQ for the queue depths of all its QPs together, or poll it sooner.");
        return Some(match facts.has_backend() {
            true => diagnosis,
            false => diagnosis.guess(
                "The driver says only CQ_ERR, which a fault in the CQ's memory also raises.",
            ),
        });
    }
    let srq = facts.srq.as_ref().filter(|srq| srq.failed)?;
    let verdict = format!(
        "The device reported an error in SRQ {}, used by {}.",
        srq.id,
        evidence::sharers(srq)
    );
    Some(
        Diagnosis::new("srq_error", verdict)
            .next("Look in the kernel log for the driver's own message."),
    )
}

/// The failures of the link or the stream, rather than of one request.
fn connection(facts: &Facts) -> Option<Diagnosis> {
    let peer = units::peer(facts);
    let outstanding = facts.sq.as_ref().map_or(0, |sq| sq.outstanding);
    let pending = match facts.oldest_send() {
        None => String::new(),
        oldest => format!(
            ", with {} outstanding, the first {}",
            count(outstanding, "send"),
            units::a_request(oldest)
        ),
    };
    Some(match facts.site()? {
        "link_down" => {
            let netdev = facts.path.netdev.as_deref();
            let name = netdev.unwrap_or("The network interface");
            Diagnosis::new("link_down", format!("{name} was taken down or removed, and the driver failed all its QPs{pending}."))
                .next(format!("Find who took it down: ip link show{}, and the system's journal.", optional(" ", netdev.map(units::shell_word), "")))
        }
        "peer_terminated" => {
            let codes = facts.terminate.as_ref()?;
            let reason = match (codes.layer, codes.kind, codes.code) {
                (0, 1, 0) | (1, 1, 0) => "the key is not valid for the access",
                (0 | 1, 1, 1) => "the range is outside the region",
                (0, 1, 2) => "the region does not grant the access",
                (0, 1, 3) | (1, 1, 2) => "the key is of another protection domain",
                (0, _, 9) => "the key cannot be invalidated",
                (0, 2, 7) => "it has no room for another read",
                (1, 2, 2 | 5) => "it had no receive posted, or one too small",
                (2, _, 2) => "a frame's CRC was wrong",
                (0 | 1, 0, _) => "it had an error of its own",
                _ => "a frame broke the protocol",
            };
            let request = facts.first_error.as_ref().map(|e| &e.request).filter(|r| r.opcode.is_some());
            let over = optional(" over ", request.map(|r| units::a_request(Some(r))), "");
            Diagnosis::new("peer_terminated", format!("{peer} ended the connection{over}, saying that {reason}."))
                .ask_peer(facts)
        }
        "connection_lost" => {
            let error = facts.failure.as_ref()?.socket_error.map(io::Error::from_raw_os_error);
            let how = error.map_or("was closed by the peer".into(), |error| format!("failed with \"{error}\""));
            Diagnosis::new("connection_lost", format!("The TCP connection to {peer} {how}{pending}."))
                .guess("The peer's process ended, or the path was lost.")
                .check_path(facts)
                .ask_peer(facts)
        }
        "posted_after_close" => Diagnosis::new(
            "posted_after_close",
            format!("A send was posted after {peer} had closed the connection{pending}."),
        )
        .guess("The peer's process ended or destroyed its QP, and the owner has not handled the disconnect.")
        .ask_peer(facts),
        _ => return None,
    })
}

/// All that is known is an event, or the state.
fn unexplained(facts: &Facts) -> Diagnosis {
    let peer = units::peer(facts);
    let diagnosis = match facts.outcome.event.as_deref() {
        Some("QP_ACCESS_ERR") => {
            Diagnosis::new("access_violation", format!("The device refused a request from {peer} for an access violation."))
                .guess("The request had a wrong or outdated rkey, a range outside its region, or no permission.")
                .ask_peer(facts)
        }
        Some("QP_REQ_ERR") => {
            Diagnosis::new("invalid_request", format!("The device refused a request from {peer} as invalid."))
                .guess("The two ends' MTUs differ, or this QP does not allow the operation or that many reads.")
                .ask_peer(facts)
        }
        Some("QP_FATAL") => Diagnosis::new("qp_fatal", "The device reported a fatal error on the QP.")
            .guess("Its CQ overran, or the device itself has a fault.")
            .next("Look in the kernel log for the driver's own message."),
        _ => {
            let when = if facts.trigger == "destroy" { "when it was destroyed" } else { "with no error reported" };
            Diagnosis::new("error_state", format!("The QP to {peer} was in the error state {when}, and nobody was seen to ask for that."))
                .guess("A request failed; most often the retries ran out because the peer or the path was gone.")
                .check_path(facts)
                .ask_peer(facts)
        }
    };
    match facts.user {
        true => diagnosis.next(
            "Find the first completion in the application's log whose status is not 5 (flush).",
        ),
        false => diagnosis,
    }
}
