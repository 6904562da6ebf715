// SPDX-License-Identifier: GPL-2.0

//! Counters that rose.

use crate::{
    analysis::history::PortLoss,
    model::history::{CounterKind, Rise},
    render::words::{duration, optional},
};

/// So many other counters are named with a loss.
const OTHERS: usize = 3;

/// "completer_retry_err rose by 340 in 12.0 s, 28.3 a second".
pub fn rise(rise: &Rise) -> String {
    format!(
        "{} rose by {} in {}, {:.1} a second",
        rise.counter,
        rise.total,
        duration(rise.last_ns.saturating_sub(rise.since_ns)),
        rise.per_second(),
    )
}

/// `time` words a time of the monotonic clock.
pub fn loss(loss: &PortLoss, time: impl Fn(u64) -> String) -> String {
    let what = match loss.kind {
        CounterKind::LinkError => "Packets were damaged or discarded",
        _ => "Packets were lost and retransmitted",
    };
    let others = loss.others.iter().take(OTHERS);
    let others = Vec::from_iter(others.map(|one| format!("{} by {}", one.counter, one.total)));
    let (main, others) = (
        loss.rise,
        Some(others.join(", ")).filter(|all| !all.is_empty()),
    );
    format!(
        "{what} on {} port {} since {}{}: {}{}.",
        main.device,
        main.port,
        time(main.since_ns),
        if main.sampled { " or earlier" } else { "" },
        rise(main),
        optional("; with it ", others, ""),
    )
}

pub fn loss_advice(loss: &PortLoss) -> String {
    let congested = |kind| matches!(kind, Some(CounterKind::Congestion | CounterKind::Pause));
    match loss.kind {
        CounterKind::LinkError => {
            "Look at this port's cable and transceiver, and at the switch's \
                                   counters for it."
        }
        _ if loss.others.iter().any(|other| congested(other.kind())) => {
            "It was congested meanwhile: compare PFC and ECN for the job's class on the NICs and \
             the switches."
        }
        _ => {
            "Find the hop that drops them: the discards of the switches and of the peers' ports. \
              On RoCE, see that PFC covers the job's class."
        }
    }
    .into()
}
