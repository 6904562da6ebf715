// SPDX-License-Identifier: GPL-2.0

//! A refusal comes before the error that it causes, whatever the clocks say.

use super::clock::Bound;
use crate::model::{
    cluster::{Life, Span, SECOND},
    snapshot::{Capability, Facts, Site, Trigger},
    verbs::AsyncEvent,
};

/// Whether `requester` failed because `responder` refused its request.
pub fn was_refused(requester: &Facts, responder: &Facts) -> bool {
    let got_terminate = |facts: &Facts| facts.site() == Some(&Site::PeerTerminated);
    let nak = (requester.first_error.as_ref()).is_some_and(|error| error.name.is_remote());
    let nak = nak && !requester.has_vague_status();
    let side = (responder.first_error.as_ref()).and_then(|error| error.side.as_ref());
    let refused = responder.refusal.is_some()
        || side == Some(&Site::Responder)
        || (responder.sees(Capability::Reasons) && responder.site() == Some(&Site::Responder))
        || matches!(
            responder.telling_event(),
            Some(AsyncEvent::QpAccessErr | AsyncEvent::QpReqErr)
        );
    let sent_terminate = responder.terminate.is_some() && !got_terminate(responder);
    (nak && refused) || (got_terminate(requester) && (refused || sent_terminate))
}

/// A refusal and the error that it causes are recorded within seconds of each other. Either may be
/// the earlier, since the responder answers before it fails.
pub fn bound(requester: &Life, responder: &Life) -> Option<Bound> {
    let (ours, theirs) = (requester.trouble()?, responder.trouble()?);
    let prompt = |facts: &Facts| {
        matches!(
            facts.trigger,
            Trigger::Driver | Trigger::Event | Trigger::Completion
        )
    };
    let time = requester.time(ours.time_ns);
    let ahead = Span::at(responder.time(theirs.time_ns) - time).widened(5 * SECOND);
    (was_refused(ours, theirs) && prompt(ours) && prompt(theirs)).then_some(Bound { ahead, time })
}
