// SPDX-License-Identifier: GPL-2.0

//! What the other end of a record's connection says, for `snap show --ask-peer`.

use super::{
    diagnosis,
    facts::{Facts, Record},
    units::{self, duration, optional},
};
use crate::ping::{self, QpInfo, Unreachable};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{json, Map, Value};

/// The facts of the peer's record.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Told {
    class: String,
    site: Option<String>,
    check: Option<String>,
    role: Option<String>,
    fault: Option<String>,
    deregistered: bool,
    queue: Option<String>,
    abandoned: Option<String>,
    asked: bool,
    error: Option<String>,
    event: Option<String>,
    age_ms: Option<u64>,
    mtu: Option<u32>,
    length: Option<u32>,
    posted: Option<u32>,
    payload: Option<u32>,
}

impl Told {
    /// Takes only plain words, since they end up in a cause that scripts use.
    fn parse(text: &str) -> Option<Self> {
        let is_plain = |word: &str| word.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let mut fields = Map::new();
        for field in text.split_whitespace() {
            let (key, word) = field.split_once('=').filter(|(_, word)| is_plain(word))?;
            fields.insert(key.into(), word.parse().unwrap_or_else(|_| word.into()));
        }
        Self::deserialize(Value::Object(fields)).ok()
    }

    /// Returns the cause that the peer's own `snap list` gives.
    ///
    /// The rules want a whole record. What stands in for the untold facts shapes only the verdict,
    /// so that is not used.
    fn cause(&self) -> Option<String> {
        let act = json!({"pid": 0, "comm": "", "ago_ns": 0});
        let queue = json!({"id": 0, "failed": true, "qpns": [], "more_qpns": false});
        let failed = |kind| (self.queue.as_deref() == Some(kind)).then_some(&queue);
        let record = json!({
            "id": 0, "device": "", "qpn": 0, "type": "", "user": true, "comm": "", "time_ns": 0,
            "wall_ns": 0, "driver": "", "backend": "", "polls_watched": false, "iwarp": false,
            "class": self.class,
            "trigger": if self.abandoned.is_some() { "abandoned" } else { "" },
            "stall": self.abandoned.as_ref().map(|why| {
                json!({"for_ns": 0, "resends": 0, "rnr_naks": 0, "latest_rnr": why == "rnr"})
            }),
            "asked": self.asked.then_some(&act),
            "failure": self.site.as_ref().map(|site| json!({"site": site, "fatal": true})),
            "refusal": self.check.as_ref().map(|check| json!({"check": check})),
            "key": self.role.as_ref().map(|role| json!({
                "role": role, "fault": self.fault, "needs": 0, "length": 0,
                "deregistered": self.deregistered.then_some(&act),
            })),
            "first_error": self.error.as_ref().map(|name| json!({"status": 0, "name": name})),
            "outcome": {"event": self.event},
            "send_cq": failed("cq"),
            "srq": failed("srq"),
        });
        Some(diagnosis::own(&Facts::deserialize(record).ok()?).cause)
    }
}

/// What is null was not told.
#[derive(Default, Serialize)]
pub struct Answer {
    /// `answered`, `disabled`, `error`, or why a ping would fail.
    outcome: &'static str,
    qpn: Option<u32>,
    exists: Option<bool>,
    state: Option<&'static str>,
    mtu: Option<u32>,
    dest_qpn: Option<u32>,
    recording: Option<bool>,
    cause: Option<String>,
    snapshot: Option<Told>,
    /// Sentences.
    pub says: Vec<String>,
}

impl Answer {
    fn without(outcome: &'static str, facts: &Facts, why: String) -> Self {
        Self {
            outcome,
            qpn: facts.dest_qpn,
            says: vec![format!("No answer: {why}.")],
            ..Self::default()
        }
    }

    /// Returns what the peer says, and the error if it could not be asked at all.
    pub fn get(record: &Record, oui: u32) -> (Self, Result<()>) {
        let facts = &record.facts;
        match ping::ask_about(record, oui).map_err(anyhow::Error::downcast) {
            Ok(info) => (Self::of(&info, facts), Ok(())),
            Err(Ok(Unreachable { outcome, why })) => {
                (Self::without(outcome.name(), facts, why), Ok(()))
            }
            Err(Err(error)) => (
                Self::without("error", facts, format!("{error:#}")),
                Err(error),
            ),
        }
    }

    pub fn is_answered(&self) -> bool {
        self.outcome == "answered"
    }

    pub fn of(info: &QpInfo, facts: &Facts) -> Self {
        if !info.enabled {
            let why = "the peer is alive, but takes no such questions; to allow them, run there: \
                       echo 1 > /sys/module/ib_pingd/parameters/ask_peer";
            return Self::without("disabled", facts, why.into());
        }
        let told = Told::parse(&info.facts).filter(|told| !told.class.is_empty());
        let live = info.live.as_ref();
        // The number can have gone to a later connection between the same two hosts.
        let ours = live.filter(|qp| qp.dest_qpn == facts.qpn);
        let mtu = ours.map(|qp| qp.mtu.into()).filter(|&mtu| mtu != 0);
        let mut answer = Self {
            outcome: "answered",
            qpn: facts.dest_qpn,
            exists: Some(live.is_some()),
            state: live.map(|qp| qp.state),
            mtu: told.as_ref().and_then(|told| told.mtu).or(mtu),
            dest_qpn: live.map(|qp| qp.dest_qpn),
            recording: Some(info.recording),
            cause: told.as_ref().and_then(Told::cause),
            snapshot: told,
            says: Vec::new(),
        };
        answer.says = answer.sentences(facts);
        answer
    }

    fn sentences(&self, facts: &Facts) -> Vec<String> {
        let peer = units::peer(facts);
        let mut says = vec![match self.state.zip(self.dest_qpn) {
            Some((state, qpn)) if qpn == facts.qpn => format!("{peer} exists, in state {state}."),
            Some((state, qpn)) => format!(
                "{peer} exists, in state {state}, but is connected to QP {qpn} here and not to {}.",
                facts.qpn
            ),
            None => {
                format!("{peer} does not exist now, or is no longer connected to this address.")
            }
        }];
        says.extend(self.mtu.map(|mtu| match facts.attributes.mtu {
            Some(ours) if ours != mtu => format!("The MTUs differ: {mtu} there, and {ours} here."),
            _ => format!("Its MTU is {mtu}."),
        }));
        let Some(told) = &self.snapshot else {
            says.push(match self.recording {
                Some(true) => "The peer has no record of a failure of it.".into(),
                _ => "The peer keeps no records: ib_qpsnap is not loaded there.".into(),
            });
            return says;
        };
        let age = told.age_ms.map(|ms| duration(ms.saturating_mul(1_000_000)));
        says.push(format!(
            "Its record{} has the cause {}{}{}.",
            optional(", from ", age, " ago,"),
            self.cause
                .as_deref()
                .unwrap_or("that only a newer rdmadiag can name"),
            optional(", with the status ", told.error.as_ref(), ""),
            optional(", with the event ", told.event.as_ref(), ""),
        ));
        if told.check.is_some() {
            says.push(format!(
                "It refused a request{}{}{}.",
                optional(" of ", told.length, " bytes"),
                optional(
                    ", at a packet of ",
                    told.payload.filter(|&n| n != 0),
                    " bytes"
                ),
                optional(", for a receive of ", told.posted, " bytes"),
            ));
        }
        says
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_told_facts_decide_the_cause() {
        for (facts, cause) in [
            (
                "site=responder check=mtu_mismatch event=QP_REQ_ERR mtu=256",
                "mtu_mismatch",
            ),
            (
                "site=responder check=key role=rkey fault=stale",
                "rkey_stale",
            ),
            (
                "check=key role=rkey fault=unknown deregistered=true",
                "rkey_deregistered",
            ),
            (
                "site=requester error=RETRY_EXC_ERR newer=1",
                "retry_exceeded",
            ),
            ("site=link_down", "link_down"),
            ("queue=cq event=CQ_ERR", "cq_overrun"),
            ("queue=srq", "srq_error"),
            ("abandoned=rnr", "abandoned_rnr"),
            ("abandoned=retry", "abandoned_retrying"),
            ("event=QP_ACCESS_ERR", "access_violation"),
            ("", "error_state"),
            ("class=routine asked=true", "closed_on_request"),
        ] {
            let told = Told::parse(&format!("class=failure {facts}")).unwrap();
            assert_eq!(told.cause().as_deref(), Some(cause), "{facts}");
        }
    }

    #[test]
    fn anything_but_plain_words_is_refused() {
        for text in [
            "check=\x1b[2J",
            "check=$(reboot)",
            "check",
            "mtu=-1",
            "mtu=x",
            "check=\"a\"",
        ] {
            assert!(
                Told::parse(&format!("class=failure {text}")).is_none(),
                "{text}"
            );
        }
    }
}
