// SPDX-License-Identifier: GPL-2.0

//! Which events outlast routine traffic, and where their copies are.
//!
//! Each class of rare event has a ring that all CPUs share, so that only its own kind can push one
//! out. The set-up of a QP is in [`Lives`] for as long as it is healthy. If it fails, that moves to
//! the ring of failures; if it ends well, that is dropped.

use crate::{
    event::{bits, mix, Event, Kind, NO_NUMBER},
    kept::{Kept, LONG, SHORT},
    lives::{Life, Lives, QpKey},
};
use kernel::prelude::*;
use rdma::names::{Event as Async, QpState, Status};
use ring::{Counts, Ring, Slot};

pub(crate) const USUAL_QPS: u32 = 1 << 14;
/// A failed QP that goes on having events keeps this many of them, and its last.
const MAX_SINCE_FAILURE: u32 = 16;

/// The rare events that belong to no QP's life.
#[derive(Clone, Copy)]
pub(crate) enum Class {
    /// Modifies, connections and MADs that came to nothing. A program may retry these for ever.
    Refusals,
    Ports,
    /// These come and go with containers.
    Gids,
}

/// What an event is to a QP.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Created,
    Modified,
    /// Moved to RESET or to RTS, either of which ends a failure.
    Restarted,
    /// A CM event.
    Connection,
    /// An async event that matters only after a failure.
    Notified,
    Failed,
    Destroyed,
}

/// Why an event is kept.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Qp(QpKey, Stage),
    /// The failure of a CQ or an SRQ, or of a QP that is not known.
    Failure,
    Other(Class),
}

impl Role {
    /// Returns [`None`] for a routine event.
    pub(crate) fn of(event: &Event) -> Option<Self> {
        let body = &event.body;
        let qp = |stage| {
            let hash = mix(bits(event.device), body.number.into()) | 1;
            let token = event.token.subject(0);
            Self::Qp(QpKey { hash, token }, stage)
        };
        let which = || Async::try_from(u32::from(body.code)).ok();
        let is_fatal = || which().is_some_and(Async::is_fatal);
        let is_error = || ![Status::Success as u8, Status::WrFlushErr as u8].contains(&body.detail);
        Some(match event.kind {
            Kind::Created => qp(Stage::Created),
            Kind::Modified if [QpState::Reset as u8, QpState::Rts as u8].contains(&body.code) => {
                qp(Stage::Restarted)
            }
            Kind::Modified => qp(Stage::Modified),
            Kind::Destroyed => qp(Stage::Destroyed),
            Kind::WorkFailed | Kind::Refused | Kind::Dropped | Kind::Overrun => qp(Stage::Failed),
            Kind::SendCompleted | Kind::ReceiveCompleted if is_error() => match body.number {
                NO_NUMBER => Self::Failure,
                _ => qp(Stage::Failed),
            },
            Kind::QpEvent if is_fatal() => qp(Stage::Failed),
            Kind::QpEvent if which() == Some(Async::PathMigErr) => Self::Other(Class::Refusals),
            Kind::QpEvent => qp(Stage::Notified),
            Kind::QueueEvent if is_fatal() => Self::Failure,
            Kind::NotModified | Kind::MadTimedOut => Self::Other(Class::Refusals),
            Kind::Cm if body.value != 0 => Self::Other(Class::Refusals),
            Kind::Cm if body.number != 0 => qp(Stage::Connection),
            Kind::PortEvent if which() == Some(Async::GidChange) => Self::Other(Class::Gids),
            Kind::GidAdded | Kind::GidRemoved => Self::Other(Class::Gids),
            Kind::PortEvent | Kind::Mtu => Self::Other(Class::Ports),
            _ => return None,
        })
    }
}

type Shared<const N: usize> = KBox<Ring<VVec<Slot<N>>>>;

fn shared<const N: usize>(entries: usize) -> Result<Shared<N>> {
    let mut slots = VVec::with_capacity(entries, GFP_KERNEL)?;
    for _ in 0..entries {
        slots.push(Slot::default(), GFP_KERNEL)?;
    }
    Ok(KBox::new(Ring::new(slots).ok_or(EINVAL)?, GFP_KERNEL)?)
}

pub(crate) struct Keep {
    pub(crate) lives: Lives,
    failures: Shared<SHORT>,
    /// By [`Class`].
    others: [Shared<LONG>; 3],
}

impl Keep {
    pub(crate) const USUAL_BYTES: usize = USUAL_QPS as usize
        * (Lives::BYTES_EACH + 2 * size_of::<Slot<SHORT>>() + 3 * size_of::<Slot<LONG>>() / 4);

    pub(crate) fn new(qps: u32) -> Result<Self> {
        let qps = (qps as usize).next_power_of_two();
        Ok(Self {
            lives: Lives::new(qps)?,
            failures: shared(qps.saturating_mul(2))?,
            others: [shared(qps / 4)?, shared(qps / 4)?, shared(qps / 4)?],
        })
    }

    /// Follows an event, and keeps its copy if it was logged. Works in any context.
    pub(crate) fn add(&self, role: Role, kept: Option<Kept>) {
        match role {
            Role::Qp(key, stage) => self.follow(key, stage, kept),
            Role::Failure => self.push_failure(kept),
            Role::Other(class) => {
                if let Some((ring, kept)) = self.others.get(class as usize).zip(kept) {
                    ring.push(|| kept.time, &kept.to_words());
                }
            }
        }
    }

    fn push_failure(&self, kept: Option<Kept>) {
        if let Some(kept) = kept {
            self.failures.push(|| kept.time, &kept.to_words());
        }
    }

    fn life(&self, key: QpKey, stage: Stage) -> Option<Life<'_>> {
        let found = self.lives.find(key);
        match stage {
            Stage::Created => {
                let reused = found.inspect(|life| life.restart(key));
                let life = reused.or_else(|| self.lives.claim(key));
                if life.is_none() {
                    self.lives.count_refused();
                }
                life
            }
            // It may be older than this module. Other events can come after a QP's end.
            Stage::Modified | Stage::Restarted => found.or_else(|| self.lives.claim(key)),
            Stage::Destroyed => found.filter(|life| life.is_of(key)),
            Stage::Connection | Stage::Notified | Stage::Failed => found,
        }
    }

    fn follow(&self, key: QpKey, stage: Stage, kept: Option<Kept>) {
        let Some(life) = self.life(key, stage) else {
            return self.push_failure(kept.filter(|_| stage == Stage::Failed));
        };
        if stage == Stage::Failed || life.has_failed() {
            let earlier = life.count_failed();
            if earlier == 0 {
                life.drain(|set_up| self.push_failure(Some(set_up)));
            }
            let is_last = matches!(stage, Stage::Restarted | Stage::Destroyed);
            self.push_failure(kept.filter(|_| earlier < MAX_SINCE_FAILURE || is_last));
        } else if let Some(kept) = kept.filter(|_| stage != Stage::Notified) {
            life.push(kept);
        }
        match stage {
            Stage::Restarted => life.recover(),
            Stage::Destroyed => life.end(),
            _ => {}
        }
    }

    /// Hands `out` the copies, in no order. One that is moved meanwhile may come twice.
    pub(crate) fn read(&self, mut out: impl FnMut(Kept)) {
        self.lives.read(&mut out);
        self.failures.read(|record| out(record.into()));
        for ring in &self.others {
            ring.read(|record| out(record.into()));
        }
    }

    /// Returns about how many copies there are, and how many of them can be long.
    pub(crate) fn held(&self) -> (usize, usize) {
        let held = |counts: Counts| counts.logged.saturating_sub(counts.lost) as usize;
        let others = self.others.iter().map(|ring| held(ring.counts()));
        let others = others.fold(0, usize::saturating_add);
        let short = held(self.failures.counts()).saturating_add(self.lives.most_events());
        (short.saturating_add(others), others)
    }

    /// Hands `out` the last `count` copies of each class, but for those of healthy QPs.
    pub(crate) fn read_last(&self, count: usize, mut out: impl FnMut(Kept)) {
        let failures = self.failures.newest().take(count);
        failures.map(Kept::from).for_each(&mut out);
        for ring in &self.others {
            ring.newest().take(count).map(Kept::from).for_each(&mut out);
        }
    }

    pub(crate) fn clear(&self) {
        self.lives.clear();
        self.failures.clear();
        self.others.iter().for_each(|ring| ring.clear());
    }
}
