// SPDX-License-Identifier: GPL-2.0

//! The error completions that kernel users poll, on any driver.
//!
//! A process polls hardware without the kernel, so its completions never come by here.

use crate::{
    bindings,
    event::PollEvents,
    poll_array,
    wc::{result_of_poll, work_error},
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::Arc,
};
use rdma::{
    client::{Client, Registration},
    device::{Device, DeviceRef},
};
use support::{
    compat::SpinLockIrq,
    identity::Identity,
    probe::{always, Arguments, Function, Point, Probe, ReturnValue, SharedProbe, SharedProbes},
    with_class, MaySleep,
};

/// The devices whose shared CQs can be searched when a kernel user logs an error.
///
/// # Invariants
///
/// Each of `devices` has been added to this client, and not yet removed from it.
#[pin_data]
struct Search<O: PollEvents> {
    observer: Arc<O>,
    #[pin]
    devices: SpinLockIrq<RBTree<Identity, Candidate>>,
}

struct Candidate {
    device: DeviceRef,
    wanted: bool,
}

/// Keeps a device in a [`Search`].
struct Listed<'a, O: PollEvents>(&'a Search<O>, Identity);

impl<O: PollEvents> Client for Search<O> {
    type Data<'a> = Listed<'a, O>;

    fn add<'a>(&'a self, device: &'a Device, _: &MaySleep) -> Result<Listed<'a, O>> {
        let candidate = Candidate {
            device: device.try_get().ok_or(ENODEV)?,
            wanted: false,
        };
        let node = RBTreeNode::new(device.identity(), candidate, GFP_KERNEL)?;
        // INVARIANT: The client's data takes the device out again.
        self.devices.lock().insert(node);
        Ok(Listed(self, device.identity()))
    }
}

impl<O: PollEvents> Drop for Listed<'_, O> {
    fn drop(&mut self) {
        self.0.devices.lock().remove(&self.1);
    }
}

impl<O: PollEvents> Search<O> {
    fn want(&self, device: Identity, wanted: bool) {
        if let Some(candidate) = self.devices.lock().get_mut(&device) {
            candidate.wanted = wanted;
        }
    }
}

/// Probes that find error completions.
///
/// # Invariants
///
/// `logging` is attached only while `_client` is registered: a device that goes does not wait for
/// a client that is being unregistered.
#[pin_data]
pub struct PollProbes<O: PollEvents> {
    search: Arc<Search<O>>,
    logging: Pin<KBox<Probe<Search<O>>>>,
    _client: Pin<KBox<Registration<Search<O>>>>,
    /// Those on drivers' `poll_cq`, one for all the devices of a driver.
    #[pin]
    probes: SharedProbes<O>,
}

/// Keeps the completions of a device under watch.
pub struct Subscription<'a, O: PollEvents> {
    polling: &'a PollProbes<O>,
    device: Identity,
    /// The probe on its `poll_cq`.
    share: Option<SharedProbe<'a, O>>,
}

impl<O: PollEvents> PollProbes<O> {
    /// Creates a set that watches no device.
    pub fn new(observer: Arc<O>) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(move || {
            let probes = SharedProbes::new(observer.clone());
            let search =
                pin_init!(Search { observer, devices <- with_class!(SpinLockIrq, RBTree::new()) });
            let search = Arc::pin_init(search, GFP_KERNEL)?;
            let client = Registration::new(c"rdmadiag_polling", search.clone());
            // SAFETY: `logging` is written for this function.
            let point = unsafe { Point::new(Function::Named(c"ib_wc_status_msg"), logging, None) };
            // INVARIANT: The probe comes after the client, and its field is dropped first.
            Ok(try_pin_init!(Self {
                _client: KBox::pin_init(client, GFP_KERNEL)?,
                logging: Probe::attach(point, search.clone())?,
                search,
                probes <- probes,
            }))
        })
    }

    /// Starts to watch `device`.
    ///
    /// This costs healthy traffic nothing. With `every_poll` it does, and no error is missed.
    pub fn subscribe<'a>(
        &'a self,
        device: &'a Device,
        every_poll: bool,
        _: &MaySleep,
    ) -> Subscription<'a, O> {
        let address = device.ops().poll_cq.filter(|_| every_poll);
        let share = address.and_then(|address| {
            // SAFETY: `polled` is written for `poll_cq`.
            let point = unsafe { Point::new(Function::At(address), always, Some(polled::<O>)) };
            let share = self.probes.share(address, point);
            share
                .inspect_err(|error| pr_warn!("cannot probe poll_cq: {:?}\n", error))
                .ok()
        });
        self.search.want(device.identity(), share.is_none());
        Subscription {
            polling: self,
            device: device.identity(),
            share,
        }
    }

    /// Returns how many calls the probes did not see.
    pub fn missed(&self, _: &MaySleep) -> u64 {
        self.probes.missed().saturating_add(self.logging.missed())
    }
}

impl<O: PollEvents> Subscription<'_, O> {
    /// Whether every poll is probed.
    pub fn sees_every_poll(&self) -> bool {
        self.share.is_some()
    }
}

impl<O: PollEvents> Drop for Subscription<'_, O> {
    fn drop(&mut self) {
        self.polling.search.want(self.device, false);
    }
}

/// NVMe, iSER and RTRS name the status of a failed completion while it is still in its CQ's array.
///
/// # Safety
///
/// For the entry to `ib_wc_status_msg(status)`.
unsafe fn logging<O: PollEvents>(search: &Search<O>, arguments: &Arguments) -> bool {
    // mlx5 does too, from within its poll and under its CQ's lock, before it has written the ID.
    if arguments.int::<0>() != bindings::IB_WC_SUCCESS && !arguments.irqs_disabled() {
        let devices = search.devices.lock();
        for Candidate { device, .. } in devices.values().filter(|candidate| candidate.wanted) {
            // SAFETY: `PollProbes` detaches this probe before it unregisters the client, so only
            // its own removal can take `device` from the client, and `Listed::drop` then waits for
            // the lock on `devices`. The probed call had interrupts on.
            unsafe {
                poll_array::for_each_current_error(device, |error| {
                    search.observer.found(device, error)
                })
            };
        }
    }
    false
}

/// # Safety
///
/// For the return from a driver's `poll_cq(cq, num_entries, wc)`.
unsafe fn polled<O: PollEvents>(observer: &O, arguments: &Arguments, result: ReturnValue) {
    // SAFETY: `subscribe` attaches this handler only to the return from a `poll_cq`.
    let (device, completions) = unsafe { result_of_poll(arguments, result) };
    for wc in completions {
        // SAFETY: `wc` is one of the entries that `poll_cq` has filled, in the poller's array. It
        // has the status, and in an error completion the ID and the queue pair.
        let wc = unsafe { &*wc };
        if let Some(error) = work_error(device, wc) {
            observer.polled(device, Identity::of(wc.qp), error);
        }
    }
}
