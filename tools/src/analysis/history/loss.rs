// SPDX-License-Identifier: GPL-2.0

//! The times in which a port lost packets, by its counters.

use crate::model::history::{CounterKind, History, Rise};

/// Fewer than this in one rise are within what a sound fabric does.
const NOTEWORTHY: u64 = 10;

pub struct PortLoss<'a> {
    /// `LinkError` or `Retransmission`.
    pub kind: CounterKind,
    /// The one that rose most.
    pub rise: &'a Rise,
    /// What else rose on that port meanwhile, the most first.
    pub others: Vec<&'a Rise>,
}

impl PortLoss<'_> {
    /// Scripts depend on the names.
    pub fn cause(&self) -> &'static str {
        match self.kind {
            CounterKind::LinkError => "link_errors",
            _ => "packet_loss",
        }
    }
}

/// Returns one for each port and time.
pub fn losses(history: &History) -> Vec<PortLoss> {
    let mut rises = Vec::from_iter(history.rises.iter().filter(|rise| rise.kind().is_some()));
    rises.sort_by_key(|rise| (rise.kind(), std::cmp::Reverse(rise.total)));
    let mut found = Vec::<PortLoss>::new();
    for &rise in rises.iter().filter(|rise| rise.total >= NOTEWORTHY) {
        let Some(kind @ (CounterKind::LinkError | CounterKind::Retransmission)) = rise.kind()
        else {
            continue;
        };
        if found.iter().any(|known| known.rise.goes_with(rise)) {
            continue;
        }
        let others = rises.iter().copied();
        let others = others.filter(|other| other.goes_with(rise) && !std::ptr::eq(*other, rise));
        let mut others = Vec::from_iter(others);
        others.sort_by_key(|other| std::cmp::Reverse(other.total));
        // What follows a request that found no receive is out of sequence too, and is sent again.
        let not_ready = |other: &&Rise| other.kind() == Some(CounterKind::ReceiverNotReady);
        if kind == CounterKind::LinkError || !others.iter().any(not_ready) {
            found.push(PortLoss { kind, rise, others });
        }
    }
    found
}
