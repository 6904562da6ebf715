// SPDX-License-Identifier: GPL-2.0

//! The causes. Scripts depend on their names, which `Documentation/causes.rst` lists.

use crate::model::snapshot::{Check, KeyFault, KeyRole};
use serde::{Serialize, Serializer};

#[derive(
    Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, strum::Display, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    // A request of this end failed, and its status is the most that is known.
    RetryExceeded,
    RnrRetryExceeded,
    RemoteAccessError,
    RemoteInvalidRequest,
    RemoteOperationError,
    LocalProtectionError,
    LocalLengthError,
    LocalOperationError,
    BindError,
    CompletionError,

    /// A key was refused.
    #[strum(to_string = "{role}_{fault}")]
    Key {
        role: KeyRole,
        fault: KeyFault,
    },
    /// This end refused a request.
    #[strum(to_string = "{check}")]
    Refused {
        check: Check,
    },

    // The queue, the link or the connection failed.
    CqOverrun,
    SrqError,
    LinkDown,
    PeerTerminated,
    ConnectionLost,
    PostedAfterClose,
    AbandonedRetrying,
    AbandonedRnr,

    /// The device has given a reason that verbs has no word for.
    DeviceError,

    // Only an event, or the state, is known.
    AccessViolation,
    InvalidRequest,
    QpFatal,
    ErrorState,

    // A hang.
    StuckUnanswered,
    StuckSend,
    CompletionsNotPolled,
    ProcessStopped,

    // A hang, or a snapshot on request.
    StuckRnr,
    StuckRetrying,
    StuckReadDepth,
    StuckCqOverrun,
    Busy,
    Idle,
    NotReady,
    InErrorState,
    Live,

    // Destroyed without a failure.
    Closed,
    ClosedOnRequest,
    /// Moved to ERR, which the driver's library does after an error too.
    ClosedOrFailed,
}

impl Cause {
    /// Whether the queue pair has not failed, but is getting nowhere.
    pub fn is_stuck(&self) -> bool {
        use Cause::*;
        matches!(
            self,
            StuckRnr
                | StuckRetrying
                | StuckReadDepth
                | StuckCqOverrun
                | StuckUnanswered
                | StuckSend
                | CompletionsNotPolled
                | ProcessStopped
        )
    }

    /// Whether it means, or may mean, that the peer had no receive posted.
    pub fn is_not_ready(&self) -> bool {
        use Cause::*;
        matches!(self, RnrRetryExceeded | StuckRnr | AbandonedRnr | StuckSend)
    }

    /// Whether it means, or may mean, that the peer was silent.
    pub fn is_unanswered(&self) -> bool {
        use Cause::*;
        matches!(
            self,
            RetryExceeded
                | StuckRetrying
                | StuckUnanswered
                | AbandonedRetrying
                | ErrorState
                | InErrorState
        )
    }

    /// Whether a failure at the other end can be the reason for it.
    pub fn may_start_at_peer(&self) -> bool {
        use Cause::*;
        matches!(
            self,
            RemoteAccessError
                | RemoteInvalidRequest
                | RemoteOperationError
                | RetryExceeded
                | PeerTerminated
                | ConnectionLost
                | PostedAfterClose
        )
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What the driver was doing when it met a [`Cause::LocalOperationError`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Stage {
    /// Placing an incoming message. The owner acted before the packet could be inspected.
    Receiving,
    Sending,
    Unknown,
}

#[cfg(test)]
mod tests {
    use super::*;
    use strum::VariantNames;

    #[test]
    fn the_manual_lists_every_cause() {
        let manual = include_str!("../../../../Documentation/causes.rst");
        let names = [
            Cause::VARIANTS,
            Check::VARIANTS,
            KeyRole::VARIANTS,
            KeyFault::VARIANTS,
        ];
        let unlisted = names
            .concat()
            .into_iter()
            .filter(|name| !manual.contains(&format!("``{name}``")));
        // These only stand for other names.
        let patterns = [
            "{role}_{fault}",
            "{check}",
            "key",
            "other",
            "other",
            "other",
        ];
        assert_eq!(Vec::from_iter(unlisted), patterns);
    }
}
