// SPDX-License-Identifier: GPL-2.0

//! What the other end of a record's connection says, for `snap show --ask-peer`.

use super::phrases::{self, or};
use crate::{
    analysis::snapshot::Answer,
    model::{
        ping::{Finding, LiveQp},
        snapshot::{Facts, Summary},
    },
    render::{
        ping,
        words::{duration, optional},
    },
};
use serde_json::{json, Value};

/// What came of asking the peer's ib_pingd.
pub enum Reply {
    Answered(Box<Answer>),
    /// It takes no such questions.
    Disabled,
    /// A ping would fail too.
    Unreachable(Finding),
    /// The question could not be sent, with the error's message.
    Failed(String),
}

impl Reply {
    /// What was not told is null.
    pub(super) fn json(&self, facts: &Facts) -> Value {
        let (outcome, answer) = match self {
            Self::Answered(answer) => ("answered", Some(answer)),
            Self::Disabled => ("disabled", None),
            Self::Unreachable(finding) => (finding.outcome().name(), None),
            Self::Failed(_) => ("error", None),
        };
        let live = answer.and_then(|answer| answer.live.as_ref()?.as_ref());
        json!({
            "outcome": outcome,
            "qpn": facts.dest_qpn,
            "exists": answer.and_then(|answer| Some(answer.live.as_ref()?.is_some())),
            "state": live.map(|qp| &qp.state),
            "mtu": answer.map(|answer| answer.mtu),
            "dest_qpn": live.map(|qp| qp.dest_qpn),
            "recording": answer.map(|answer| answer.recording),
            "cause": answer.map(|answer| &answer.cause),
            "snapshot": answer.map(|answer| &answer.summary),
            "says": self.sentences(facts),
        })
    }

    pub(super) fn sentences(&self, facts: &Facts) -> Vec<String> {
        let why = match self {
            Self::Answered(answer) => return answered(answer, facts),
            Self::Disabled => {
                "the peer is alive, but takes no such questions; to allow them, run there: \
                 echo 1 > /sys/module/ib_pingd/parameters/ask_peer"
            }
            Self::Unreachable(finding) => &ping::finding(finding),
            Self::Failed(why) => why,
        };
        vec![format!("No answer: {why}.")]
    }
}

fn answered(answer: &Answer, facts: &Facts) -> Vec<String> {
    let peer = phrases::peer(&facts.peer());
    let exists = |qp: &LiveQp| {
        format!(
            "{peer} exists{}",
            optional(", in state ", qp.state.as_ref(), "")
        )
    };
    let mut says = vec![match &answer.live {
        Some(Some(qp)) if qp.dest_qpn == facts.qpn => format!("{}.", exists(qp)),
        Some(Some(qp)) => format!(
            "{}, but is connected to QP {} here and not to {}.",
            exists(qp),
            qp.dest_qpn,
            facts.qpn
        ),
        Some(None) => {
            format!("{peer} does not exist now, or is no longer connected to this address.")
        }
        None => format!("{peer} may exist: its driver does not tell to whom that QP is connected."),
    }];
    says.extend(answer.mtu.map(|mtu| match facts.attributes.mtu {
        Some(ours) if ours != mtu => format!("The MTUs differ: {mtu} there, and {ours} here."),
        _ => format!("Its MTU is {mtu}."),
    }));
    match &answer.summary {
        Some(summary) => {
            says.push(record(answer, summary));
            says.extend(summary.check.is_some().then(|| refusal(summary)));
        }
        None if answer.recording => says.push("The peer has no record of a failure of it.".into()),
        None => says.push("The peer keeps no records: ib_qpsnap is not loaded there.".into()),
    }
    says
}

fn record(answer: &Answer, summary: &Summary) -> String {
    let age_ns = summary.age_ms.map(|ms| ms.saturating_mul(1_000_000));
    format!(
        "Its record{} has the cause {}{}{}.",
        optional(", from ", age_ns.map(duration), " ago,"),
        or(answer.cause.as_ref(), "that only a newer rdmadiag can name"),
        optional(", with the status ", summary.error.as_ref(), ""),
        optional(", with the event ", summary.event.as_ref(), ""),
    )
}

fn refusal(summary: &Summary) -> String {
    let payload = summary.payload.filter(|&bytes| bytes != 0);
    format!(
        "It refused a request{}{}{}.",
        optional(" of ", summary.length, " bytes"),
        optional(", at a packet of ", payload, " bytes"),
        optional(", for a receive of ", summary.posted, " bytes"),
    )
}
