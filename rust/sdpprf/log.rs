// SPDX-License-Identifier: GPL-2.0

//! The rings, one for each CPU, and the way into them.

use crate::{
    counters::{Counter, Counters},
    event::{Event, Extra, Kind},
    groups::{Group, Groups},
    keep::{Keep, Role},
    kept::Kept,
    record::{self, Builder},
    sites::Sites,
};
use core::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
};
use prf::{Ports, Words};
use prf_sink::{Item, Sink, Site};
use ring::{Counts, Journal, Place, Slot, LONG_WORDS, WORDS};
use support::{
    clock::Clock,
    identity::Hasher,
    percpu::{Cpu, CpuGuard, PerCpu},
};

/// What SDP's ring held, and what a CPU gets by default.
const USUAL_ENTRIES: usize = 1 << 16;
/// What all CPUs share by default, with a MiB set aside for the rest of the module.
const USUAL_BYTES: usize = (63 << 20) - Sites::BYTES - Keep::USUAL_BYTES;
/// The most that all CPUs can be given.
const MAX_BYTES: usize = 1 << 30;

/// No event has come since the last clear.
const EMPTY: u32 = 1;
/// A QP has failed, and events are turned away.
const FROZEN: u32 = 2;

type LongSlot = Slot<LONG_WORDS>;
pub(crate) type Ring = Journal<VVec<Slot>, VVec<LongSlot>>;

/// How many records each CPU keeps.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub(crate) entries: usize,
    /// How many of them can be long.
    pub(crate) long_entries: usize,
}

impl Size {
    /// Takes the parameters, in which 0 asks for the default.
    pub(crate) fn new(entries: u32, long_entries: u32) -> Result<Self> {
        let cpus = Cpu::possible().count();
        let asked = |count: u32| (count != 0).then(|| (count as usize).next_power_of_two().max(2));
        let fits = |size: &Self, bytes| size.bytes().saturating_mul(cpus) <= bytes;

        // Long records give way first, down to one in 32.
        let halves = |from: usize| (0..usize::BITS).map(move |shift| (from >> shift).max(2));
        let most = asked(entries).unwrap_or(USUAL_ENTRIES);
        let mut sizes = halves(most).flat_map(|entries| {
            halves(entries / 4).take(4).map(move |usual| Self {
                entries,
                long_entries: asked(long_entries).unwrap_or(usual),
            })
        });
        let size = match entries {
            0 => sizes.find(|size| fits(size, USUAL_BYTES)),
            _ => sizes.take(4).find(|size| fits(size, MAX_BYTES)),
        };
        size.ok_or(E2BIG).inspect_err(|_| {
            let limit = if entries == 0 {
                "64 MiB: set entries too"
            } else {
                "1 GiB"
            };
            pr_err!(
                "rings of that size on {} CPUs are more than {}\n",
                cpus,
                limit
            )
        })
    }

    fn bytes(&self) -> usize {
        let short = self.entries.saturating_mul(size_of::<Slot>());
        let long = self.long_entries.saturating_mul(size_of::<LongSlot>());
        short.saturating_add(long).saturating_add(Counters::BYTES)
    }
}

/// All that a writer changes.
struct Local {
    ring: Ring,
    counters: Counters,
    /// Events that came while the log was frozen, since the last clear.
    skipped: AtomicU64,
}

pub(crate) struct Log {
    cpus: PerCpu<Local>,
    pub(crate) size: Size,
    pub(crate) sites: Sites,
    pub(crate) keep: Keep,
    pub(crate) clock: Clock,
    pub(crate) hasher: Hasher,
    groups: AtomicU32,
    /// [`EMPTY`] and [`FROZEN`], in one word since every event has to look.
    state: AtomicU32,
    /// The time of the first event since the last clear, or 0.
    origin: AtomicU64,
    /// What the rings had lost when they were cleared. It is locked while they are.
    lost_before: Pin<KBox<Mutex<u64>>>,
}

impl Log {
    /// Makes a log with every group off.
    pub(crate) fn new(size: Size, kept_qps: u32) -> Result<Self> {
        let local = |cpu: Cpu| {
            let (short, long) = (
                cpu.allocate(size.entries)?,
                cpu.allocate(size.long_entries)?,
            );
            Ok(Local {
                ring: Journal::new(short, long).ok_or(EINVAL)?,
                counters: Counters::new(cpu)?,
                skipped: AtomicU64::new(0),
            })
        };
        Ok(Self {
            cpus: PerCpu::new(local)?,
            size,
            sites: Sites::new()?,
            keep: Keep::new(kept_qps)?,
            clock: Clock::new(),
            hasher: Hasher::random(),
            groups: AtomicU32::new(0),
            state: AtomicU32::new(EMPTY),
            origin: AtomicU64::new(0),
            lost_before: KBox::pin_init(new_mutex!(0), GFP_KERNEL)?,
        })
    }

    /// Counts an event, and returns this CPU's share of the log.
    #[inline(always)]
    fn enter(&self, guard: &CpuGuard, subject: u64) -> Option<&Local> {
        let local = self.cpus.local(guard)?;
        local.counters.add(Counter::Id(subject as u16));
        Some(local)
    }

    /// Unless the log is frozen, has `push` append an event to the ring.
    fn admit(&self, local: &Local, push: impl FnOnce(&Ring) -> Option<Place>) -> Option<Place> {
        let state = self.state.load(Relaxed);
        if state != 0 && self.is_frozen() {
            local.skipped.fetch_add(1, Relaxed);
            local.counters.add(Counter::Skipped);
            return None;
        }
        let place = push(&local.ring)?;
        // Of two first events, either will do.
        if state != 0 && self.state.fetch_and(!EMPTY, Acquire) & EMPTY != 0 {
            self.origin.store(place.time, Relaxed);
        }
        Some(place)
    }

    #[cold]
    #[inline(never)]
    fn admit_short(&self, local: &Local, words: &Words) -> Option<Place> {
        self.admit(local, |ring| ring.push(|| self.clock.now(), words))
    }

    fn admit_long(&self, local: &Local, words: &[u64; LONG_WORDS]) -> Option<Place> {
        self.admit(local, |ring| ring.push_long(|| self.clock.now(), words))
    }

    /// Logs an event if its group is on. Works in any context, and neither waits nor allocates.
    pub(crate) fn push(&self, event: Event) {
        match Role::of(&event) {
            Some(role) => self.push_rare(role, event, None),
            None if self.groups().has(event.kind.group()) => {
                self.words(&CpuGuard::new(), event.into_words());
            }
            None => {}
        }
    }

    /// Is [`Log::push`] for the kinds that have an [`Extra`], which all have a role.
    pub(crate) fn push_with(&self, event: Event, extra: Extra) {
        if let Some(role) = Role::of(&event) {
            self.push_rare(role, event, Some(extra));
        }
    }

    #[inline(never)]
    fn push_rare(&self, role: Role, event: Event, extra: Option<Extra>) {
        let (guard, wanted) = (CpuGuard::new(), self.groups().has(event.kind.group()));
        let mut words = event.into_words();
        record::stamp(&guard, &mut words);
        let log = || {
            let local = self.enter(&guard, words[0])?;
            let mut kept = Kept::new(words, extra.map(Extra::into_words));
            let place = match kept.is_long() {
                true => self.admit_long(local, &record::padded(&kept.words)),
                false => self.admit_short(local, &words),
            };
            kept.locate(guard.cpu(), place?);
            Some(kept)
        };
        // Even what is not logged can end a QP's life.
        self.keep.add(role, wanted.then(log).flatten());
    }

    /// Logs a message that has outgrown a short record.
    #[inline(never)]
    fn long<'a>(
        &self,
        guard: &CpuGuard,
        start: &Builder<WORDS>,
        mut rest: impl Iterator<Item = Item<'a>>,
    ) {
        let mut message = start.grown();
        // What does not fit lies beyond the end of the message.
        let _ = rest.try_for_each(|item| message.push(item));
        record::stamp(guard, &mut message.words);
        if let Some(local) = self.enter(guard, message.words[0]) {
            self.admit_long(local, &message.words);
        }
    }

    pub(crate) fn count(&self, counter: Counter) {
        self.cpus.with_local(|local| local.counters.add(counter));
    }

    /// Says that a QP has failed, which may freeze the log.
    pub(crate) fn failed(&self) {
        if self.groups().has(Group::Freeze) {
            self.state.fetch_or(FROZEN, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn groups(&self) -> Groups {
        Groups(self.groups.load(Relaxed))
    }

    pub(crate) fn set_groups(&self, groups: Groups) {
        let before = Groups(self.groups.swap(groups.0, Relaxed));
        if !(before.has(Group::Freeze) && groups.has(Group::Freeze)) {
            self.state.fetch_and(!FROZEN, Relaxed);
        }
    }

    pub(crate) fn is_frozen(&self) -> bool {
        // A failure can set the flag just after freezing has been turned off.
        self.state.load(Relaxed) & FROZEN != 0 && self.groups().has(Group::Freeze)
    }

    pub(crate) fn clear(&self) {
        let mut lost_before = self.lost_before.lock();
        *lost_before = lost_before.saturating_add(self.counts().lost);
        // This comes first, so that no event that survives is older than the origin.
        self.origin.store(0, Relaxed);
        // Release: the next origin is stored after that.
        self.state.store(EMPTY, Release);
        self.keep.clear();
        for local in self.cpus.iter() {
            local.ring.clear();
            local.skipped.store(0, Relaxed);
        }
    }

    pub(crate) fn origin(&self) -> u64 {
        self.origin.load(Relaxed)
    }

    pub(crate) fn rings(&self) -> impl Iterator<Item = &Ring> {
        self.cpus.iter().map(|local| &local.ring)
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = &Counters> {
        self.cpus.iter().map(|local| &local.counters)
    }

    /// Returns how many events are in no ring any more, but are kept.
    fn rescued(&self) -> u64 {
        let mut rescued = 0u64;
        self.keep.read(|kept| {
            let (cpu, place) = kept.location();
            let held = self
                .cpus
                .get(cpu)
                .is_some_and(|local| local.ring.holds(place));
            rescued = rescued.saturating_add((!held).into());
        });
        rescued
    }

    /// Returns the counts since the last clear. What is kept is not lost.
    pub(crate) fn counts(&self) -> Counts {
        let add = |sum: Counts, ring: Counts| Counts {
            logged: sum.logged.saturating_add(ring.logged),
            lost: sum.lost.saturating_add(ring.lost),
        };
        let mut counts = self.rings().map(Ring::counts).fold(Counts::default(), add);
        if counts.lost != 0 {
            counts.lost = counts.lost.saturating_sub(self.rescued());
        }
        counts
    }

    /// Returns how many events the rings have lost since the module was loaded.
    pub(crate) fn lost_ever(&self) -> u64 {
        let lost_before = self.lost_before.lock();
        self.counts().lost.saturating_add(*lost_before)
    }

    pub(crate) fn skipped(&self) -> u64 {
        let counts = self.cpus.iter().map(|local| local.skipped.load(Relaxed));
        counts.fold(0, u64::saturating_add)
    }
}

impl Sink for Log {
    fn register(&self, site: &Site<'_>) -> u16 {
        self.sites.register(site).unwrap_or(Kind::Unknown as u16)
    }

    #[inline(always)]
    fn words(&self, guard: &CpuGuard, mut words: Words) {
        if !self.try_words(guard, words) {
            record::stamp(guard, &mut words);
            if let Some(local) = self.enter(guard, words[0]) {
                self.admit_short(local, &words);
            }
        }
    }

    #[inline(always)]
    fn try_words(&self, guard: &CpuGuard, mut words: Words) -> bool {
        record::stamp(guard, &mut words);
        let local = self.cpus.local(guard);
        let Some(local) = local.filter(|_| self.state.load(Relaxed) == 0) else {
            return false;
        };
        let pushed = local.ring.try_push(|| self.clock.quick(), &words).is_some();
        if pushed {
            local.counters.add(Counter::Id(words[0] as u16));
        }
        pushed
    }

    #[inline(always)]
    fn items<'a>(
        &self,
        guard: &CpuGuard,
        subject: u64,
        ports: Ports,
        mut items: impl Iterator<Item = Item<'a>>,
    ) {
        let mut start = Builder::new(subject, ports);
        match items.find(|&item| start.push(item).is_none()) {
            None => self.words(guard, start.words),
            Some(next) => self.long(guard, &start, Iterator::chain([next].into_iter(), items)),
        }
    }
}
