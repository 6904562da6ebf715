// SPDX-License-Identifier: GPL-2.0

//! Which end failed or went first. Where the data allows both orders, neither is claimed.

use super::{
    clock::{Certainty, Clocks},
    compare::Side,
    pairing::Pairing,
    refusal::was_refused,
};
use crate::model::cluster::{Closure, End, Span};

/// What became of the peer.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Ending {
    Failed,
    Closed(Closure),
}

/// How the two ends' fates relate. Each `gap` is the peer's time less that of our failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sequence {
    /// One end failed on the other's refusal.
    Refusal {
        by: Side,
    },
    OursFirst {
        peer: Ending,
        gap: Span,
    },
    TheirsFirst {
        peer: Ending,
        gap: Span,
    },
    /// The peer was seen after our failure, and had not failed.
    OnlyOurs {
        gap: Span,
    },
    /// The gap allows both orders.
    Overlap {
        peer: Ending,
        gap: Span,
    },
    /// Nothing relates the two times.
    Unrelated {
        peer: Ending,
    },
    /// The peer had not failed when it was last seen, which may have been before our failure.
    PeerNotSeenSince,
    /// The peer no longer exists, and nothing shows since when.
    PeerGoneUndated,
}

/// What an order rests on. Scripts depend on the names.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Basis {
    Causality,
    OneEnd,
    OneClock,
    Clocks,
}

pub struct Order {
    pub sequence: Sequence,
    pub certainty: Certainty,
    /// `None` if the order is unknown.
    pub basis: Option<Basis>,
}

impl Order {
    pub(super) fn unknown(sequence: Sequence) -> Self {
        Self {
            sequence,
            certainty: Certainty::Unknown,
            basis: None,
        }
    }

    /// The end that failed or went first.
    pub fn first(&self) -> Option<Side> {
        use Sequence::*;
        match self.sequence {
            Refusal { by } => Some(by),
            OursFirst { .. } | OnlyOurs { .. } => Some(Side::Ours),
            TheirsFirst { .. } => Some(Side::Theirs),
            Overlap { .. } | Unrelated { .. } | PeerNotSeenSince | PeerGoneUndated => None,
        }
    }
}

fn refuser(ours: End, theirs: End) -> Option<Side> {
    let (ours, theirs) = (ours.life.trouble()?, theirs.life.trouble()?);
    match (was_refused(theirs, ours), was_refused(ours, theirs)) {
        (true, false) => Some(Side::Ours),
        (false, true) => Some(Side::Theirs),
        _ => None,
    }
}

/// Orders an end that failed and its peer.
pub fn of(clocks: &Clocks, ours: End, failed: Span, pairing: Pairing) -> Order {
    let theirs = pairing.end;
    let known = |sequence, certainty: Certainty, basis| Order {
        sequence,
        certainty: certainty.min(Certainty::of(pairing.firm)),
        basis: Some(basis),
    };
    if let Some(by) = refuser(ours, theirs) {
        return known(
            Sequence::Refusal { by },
            Certainty::Certain,
            Basis::Causality,
        );
    }

    let gap_to = |time| clocks.later(ours.host.at(failed), theirs.host.at(time));
    let (time, peer) = match (theirs.life.failed(), theirs.life.closed()) {
        (Some(time), _) => (time, Ending::Failed),
        (None, Some((time, how))) => (Span::at(time), Ending::Closed(how)),
        (None, None) => {
            let seen = (theirs.life.records.last()).map(|facts| theirs.life.time(facts.time_ns));
            let (gap, certainty) = gap_to(Span::at(seen.unwrap_or(theirs.host.now)));
            if gap.low <= 0 {
                return Order::unknown(Sequence::PeerNotSeenSince);
            }
            // The ring does not hear of every failure on hardware.
            let certainty = certainty.min(Certainty::of(seen.is_some()));
            return known(Sequence::OnlyOurs { gap }, certainty, Basis::OneEnd);
        }
    };

    let (gap, certainty) = gap_to(time);
    let basis = match ours.host.id == theirs.host.id {
        true => Basis::OneClock,
        false => Basis::Clocks,
    };
    if gap.low > 0 {
        known(Sequence::OursFirst { peer, gap }, certainty, basis)
    } else if gap.high < 0 {
        known(Sequence::TheirsFirst { peer, gap }, certainty, basis)
    } else if gap.is_bounded() {
        Order::unknown(Sequence::Overlap { peer, gap })
    } else {
        Order::unknown(Sequence::Unrelated { peer })
    }
}
