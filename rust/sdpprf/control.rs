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
use observe::probes::{MadProbes, MrProbes, PortProbes, QpProbes, WorkProbes};
use prf_sink::Attachment;
use support::{procfs, text::Text, MaySleep};

prf_sink::export!(EXPORTS: Log);

/// The hooks on the data path. They exist only while their groups are on.
#[derive(Default)]
struct Optional {
    work: Option<(WorkProbes<Work>, QpProbes<Work>)>,
    mads: Option<MadProbes<Log>>,
    mrs: Option<MrProbes<Log>>,
    /// What those that are gone had missed.
    missed: u64,
}

impl Optional {
    /// A completion is timed from its post, so either group needs the probes of both.
    fn needs_work(groups: Groups) -> bool {
        groups.has(Group::Posts) || groups.has(Group::Completions)
    }

    /// Detaches those that `groups` do not need.
    fn prune(&mut self, groups: Groups, sleep: &MaySleep) {
        let gone = Self {
            work: self.work.take_if(|_| !Self::needs_work(groups)),
            mads: self.mads.take_if(|_| !groups.has(Group::Mads)),
            mrs: self.mrs.take_if(|_| !groups.has(Group::Mr)),
            missed: self.missed,
        };
        self.missed = gone.missed(sleep);
    }

    fn missed(&self, sleep: &MaySleep) -> u64 {
        let work = self.work.as_ref().map_or(0, |(work, qps)| {
            work.missed(sleep).saturating_add(qps.missed(sleep))
        });
        let mads = self.mads.as_ref().map_or(0, MadProbes::missed);
        let mrs = self.mrs.as_ref().map_or(0, |mrs| mrs.missed(sleep));
        [work, mads, mrs]
            .into_iter()
            .fold(self.missed, u64::saturating_add)
    }
}

#[pin_data]
pub(crate) struct Control {
    pub(crate) log: Arc<Log>,
    backends: bool,
    qps: QpProbes<Log>,
    ports: PortProbes<Log>,
    modules: Attachment<Log>,
    #[pin]
    optional: Mutex<Optional>,
}

impl Control {
    pub(crate) fn new(log: Arc<Log>, backends: bool) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            qps: QpProbes::new(log.clone(), backends)?,
            ports: PortProbes::new(log.clone())?,
            modules: EXPORTS.attach(log.clone())?,
            log,
            backends,
            optional <- new_mutex!(Optional::default()),
        });
        let this = Arc::pin_init(init, GFP_KERNEL)?;
        this.apply(&mut this.optional.lock(), Groups::initial())?;
        Ok(this)
    }

    /// Attaches the probes that `groups` need, and only then switches to them.
    fn apply(&self, optional: &mut Optional, groups: Groups) -> Result {
        if Optional::needs_work(groups) && optional.work.is_none() {
            let work = Arc::new(Work::new(self.log.clone())?, GFP_KERNEL)?;
            let qps = QpProbes::new(work.clone(), false)?;
            optional.work = Some((WorkProbes::new(work, self.backends)?, qps));
        }
        if groups.has(Group::Mads) && optional.mads.is_none() {
            optional.mads = Some(MadProbes::new(self.log.clone())?);
        }
        if groups.has(Group::Mr) && optional.mrs.is_none() {
            optional.mrs = Some(MrProbes::new(self.log.clone())?);
        }
        self.log.set_groups(groups);
        self.modules.enable(groups.has(Group::Modules));
        Ok(())
    }

    /// Returns how many probed calls went unseen since the module was loaded.
    pub(crate) fn missed(&self, sleep: &MaySleep) -> u64 {
        let always = self
            .qps
            .missed(sleep)
            .saturating_add(self.ports.missed(sleep));
        always.saturating_add(self.optional.lock().missed(sleep))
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
        let mut optional = self.optional.lock();
        let result = self.apply(&mut optional, self.log.groups().edited(text).ok_or(EINVAL)?);
        optional.prune(self.log.groups(), sleep);
        result
    }
}
