// SPDX-License-Identifier: GPL-2.0

//! The lines of a record that go on changing after it is stored.

use super::writer::Writer;
use crate::{
    fields::{fields, section, Bare, Value},
    record::Record,
    snapshot::Stall,
};
use core::fmt::{self, Write};
use support::{identity::Hasher, text::Text};

/// These lines, and the first and last words of a record, are shorter than this.
pub(super) const MAX_BYTES: usize = 1024;

pub(super) fn write(text: &mut Text, record: &Record, hasher: &Hasher) -> fmt::Result {
    let state = *record.live.lock();
    let (outcome, user) = (state.outcome, record.profile.user);
    let last = outcome
        .last_retry
        .map(|retry| Stall::after(record.stall, retry));
    if let Some(stall) = last.or(record.stall) {
        section!(
            text,
            "stall",
            "for_ns" = record.time_ns.saturating_sub(stall.since_ns),
            "resends" = stall.resends,
            "rnr_naks" = stall.rnr_naks,
            "peer_rnr_timer"? = stall.rnr_timer,
            "latest_rnr" = stall.latest_rnr,
        );
    }
    if let Some(error) = outcome.first_error {
        section!(
            text,
            "first_error",
            "status" = error.status as u32,
            "name" = error.status
        );
        Writer { text, hasher, user }.request(&error.request)?;
        fields!(
            text,
            "hidden" = error.hidden,
            "driver_status"? = error.driver_status.map(|status| status as u32),
            "vendor_error"? = error.vendor_error,
            "side"? = outcome.side,
        );
    }
    section!(
        text,
        "outcome",
        "event"? = outcome.event,
        "flushed" = outcome.flushed,
        "lost_completions" = state.lost,
        "unread"? = record.unread.filter(|_| outcome.first_error.is_none()),
        "earliest_ns"? = outcome.interval.map(|interval| interval.earliest_ns),
        "latest_ns"? = outcome.interval.map(|interval| interval.latest_ns),
        "closed_ns"? = outcome.closed_ns,
    );
    if let Some(end) = state.hang_end {
        section!(
            text,
            "hang",
            "ended_ns" = end.time_ns,
            "recovered" = end.recovered
        );
    }
    Ok(())
}
