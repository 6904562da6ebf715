// SPDX-License-Identifier: GPL-2.0

//! The order of a connection's ends, in words.

use super::{
    document,
    names::{closure, duration},
};
use crate::{
    analysis::cluster::{Ending, Order, Sequence, Side},
    model::cluster::Span,
};

/// "1.20 s", or "1.10 s to 1.30 s", for a span that does not hold zero.
fn between(span: Span) -> String {
    let (least, most) = (span.nearest_zero(), span.low.abs().max(span.high.abs()));
    match (duration(least), duration(most)) {
        (least, _) if !span.is_bounded() => format!("at least {least}"),
        (least, most) if least == most => least,
        (least, most) => format!("{least} to {most}"),
    }
}

fn sentence(sequence: Sequence, [us, them]: [&str; 2]) -> String {
    let ended = |ending| match ending {
        Ending::Failed => format!("{them} failed"),
        Ending::Closed(how) => format!("{them} was {}", closure(how)),
    };
    let refusal = |by, of| format!("{by} failed first: its refusal is what {of} failed on.");
    match sequence {
        Sequence::Refusal { by: Side::Ours } => refusal(us, them),
        Sequence::Refusal { by: Side::Theirs } => refusal(them, us),
        Sequence::OursFirst { peer, gap } => {
            format!("{us} failed first; {} {} later.", ended(peer), between(gap))
        }
        Sequence::TheirsFirst { peer, gap } => {
            format!(
                "{} first, {} before {us} failed.",
                ended(peer),
                between(gap)
            )
        }
        Sequence::OnlyOurs { gap } => {
            format!("Only {us} failed: {them} had not, {} later.", between(gap))
        }
        Sequence::Overlap { peer, gap } => format!(
            "{} between {} before and {} after {us} failed.",
            ended(peer),
            duration(gap.low),
            duration(gap.high),
        ),
        Sequence::Unrelated { peer } => {
            format!("{} too, but nothing relates the two times.", ended(peer))
        }
        Sequence::PeerNotSeenSince => format!(
            "{them} had not failed when it was last seen, but that may have been before this."
        ),
        Sequence::PeerGoneUndated => {
            format!("{them} is gone, and nothing shows since when: load sdpprf there.")
        }
    }
}

/// `ends` names our end and theirs.
pub fn order(order: &Order, ends: [&str; 2]) -> document::Order {
    document::Order {
        first: order.first().map(|side| usize::from(side == Side::Theirs)),
        certainty: order.certainty.into(),
        basis: order.basis.map(Into::into),
        text: sentence(order.sequence, ends),
    }
}
