// SPDX-License-Identifier: GPL-2.0

//! The error completions that kernel users poll, on any driver.
//!
//! A process polls hardware without the kernel, so its completions never come by here.

use crate::{
    bindings,
    device::Device,
    driver::{WorkError, WorkRequest},
    names::Status,
    probe::{always, Arguments, Function, Point, Probe},
    secret::Identity,
    MaySleep,
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// What a [`Polling`] reports to.
pub trait Observer: Send + Sync + 'static {
    /// A completion that is no success has been polled. May come in an interrupt.
    ///
    /// The queue pair may have been destroyed by now, so there is only its identity.
    fn polled(&self, device: &Device, qp: Identity, error: WorkError);
}

struct Shared<O: Observer> {
    function: usize,
    users: usize,
    probe: Pin<KBox<Probe<O>>>,
}

/// Probes on drivers' `poll_cq`, one for all the devices of a driver.
#[pin_data]
pub struct Polling<O: Observer> {
    observer: Arc<O>,
    #[pin]
    probes: Mutex<KVec<Shared<O>>>,
}

/// Keeps the completions of a device, and so of its driver's other devices, under watch.
pub struct Subscription<'a, O: Observer> {
    polling: &'a Polling<O>,
    function: usize,
}

impl<O: Observer> Polling<O> {
    /// Creates a set with no probes.
    pub fn new(observer: Arc<O>) -> impl PinInit<Self> {
        pin_init!(Self { observer, probes <- new_mutex!(KVec::new()) })
    }

    /// Starts to watch the completions of `device`.
    pub fn subscribe<'a>(
        &'a self,
        device: &'a Device,
        _: &MaySleep,
    ) -> Result<Subscription<'a, O>> {
        let function = device.ops().poll_cq.ok_or(ENOTSUPP)? as usize;
        let mut probes = self.probes.lock();
        if let Some(shared) = probes.iter_mut().find(|s| s.function == function) {
            shared.users = shared.users.saturating_add(1);
        } else {
            // SAFETY: `polled` is written for `poll_cq`.
            let point = unsafe { Point::new(Function::At(function), always, Some(polled::<O>)) };
            let shared = Shared {
                function,
                users: 1,
                probe: Probe::attach(point, self.observer.clone())?,
            };
            probes.push(shared, GFP_KERNEL)?;
        }
        Ok(Subscription {
            polling: self,
            function,
        })
    }

    /// Returns how many polls the present probes did not see.
    pub fn missed(&self, _: &MaySleep) -> u64 {
        let probes = self.probes.lock();
        let counts = probes.iter().map(|shared| shared.probe.missed());
        counts.fold(0, u64::saturating_add)
    }
}

impl<O: Observer> Drop for Subscription<'_, O> {
    fn drop(&mut self) {
        self.polling.probes.lock().retain(|shared| {
            if shared.function == self.function {
                shared.users = shared.users.saturating_sub(1);
            }
            shared.users != 0
        });
    }
}

/// # Safety
///
/// For the return from a driver's `poll_cq(cq, num_entries, wc)`.
unsafe fn polled<O: Observer>(observer: &O, arguments: &Arguments, result: c_int) {
    let completions = arguments.pointer::<2, bindings::ib_wc>();
    for i in 0..result.min(arguments.int::<1>() as c_int).max(0) as usize {
        // SAFETY: The caller's array has this entry, and keeps the CQ. The driver has filled in
        // the status; and in an error completion the ID, the queue pair and, but for ocrdma, the
        // vendor's error.
        unsafe {
            let wc = completions.add(i);
            if (*wc).status == bindings::IB_WC_SUCCESS {
                continue;
            }
            let status = (*wc).status.try_into().unwrap_or(Status::GeneralErr);
            let request = WorkRequest::with_id((*wc).__bindgen_anon_1.wr_id);
            let device = Device::from_raw((*arguments.pointer::<0, bindings::ib_cq>()).device);
            let filled = device.ops().driver_id != bindings::RDMA_DRIVER_OCRDMA;
            let error = WorkError {
                vendor_error: filled.then(|| (*wc).vendor_err),
                ..WorkError::new(status, request)
            };
            observer.polled(device, Identity::of((*wc).qp), error);
        }
    }
}
