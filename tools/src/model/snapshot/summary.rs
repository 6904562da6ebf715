// SPDX-License-Identifier: GPL-2.0

//! The part of a record that its host tells the connection's other end.

use super::failure::{Check, KeyFault, KeyRole, Site};
use crate::model::{
    named::named,
    verbs::{AsyncEvent, WcStatus},
};
use serde::{Deserialize, Serialize};

named! {
    /// The classes of record that are told of.
    #[strum(serialize_all = "snake_case")]
    SummaryClass { Failure, Routine, }
}

named! {
    /// The kind of a shared queue.
    #[strum(serialize_all = "snake_case")]
    QueueKind { Cq, Srq, }
}

named! {
    /// Why a request is sent again: an RNR NAK, or silence.
    #[strum(serialize_all = "snake_case")]
    StallKind { Rnr, Retry, }
}

/// The facts that decide a record's cause, and a few lengths.
#[derive(Debug, Deserialize, Serialize)]
pub struct Summary {
    pub class: SummaryClass,
    pub site: Option<Site>,
    pub check: Option<Check>,
    pub role: Option<KeyRole>,
    pub fault: Option<KeyFault>,
    #[serde(default)]
    pub deregistered: bool,
    /// The shared queue that has failed.
    pub queue: Option<QueueKind>,
    /// What the owner gave up on.
    pub abandoned: Option<StallKind>,
    #[serde(default)]
    pub asked: bool,
    pub error: Option<WcStatus>,
    pub event: Option<AsyncEvent>,
    pub reason_code: Option<u32>,
    pub age_ms: Option<u64>,
    pub mtu: Option<u32>,
    pub length: Option<u32>,
    pub posted: Option<u32>,
    pub payload: Option<u32>,
}
