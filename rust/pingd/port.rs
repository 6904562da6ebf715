// SPDX-License-Identifier: GPL-2.0

//! Deciding whether, and in which thread, a request is answered.
//!
//! A port handles its MADs one at a time, connection set-up included, so nothing may wait there. A
//! request is answered on the spot if the way back is known and its address handle takes no
//! firmware command, and by a worker if not.

use crate::{
    counters::{Counters, Outcome},
    limit::{Cached, Grant, Limiter, Slots, WORKERS},
    params::RATE,
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use rdma::{
    address::{Origin, Path, Sender},
    device::{Device, DeviceRef},
    driver::Driver,
    mad::Reply,
    names::QpState,
    qp::QpRef,
};
use support::{workqueue::Workqueue, MaySleep};

/// The most requests of a port that wait or are being sent. The MAD core would queue any number.
const MAX_BACKLOG: u64 = 512;
/// How many slow questions a port takes in a second. They can cost firmware commands.
const SLOW_RATE: u32 = 100;

/// A request that deserves an answer.
pub(crate) trait Task: Send + 'static {
    fn origin(&self) -> Origin;

    /// Whether the answer takes too long for the receive handler.
    fn is_slow(&self) -> bool;

    /// Posts the reply. Its completion, or else the error, decides the request's outcome.
    fn answer(self, port: &Port, path: &Path<'_>, sleep: &MaySleep) -> Result<(), Outcome>;
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        if error == ENOSPC {
            Self::Busy
        } else {
            Self::Failed
        }
    }
}

#[pin_data]
pub(crate) struct Port {
    pub(crate) device: DeviceRef,
    pub(crate) number: u32,
    pub(crate) counters: Arc<Counters>,
    #[pin]
    limiter: Mutex<KBox<Limiter<Sender>>>,
    #[pin]
    slow_limiter: Mutex<KBox<Limiter<Sender>>>,
    #[pin]
    slots: Mutex<KBox<Slots<Sender>>>,
    #[pin]
    mtu: Mutex<Cached<u32>>,
    #[pin]
    qp1_failed: Mutex<Cached<bool>>,
    slow_handles: bool,
    /// Held across the firmware commands for an address handle. So however many requests come, the
    /// commands that set up a connection wait behind one of ours, and at most one more
    /// for each echo QP, whose completion frees its own handle.
    #[pin]
    handles: Mutex<()>,
    #[pin]
    queries: Mutex<()>,
    workers: Workqueue,
}

impl Port {
    pub(crate) fn new(device: &Device, number: u32, counters: Arc<Counters>) -> Result<Arc<Self>> {
        let limiter = KBox::new(Limiter::new(), GFP_KERNEL)?;
        let slow_limiter = KBox::new(Limiter::new(), GFP_KERNEL)?;
        let slots = KBox::new(Slots::new(), GFP_KERNEL)?;
        let port = try_pin_init!(Self {
            device: device.try_get().ok_or(ENODEV)?,
            number,
            counters,
            limiter <- new_mutex!(limiter),
            slow_limiter <- new_mutex!(slow_limiter),
            slots <- new_mutex!(slots),
            mtu <- new_mutex!(Cached::new()),
            qp1_failed <- new_mutex!(Cached::new()),
            slow_handles: Driver::of(device).slow_handles,
            handles <- new_mutex!(()),
            queries <- new_mutex!(()),
            workers: Workqueue::new(c"ib_pingd", WORKERS)?,
        });
        Arc::pin_init(port, GFP_KERNEL)
    }

    /// Sleeps until the requests that wait for a worker have been answered.
    pub(crate) fn flush(&self) {
        self.workers.flush();
    }

    /// Returns the port's MTU. To ask the driver can take the RTNL, and make the core log a line.
    pub(crate) fn mtu(&self, sleep: &MaySleep) -> Option<u32> {
        let ask = || self.device.mtu(self.number, sleep).ok();
        self.mtu.lock().get(support::monotonic_ns(), ask)
    }

    /// Whether no MAD can arrive any more. rxe fails QP1 when its interface is taken down, and the
    /// core never brings it back. Hardware is not asked, since that would be a firmware command.
    pub(crate) fn has_lost_qp1(&self, sleep: &MaySleep) -> bool {
        let ask = || {
            // The ID of a QP1 has its port in the top byte.
            let qp = QpRef::find(&self.device, (self.number << 24) | 1, sleep)?;
            Some(qp.query(sleep).ok()?.state? == QpState::Error)
        };
        let now_ns = support::monotonic_ns();
        self.device.is_software() && self.qp1_failed.lock().get(now_ns, ask) == Some(true)
    }

    /// Counts a reply to `origin` against the limits.
    pub(crate) fn admit(&self, origin: &Origin) -> Result<(), Outcome> {
        let sender = origin.sender().ok_or(Outcome::Ignored)?;
        let grant = self
            .limiter
            .lock()
            .admit(sender, support::monotonic_ns(), RATE.get());
        let room = match grant.ok_or(Outcome::Limited)? {
            Grant::Share => MAX_BACKLOG,
            Grant::Spare => MAX_BACKLOG / 2,
        };
        (self.counters.backlog() <= room)
            .then_some(())
            .ok_or(Outcome::Busy)
    }

    pub(crate) fn sent(&self, success: bool) {
        self.counters.end(if success {
            Outcome::Replied
        } else {
            Outcome::Failed
        });
    }

    /// Runs one query at a time, so that firmware that has hung holds only one queue pair.
    pub(crate) fn query<R>(&self, query: impl FnOnce() -> R) -> R {
        let _guard = self.queries.lock();
        query()
    }

    /// Runs what creates or destroys an address handle.
    pub(crate) fn with_handle<R>(&self, command: impl FnOnce() -> R) -> R {
        let _guard = self.slow_handles.then(|| self.handles.lock());
        command()
    }

    /// Frees a reply that has been sent. Later requests wait behind that, which bounds how many do.
    pub(crate) fn retire(this: &Arc<Self>, reply: Reply, sleep: &MaySleep) {
        if this.slow_handles {
            let port = this.clone();
            let work = move |_: &MaySleep| port.with_handle(|| drop(reply));
            // Without memory, it is dropped here.
            let _ = this.workers.spawn(sleep, work);
        }
    }

    /// Counts a request, and sees it to its end.
    pub(crate) fn serve(this: &Arc<Self>, task: Result<impl Task, Outcome>, sleep: &MaySleep) {
        this.counters.begin();
        if let Err(outcome) = task.and_then(|task| Self::dispatch(this, task, sleep)) {
            this.counters.end(outcome);
        }
    }

    fn dispatch(this: &Arc<Self>, task: impl Task, sleep: &MaySleep) -> Result<(), Outcome> {
        let origin = task.origin();
        let sender = origin.sender().ok_or(Outcome::Ignored)?;
        // A sender that cannot be answered must not use up the rate, so it is counted only now.
        let path = origin.resolve_now(&this.device, sleep);
        let resolved = path.is_some();
        if let Some(path) = path {
            this.admit(&origin)?;
            if !task.is_slow() && !this.slow_handles {
                return task.answer(this, &path, sleep);
            }
        }

        let slot = this
            .slots
            .lock()
            .take(sender, resolved)
            .ok_or(Outcome::Busy)?;
        let port = this.clone();
        let work = move |sleep: &MaySleep| {
            let path = origin.resolve(&port.device, sleep);
            let result = path.map_err(|_| Outcome::Unresolved).and_then(|path| {
                if !resolved {
                    port.admit(&origin)?;
                }
                if task.is_slow() {
                    let now_ns = support::monotonic_ns();
                    let grant = port.slow_limiter.lock().admit(sender, now_ns, SLOW_RATE);
                    grant.ok_or(Outcome::Limited)?;
                }
                task.answer(&port, &path, sleep)
            });
            port.slots.lock().release(slot);
            if let Err(outcome) = result {
                port.counters.end(outcome);
            }
        };
        let queued = this.workers.spawn(sleep, work);
        Ok(queued.inspect_err(|_| this.slots.lock().release(slot))?)
    }
}
