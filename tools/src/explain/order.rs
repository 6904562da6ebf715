// SPDX-License-Identifier: GPL-2.0

//! Which of two things came first. Where the data allows both orders, neither is claimed.

use super::{
    clock::{Bound, Ns, Span, SECOND},
    life::Life,
    pairing::{End, Fabric, Match},
};
use crate::snap::{facts::Facts, units};
use serde::Serialize;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    Unknown,
    /// True if the ends are paired rightly, which is in doubt.
    Likely,
    Certain,
}

impl Certainty {
    pub fn of(firm: bool) -> Self {
        match firm {
            true => Self::Certain,
            false => Self::Likely,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Likely => "likely",
            Self::Certain => "certain",
        }
    }
}

#[derive(Serialize)]
pub struct Order {
    /// The index of the end that failed or went first.
    pub first: Option<usize>,
    pub certainty: Certainty,
    pub basis: Option<&'static str>,
    pub text: String,
}

impl Order {
    pub fn unknown(why: impl Into<String>) -> Self {
        Self {
            first: None,
            certainty: Certainty::Unknown,
            basis: None,
            text: why.into(),
        }
    }
}

pub fn duration(ns: Ns) -> String {
    units::duration(ns.unsigned_abs().try_into().unwrap_or(u64::MAX))
}

/// "1.20 s", or "1.10 s to 1.30 s", for a span that does not hold zero.
pub fn between(span: Span) -> String {
    let (least, most) = (span.nearest_zero(), span.low.abs().max(span.high.abs()));
    match (duration(least), duration(most)) {
        (least, _) if !span.is_bounded() => format!("at least {least}"),
        (least, most) if least == most => least,
        (least, most) => format!("{least} to {most}"),
    }
}

/// Whether `told` failed because `refuser` said no. The refusal then came first, whatever the clocks.
fn was_told(told: &Facts, refuser: &Facts) -> bool {
    let error = told.first_error.as_ref();
    let nak = error.is_some_and(|error| error.name.starts_with("REM_"));
    let event = refuser.outcome.event.as_deref();
    let refused =
        refuser.refusal.is_some() || matches!(event, Some("QP_ACCESS_ERR" | "QP_REQ_ERR"));
    let terminated = refuser.terminate.is_some() && refuser.site() != Some("peer_terminated");
    (nak && refused) || (told.site() == Some("peer_terminated") && (refused || terminated))
}

/// A refusal and the error that it causes are recorded within seconds of each other. Either may be
/// the earlier, since the responder answers before it fails.
pub fn refusal_bound(told: &Life, refuser: &Life) -> Option<Bound> {
    let (ours, theirs) = (told.trouble()?, refuser.trouble()?);
    let prompt = |facts: &Facts| ["driver", "event", "completion"].contains(&&*facts.trigger);
    let time = told.time(ours.time_ns);
    let ahead = Span::at(refuser.time(theirs.time_ns) - time).widened(5 * SECOND);
    (was_told(ours, theirs) && prompt(ours) && prompt(theirs)).then_some(Bound { ahead, time })
}

/// Returns how much later `then` is than `now`, each a host and a time on its clock.
pub fn later(fabric: &Fabric, now: (usize, Span), then: (usize, Span)) -> (Span, Certainty) {
    let skew = fabric.clocks.between(now.0, then.0, now.1.high);
    (then.1 - skew.ahead - now.1, Certainty::of(skew.firm))
}

pub fn name(fabric: &Fabric, end: End) -> String {
    let device = end
        .life
        .facts()
        .map_or(&*end.life.device, |facts| &facts.device);
    format!(
        "{} {device} QP {}",
        fabric.hosts[end.host].name, end.life.qpn
    )
}

/// Orders a failed end, which has the index 0, and its peer.
pub fn of(fabric: &Fabric, ours: End, failed: Span, peer: Match) -> Order {
    let theirs = peer.end;
    let names = [ours, theirs].map(|end| name(fabric, end));
    let order = |first, certainty: Certainty, basis, text| Order {
        first: Some(first),
        certainty: certainty.min(Certainty::of(peer.firm)),
        basis: Some(basis),
        text,
    };
    if let Some(both) = ours.life.trouble().zip(theirs.life.trouble()) {
        let told = [was_told(both.1, both.0), was_told(both.0, both.1)];
        if told[0] != told[1] {
            let first = usize::from(told[1]);
            let (refuser, told) = (&names[first], &names[1 - first]);
            let text = format!("{refuser} failed first: its refusal is what {told} failed on.");
            return order(first, Certainty::Certain, "causality", text);
        }
    }

    let [us, them] = &names;
    let gap_to = |time| later(fabric, (ours.host, failed), (theirs.host, time));
    let closed = || {
        theirs
            .life
            .closed()
            .map(|(time, how)| (Span::at(time), format!("was {how}")))
    };
    let Some((time, what)) = theirs
        .life
        .failed()
        .map(|time| (time, "failed".into()))
        .or_else(closed)
    else {
        let seen = theirs
            .life
            .records
            .last()
            .map(|facts| theirs.life.time(facts.time_ns));
        let (gap, certainty) = gap_to(Span::at(seen.unwrap_or(fabric.hosts[theirs.host].now)));
        if gap.low <= 0 {
            return Order::unknown(format!(
                "{them} had not failed when it was last seen, but that may have been before this."
            ));
        }
        let text = format!("Only {us} failed: {them} had not, {} later.", between(gap));
        // The ring does not hear of every failure on hardware.
        let certainty = certainty.min(Certainty::of(seen.is_some()));
        return order(0, certainty, "one_end", text);
    };

    let (gap, certainty) = gap_to(time);
    let basis = if ours.host == theirs.host {
        "one_clock"
    } else {
        "clocks"
    };
    if gap.low > 0 {
        let text = format!("{us} failed first; {them} {what} {} later.", between(gap));
        order(0, certainty, basis, text)
    } else if gap.high < 0 {
        let text = format!("{them} {what} first, {} before {us} failed.", between(gap));
        order(1, certainty, basis, text)
    } else if gap.is_bounded() {
        Order::unknown(format!(
            "{them} {what} between {} before and {} after {us} failed.",
            duration(gap.low),
            duration(gap.high),
        ))
    } else {
        Order::unknown(format!(
            "{them} {what} too, but nothing relates the two times."
        ))
    }
}
