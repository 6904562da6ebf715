// SPDX-License-Identifier: GPL-2.0

//! The verbs that processes were refused, and what each process did next.
//!
//! Libraries probe for features by failing on purpose. What tells that from a real failure is
//! whether the process goes on, so that is noted too.

use crate::notes::{atomic, Notes};
use kernel::{prelude::*, rbtree::RBTree};
use observe::event::{Call, Verb};
use rdma::{
    attr::Change,
    device::{DeviceName, Gid},
    limits::{CgroupLimits, DeviceLimits},
    names::{QpState, QpType},
    qp::Qp,
    transition::Mask,
};
use support::{
    process::{Ending, Memlock, Process},
    text::Name,
};

const MAX_REFUSALS: usize = 256;
/// A program that is refused one verb with more sets of arguments has those counted with the last.
const MAX_VARIANTS: usize = 8;
/// The most live processes whose next steps are followed.
const MAX_FOLLOWED: u32 = 4096;
/// A clue is of a verb that returns within this time.
const CLUE_NS: u64 = 1_000_000_000;

/// What a probe further down has seen of a verb that is about to fail.
#[derive(Clone, Copy)]
pub(crate) enum Clue {
    /// So many bytes could not be pinned.
    NotPinned(u64),
    /// This queue pair was not modified.
    NotModified {
        number: u32,
        kind: QpType,
        state: Option<QpState>,
        /// What the mask lacks or must not have, if that is at fault and little is.
        wrong: Option<Mask>,
        /// Whether the mask fits the change of state, if that is known.
        fits: Option<bool>,
    },
}

impl Clue {
    /// The core does not keep a queue pair's state, so `from` is as far as it has been seen.
    pub(crate) fn not_modified(qp: &Qp, from: Option<QpState>, change: &Change<'_>) -> Self {
        let (kind, mask) = (qp.kind(), change.mask());
        // Neither iWARP nor a driver's own types go by the core's table.
        let by_table = kind != QpType::Driver && !qp.device().is_iwarp();
        let states = from.zip(change.state().or(from)).filter(|_| by_table);
        let fits = states.map(|(from, to)| mask.is_valid_for(kind, from, to));
        let unfit = states.filter(|_| fits == Some(false));
        Self::NotModified {
            number: qp.number(),
            kind,
            state: from,
            wrong: unfit.and_then(|(from, to)| mask.correction(kind, from, to)),
            fits,
        }
    }
}

/// The port that an address vector names.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub(crate) roce: bool,
    pub(crate) needs_grh: bool,
    pub(crate) gid: Option<Gid>,
}

/// The limits in force, and how much of them is in use.
pub(crate) struct Limits {
    pub(crate) memlock: Memlock,
    pub(crate) cgroup: CgroupLimits,
    pub(crate) device: Option<DeviceLimits>,
    /// How many queue pairs the device has, how many of those the process, and how many of its own
    /// are connected.
    pub(crate) qps: [u32; 3],
}

/// What the process that was refused last has done since.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sequel {
    /// When any verb first succeeded, and when this one did.
    pub(crate) went_on_ns: Option<u64>,
    pub(crate) granted_ns: Option<u64>,
    pub(crate) exit: Option<(u64, Ending)>,
}

pub(crate) struct Refusal {
    /// Of the first time, as all else but the next three fields.
    pub(crate) time_ns: u64,
    pub(crate) count: u64,
    /// The time and the process.
    pub(crate) last: (u64, i32),
    pub(crate) sequel: Sequel,
    /// Empty if it is not known.
    pub(crate) device: DeviceName,
    pub(crate) process: Process,
    pub(crate) cgroup: Name<256>,
    pub(crate) verb: Verb,
    pub(crate) error: Error,
    pub(crate) call: Call,
    pub(crate) clue: Option<Clue>,
    pub(crate) source: Option<Source>,
    pub(crate) limits: Limits,
}

impl Refusal {
    /// Whether the same program was refused the same verb in the same way.
    fn is_like(&self, other: &Self) -> bool {
        (self.verb, self.error) == (other.verb, other.error)
            && self.process.comm == other.process.comm
            && (self.device, self.cgroup) == (other.device, other.cgroup)
    }
}

#[derive(Default)]
pub(crate) struct Refusals {
    pub(crate) notes: Notes<Refusal, MAX_REFUSALS>,
    /// By process ID.
    followed: RBTree<i32, Awaited>,
    following: u32,
    /// By thread, with the error and the time.
    clues: [Option<(i32, Error, u64, Clue)>; 16],
}

/// What would add to the sequels of one process.
#[derive(Clone, Copy, Default)]
struct Awaited {
    /// A bit for each verb that it has not been granted since it was refused.
    verbs: u32,
    any_verb: bool,
}

fn bit(verb: Verb) -> u32 {
    1u32.wrapping_shl(verb as u32)
}

impl Refusals {
    pub(crate) fn leave_clue(&mut self, tid: i32, error: Error, now_ns: u64, clue: Clue) {
        let age = |slot: &&mut Option<(i32, _, u64, _)>| slot.map(|old| (old.0 != tid, old.2));
        let own = self.clues.iter().flatten().any(|old| old.0 == tid);
        let slots = self.clues.iter_mut().filter(|slot| !own || slot.is_some());
        if let Some(slot) = slots.min_by_key(age) {
            *slot = Some((tid, error, now_ns, clue));
        }
    }

    fn take_clue(&mut self, refusal: &Refusal) -> Option<Clue> {
        let own = |slot: &mut Option<(i32, _, _, _)>| slot.take_if(|c| c.0 == refusal.process.tid);
        let (_, error, time_ns, clue) = self.clues.iter_mut().find_map(own)?;
        let fits = matches!(clue, Clue::NotModified { .. }) == (refusal.verb == Verb::ModifyQp);
        let fresh = refusal.time_ns.saturating_sub(time_ns) < CLUE_NS;
        (fits && fresh && error == refusal.error).then_some(clue)
    }

    pub(crate) fn add(&mut self, mut refusal: KBox<Refusal>) {
        refusal.clue = self.take_clue(&refusal);
        self.follow(refusal.process.pid, refusal.verb);
        let like = self.notes.iter_mut().filter(|old| old.is_like(&refusal));
        let repeated = (1..).zip(like).find(|(nth, old)| {
            // The first attempts with other arguments may have been probes, and this one not.
            old.call == refusal.call || (*nth >= MAX_VARIANTS && old.sequel.granted_ns.is_none())
        });
        if let Some((_, old)) = repeated {
            old.count = old.count.saturating_add(1);
            (old.last, old.sequel) = (refusal.last, Sequel::default());
            return;
        }
        let worth = |old: &Refusal| {
            let real = old.sequel.went_on_ns.is_none();
            Some((u64::from(real) << 63) | old.last.0)
        };
        self.notes.insert(refusal, worth);
    }

    fn follow(&mut self, pid: i32, verb: Verb) {
        if self.followed.get(&pid).is_none() && self.following < MAX_FOLLOWED {
            let added = (self.followed).try_create_and_insert(pid, Awaited::default(), atomic());
            self.following = self.following.saturating_add(added.is_ok().into());
        }
        if let Some(awaited) = self.followed.get_mut(&pid) {
            (awaited.verbs, awaited.any_verb) = (awaited.verbs | bit(verb), true);
        }
    }

    fn sequels(&mut self, pid: i32) -> impl Iterator<Item = (Verb, &mut Sequel)> {
        let own = move |old: &&mut Refusal| old.last.1 == pid && old.sequel.exit.is_none();
        let own = self.notes.iter_mut().filter(own);
        own.map(|old| (old.verb, &mut old.sequel))
    }

    pub(crate) fn granted(&mut self, pid: i32, verb: Verb) {
        let Some(awaited) = self.followed.get_mut(&pid) else {
            return;
        };
        if !awaited.any_verb && awaited.verbs & bit(verb) == 0 {
            return;
        }
        (awaited.verbs, awaited.any_verb) = (awaited.verbs & !bit(verb), false);
        let now_ns = support::monotonic_ns();
        for (refused, sequel) in self.sequels(pid) {
            sequel.went_on_ns.get_or_insert(now_ns);
            if refused == verb {
                sequel.granted_ns.get_or_insert(now_ns);
            }
        }
    }

    pub(crate) fn exited(&mut self, pid: i32, now_ns: u64, ending: Ending) {
        if self.followed.remove(&pid).is_some() {
            self.following = self.following.saturating_sub(1);
            (self.sequels(pid)).for_each(|(_, sequel)| sequel.exit = Some((now_ns, ending)));
        }
    }
}
