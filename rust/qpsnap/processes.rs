// SPDX-License-Identifier: GPL-2.0

//! Noting what processes are refused, what they wait for in vain, and how they end.

use crate::{
    history::{Departure, MadTimeout},
    holders::Holder,
    notes::atomic,
    params::enabled,
    recorder::Recorder,
    refusals::{Clue, Limits, Refusal, Sequel, Source},
};
use kernel::prelude::*;
use observe::event::{AddressVector, Call, MadEvents, UserMad, Verb, VerbEvents};
use rdma::{
    device::Device,
    limits::{CgroupLimits, DeviceLimits},
    owner::Owner,
};
use support::{
    identity::Identity,
    monotonic_ns,
    process::{current_pid, Exit, ExitEvents, Memlock, Process},
    text::Name,
};

fn source(device: &Device, address: AddressVector) -> Option<Source> {
    let port = Some(address.port.into()).filter(|port| device.ports().contains(port))?;
    Some(Source {
        roce: device.is_roce(port),
        needs_grh: device.needs_grh(port),
        gid: address.route.and_then(|(index, _)| device.gid(port, index)),
    })
}

impl VerbEvents for Recorder {
    fn refused(&self, device: Identity, verb: Verb, error: Error, call: &Call) {
        let (true, Owner::User { process, cgroup }) = (enabled(), Owner::current()) else {
            return;
        };
        let tracker = self.tracker(device);
        let qps = tracker.as_ref().map(|tracker| {
            let table = tracker.table.lock();
            let holder = table.holders.0.get(&process.pid);
            let own = holder.map_or([0; 2], |holder| [holder.qps, holder.connected]);
            [table.tracked, own[0], own[1]]
        });
        let (known, now_ns) = (tracker.as_ref().map(|t| &*t.device), monotonic_ns());
        let address = call.address;
        let refusal = try_init!(Refusal {
            time_ns: now_ns,
            count: 1,
            last: (now_ns, process.pid),
            sequel: Sequel::default(),
            device: known.map_or(Name::EMPTY, Device::name),
            process,
            cgroup,
            verb,
            error,
            call: *call,
            clue: None,
            source: known.zip(address).and_then(|(d, to)| source(d, to)),
            limits <- init!(Limits {
                memlock: Memlock::current(),
                cgroup: known.map(CgroupLimits::current).unwrap_or_default(),
                device: known.map(DeviceLimits::of),
                qps: qps.unwrap_or_default(),
            }),
        });
        let refusal: Result<_> = KBox::init(refusal, atomic());
        let refusals = &mut self.history.lock().refusals;
        match refusal {
            Ok(refusal) => refusals.add(refusal),
            Err(_) => refusals.notes.count_lost(),
        }
    }

    fn granted(&self, verb: Verb) {
        self.history.lock().refusals.granted(current_pid(), verb);
    }

    fn not_pinned(&self, length: u64, error: Error) {
        self.leave_clue(error, Clue::NotPinned(length));
    }
}

impl ExitEvents for Recorder {
    fn exiting(&self, exit: &Exit) {
        let time_ns = monotonic_ns();
        (self.history.lock().refusals).exited(exit.pid, time_ns, exit.ending);
        for tracker in self.trackers() {
            let mut table = tracker.table.lock();
            let holder = table.holders.0.get_mut(&exit.pid);
            let own = |it: &&mut Holder| it.ended.is_none() && it.profile.is_of(exit.start_ns);
            let Some(holder) = holder.filter(own) else {
                continue;
            };
            let departure = (enabled() && holder.connected != 0).then(|| Departure {
                time_ns,
                device: tracker.device.name(),
                exit: *exit,
                profile: holder.profile.clone(),
                connected: holder.connected,
                qps: KVec::new(),
            });
            let note = departure.and_then(|departure| self.history.lock().add_exit(departure));
            holder.ended = Some((exit.ending, note));
        }
    }
}

#[vtable]
impl MadEvents for Recorder {
    fn umad_timed_out(&self, mad: &UserMad, to: AddressVector) {
        let time_ns = monotonic_ns();
        if let Some(tracker) = self.tracker(mad.device).filter(|_| enabled()) {
            self.history.lock().add_timeout(MadTimeout {
                time_ns,
                last_ns: time_ns,
                count: 1,
                device: tracker.device.name(),
                process: Process::current(),
                header: mad.header,
                to,
            });
        }
    }
}
