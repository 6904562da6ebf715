// SPDX-License-Identifier: GPL-2.0

//! The hooks that feed the log, and `/proc/net/sdpprf_control`, which switches them.

use crate::{
    groups::{Group, Groups},
    log::Log,
    work::Work,
};
use core::fmt::Write;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use prf_sink::Attachment;
use rdma::{changes::Changes, procfs, text::Text, traffic, watch::Watch, work, MaySleep};

prf_sink::export!(EXPORTS: Log);

/// The hooks on the data path. They exist only while their groups are on.
#[derive(Default)]
struct Taps {
    work: Option<(work::Tap<Work>, Watch<Work>)>,
    mads: Option<traffic::Tap<Log>>,
    /// What those that are gone had missed.
    missed: u64,
}

impl Taps {
    /// A completion is timed from its post, so either group needs the probes of both.
    fn needs_work(groups: Groups) -> bool {
        groups.has(Group::Posts) || groups.has(Group::Completions)
    }

    /// Detaches those that `groups` do not need.
    fn prune(&mut self, groups: Groups, sleep: &MaySleep) {
        let gone = Self {
            work: self.work.take_if(|_| !Self::needs_work(groups)),
            mads: self.mads.take_if(|_| !groups.has(Group::Mads)),
            missed: self.missed,
        };
        self.missed = gone.missed(sleep);
    }

    fn missed(&self, sleep: &MaySleep) -> u64 {
        let work = self.work.as_ref().map_or(0, |(tap, watch)| {
            tap.missed(sleep).saturating_add(watch.missed(sleep))
        });
        let mads = self.mads.as_ref().map_or(0, traffic::Tap::missed);
        self.missed.saturating_add(work).saturating_add(mads)
    }
}

#[pin_data]
pub(crate) struct Control {
    pub(crate) log: Arc<Log>,
    backends: bool,
    watch: Watch<Log>,
    changes: Changes<Log>,
    modules: Attachment<Log>,
    #[pin]
    taps: Mutex<Taps>,
}

impl Control {
    pub(crate) fn new(log: Arc<Log>, backends: bool) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            watch: Watch::new(log.clone(), backends)?,
            changes: Changes::new(log.clone())?,
            modules: EXPORTS.attach(log.clone())?,
            log,
            backends,
            taps <- new_mutex!(Taps::default()),
        });
        let this = Arc::pin_init(init, GFP_KERNEL)?;
        this.apply(&mut this.taps.lock(), Groups::initial())?;
        Ok(this)
    }

    /// Attaches the taps that `groups` need, and only then switches to them.
    fn apply(&self, taps: &mut Taps, groups: Groups) -> Result {
        if Taps::needs_work(groups) && taps.work.is_none() {
            let work = Arc::new(Work::new(self.log.clone())?, GFP_KERNEL)?;
            let watch = Watch::new(work.clone(), false)?;
            taps.work = Some((work::Tap::new(work, self.backends)?, watch));
        }
        if groups.has(Group::Mads) && taps.mads.is_none() {
            taps.mads = Some(traffic::Tap::new(self.log.clone())?);
        }
        self.log.set_groups(groups);
        self.modules.enable(groups.has(Group::Modules));
        Ok(())
    }

    /// Returns how many probed calls went unseen since the module was loaded.
    pub(crate) fn missed(&self, sleep: &MaySleep) -> u64 {
        let always = self
            .watch
            .missed(sleep)
            .saturating_add(self.changes.missed(sleep));
        always.saturating_add(self.taps.lock().missed(sleep))
    }
}

impl procfs::File for Control {
    const PIECE: usize = 256;

    /// Whether the line has been read.
    type Cursor = bool;

    fn open(&self) -> Result<bool> {
        Ok(false)
    }

    fn read(&self, done: &mut bool, text: &mut Text, _: &MaySleep) -> Result {
        if !core::mem::replace(done, true) {
            let groups = self.log.groups();
            for (n, &(group, name)) in Group::ALL.iter().enumerate() {
                let space = if n == 0 { "" } else { " " };
                write!(text, "{space}{name}={}", u8::from(groups.has(group)))?;
            }
            writeln!(text)?;
        }
        Ok(())
    }

    fn write(&self, _: &mut bool, bytes: &[u8], sleep: &MaySleep) -> Result {
        // A write of this size may have been cut short.
        if bytes.len() >= procfs::MAX_WRITE {
            return Err(E2BIG);
        }
        let text = core::str::from_utf8(bytes).map_err(|_| EINVAL)?;
        let mut taps = self.taps.lock();
        let result = self.apply(&mut taps, self.log.groups().edited(text).ok_or(EINVAL)?);
        taps.prune(self.log.groups(), sleep);
        result
    }
}
