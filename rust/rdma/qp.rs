// SPDX-License-Identifier: GPL-2.0

//! Queue pairs, and references to them through resource tracking.
//!
//! C headers: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h),
//! [`include/rdma/restrack.h`](srctree/include/rdma/restrack.h)

mod query;

pub use query::Context;

use crate::{bindings, device::Device, names::QpType, owner::Owner};
use core::{ops::Deref, ptr::NonNull};
use kernel::{error::from_err_ptr, types::Opaque};
use support::{identity::Identity, peek, text::Name, MaySleep};

/// The highest queue pair number.
const MAX_NUMBER: u32 = (1 << 24) - 1;

/// A queue pair. Nothing here sleeps; for the rest, take a [`QpRef`].
///
/// # Invariants
///
/// It wraps a valid `struct ib_qp`, which keeps its device, PD, CQs and SRQ.
#[repr(transparent)]
pub struct Qp(Opaque<bindings::ib_qp>);

// SAFETY: The methods read fields that are fixed after creation, or call functions that lock.
unsafe impl Sync for Qp {}

/// A completion queue or shared receive queue.
#[derive(Clone, Copy)]
pub struct SharedQueue {
    /// Its identity.
    pub identity: Identity,
    /// Its number in `rdma resource show`.
    pub id: u32,
    /// How many completions it holds. `None` for an SRQ.
    pub size: Option<u32>,
}

impl SharedQueue {
    /// Describes a CQ.
    ///
    /// # Safety
    ///
    /// `cq` is null or valid.
    pub unsafe fn of_cq(cq: *const bindings::ib_cq) -> Option<Self> {
        // SAFETY: `cq` is not null, so the caller keeps it valid.
        (!cq.is_null()).then(|| unsafe {
            Self {
                identity: Identity::of(cq),
                id: (*cq).res.id,
                size: (*cq).cqe.try_into().ok(),
            }
        })
    }

    /// Describes an SRQ.
    ///
    /// # Safety
    ///
    /// `srq` is null or valid.
    pub unsafe fn of_srq(srq: *const bindings::ib_srq) -> Option<Self> {
        (!srq.is_null()).then(|| Self {
            identity: Identity::of(srq),
            // SAFETY: `srq` is not null, so the caller keeps it valid.
            id: unsafe { (*srq).res.id },
            size: None,
        })
    }
}

/// The queues that a queue pair may share with others.
#[derive(Clone, Copy)]
pub struct SharedQueues {
    /// Where sends complete.
    pub send_cq: Option<SharedQueue>,
    /// Where receives complete.
    pub recv_cq: Option<SharedQueue>,
    /// Where receives come from.
    pub srq: Option<SharedQueue>,
}

impl SharedQueues {
    /// Returns those that are there. The two CQs may be the same.
    pub fn iter(&self) -> impl Iterator<Item = SharedQueue> {
        [self.send_cq, self.recv_cq, self.srq].into_iter().flatten()
    }
}

impl Qp {
    /// Wraps a queue pair that C keeps.
    ///
    /// # Safety
    ///
    /// `raw` meets the type's invariants for `'a`.
    #[inline]
    pub unsafe fn from_raw<'a>(raw: *mut bindings::ib_qp) -> &'a Self {
        // SAFETY: `Self` is a transparent wrapper, and the caller keeps the queue pair at `raw` for
        // `'a`.
        unsafe { &*raw.cast() }
    }

    /// Returns the queue pair that a resource tracking entry is part of, if it is of one.
    ///
    /// # Safety
    ///
    /// `res` and the object around it are valid for `'a`.
    #[inline]
    pub unsafe fn from_resource<'a>(res: *mut bindings::rdma_restrack_entry) -> Option<&'a Self> {
        // SAFETY: The caller keeps `res` and the object around it, which its type says is an
        // `ib_qp`.
        unsafe {
            ((*res).type_ == bindings::RDMA_RESTRACK_QP)
                .then(|| Self::from_raw(kernel::container_of!(res, bindings::ib_qp, res)))
        }
    }

    /// Returns the C structure.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::ib_qp {
        self.0.get()
    }

    fn resource(&self) -> *mut bindings::rdma_restrack_entry {
        // SAFETY: `res` lies within the `ib_qp` that `&self` borrows.
        unsafe { &raw mut (*self.as_raw()).res }
    }

    /// Returns the identity of the queue pair.
    #[inline]
    pub fn identity(&self) -> Identity {
        Identity::of(self.as_raw())
    }

    /// Returns its device.
    #[inline]
    pub fn device(&self) -> &Device {
        // SAFETY: `&self` borrows the `ib_qp`, which keeps its device.
        unsafe { Device::from_raw((*self.as_raw()).device) }
    }

    /// Returns its number.
    #[inline]
    pub fn number(&self) -> u32 {
        // SAFETY: `&self` borrows the `ib_qp`, whose number is fixed at its creation.
        unsafe { (*self.as_raw()).qp_num }
    }

    /// Returns the number that [`QpRef::find`] knows it by.
    pub fn id(&self) -> u32 {
        // SAFETY: The entry lies within the `ib_qp` that `&self` borrows.
        unsafe { (*self.resource()).id }
    }

    /// Whether `rdma resource` shows it. If not, [`Qp::id`] is 0 and finds nothing.
    pub fn is_listed(&self) -> bool {
        // SAFETY: The entry lies within the `ib_qp` that `&self` borrows, and is only read.
        unsafe { !bindings::rdma_helper_restrack_no_track(self.resource()) }
    }

    /// Whether it has a path, whose GID is still in the table. Not for NMI context.
    pub(crate) fn has_source_gid(&self) -> bool {
        // SAFETY: `&self` borrows the `ib_qp`. A modify may replace the entry, which is not followed.
        let entry = unsafe { peek!((*self.as_raw()).av_sgid_attr) };
        !entry.is_null() && self.device().has_gid_entry(Identity::of(entry))
    }

    /// Returns its transport. A driver's internal types all count as [`QpType::Driver`].
    #[inline]
    pub fn kind(&self) -> QpType {
        // SAFETY: `&self` borrows the `ib_qp`, whose type is fixed at its creation.
        let raw = unsafe { (*self.as_raw()).qp_type };
        raw.try_into().unwrap_or(QpType::Driver)
    }

    /// Whether a process owns it.
    pub fn is_user(&self) -> bool {
        // SAFETY: `res` lies within the `ib_qp` that `&self` borrows. `kern_name` is null or the
        // name of its creator, which lasts as long.
        let (user, creator) = unsafe {
            let res = self.resource();
            ((*res).user, Name::<16>::from_ptr((*res).kern_name))
        };
        // XRC targets can be shared between processes, so uverbs creates them in its own name.
        user || creator.as_bytes() == b"ib_uverbs"
    }

    /// Returns its completion queues and shared receive queue.
    pub fn shared_queues(&self) -> SharedQueues {
        let raw = self.as_raw();
        // SAFETY: `raw` is the `ib_qp` that `&self` borrows, and it keeps the queues that it has.
        unsafe {
            SharedQueues {
                send_cq: SharedQueue::of_cq((*raw).send_cq),
                recv_cq: SharedQueue::of_cq((*raw).recv_cq),
                srq: SharedQueue::of_srq((*raw).srq),
            }
        }
    }

    /// Takes a reference, unless the queue pair is not yet created or already being destroyed.
    pub fn try_get(&self) -> Option<QpRef> {
        let res = self.resource();
        // SAFETY: `res` lies within the `ib_qp` that `&self` borrows. A creation that fails frees
        // the queue pair without waiting for references, but `valid` is set only after the last
        // step that can fail.
        let taken = unsafe {
            (&raw const (*res).valid).read_volatile() && bindings::rdma_restrack_get(res) != 0
        };
        // INVARIANT: The reference was just taken.
        taken.then(|| QpRef(self.into()))
    }
}

/// A reference to a [`Qp`]. Destroying the queue pair waits for it, so hold it briefly.
///
/// # Invariants
///
/// It owns one count of the `kref` of a resource tracking entry that is past the last step of its
/// creation that can fail. Hence the driver has not begun to destroy the queue pair.
///
/// # Examples
///
/// Listing the queue pairs of a device that are in the error state.
///
/// ```
/// use kernel::prelude::*;
/// use rdma::{device::Device, names::QpState, qp::QpRef, MaySleep};
///
/// fn list_failed(device: &Device, sleep: &MaySleep) {
///     QpRef::for_each(device, sleep, |qp| {
///         let state = qp.query(sleep).ok().and_then(|attributes| attributes.state);
///         if state == Some(QpState::Error) {
///             pr_info!("QP {} is in the error state\n", qp.number());
///         }
///     });
/// }
/// ```
pub struct QpRef(NonNull<Qp>);

// SAFETY: `Qp` is `Sync`, and any thread may put the reference.
unsafe impl Send for QpRef {}
// SAFETY: Verbs may be called from several threads at once.
unsafe impl Sync for QpRef {}

impl QpRef {
    /// Looks a queue pair up by its [`Qp::id`].
    pub fn find(device: &Device, id: u32, _: &MaySleep) -> Option<Self> {
        // SAFETY: The token rules out the interrupts that the lookup's lock does not allow for.
        unsafe { Self::find_in_task(device, id) }
    }

    /// Is [`QpRef::find`] for a probe on a function that sleeps.
    ///
    /// # Safety
    ///
    /// The caller is not in an interrupt.
    pub unsafe fn find_in_task(device: &Device, id: u32) -> Option<Self> {
        // SAFETY: `device` is borrowed, and has its resource tables. The lookup takes a reference
        // to `res`, which keeps the queue pair around it.
        let qp = unsafe {
            let res =
                bindings::rdma_restrack_get_byid(device.as_raw(), bindings::RDMA_RESTRACK_QP, id);
            Qp::from_resource(from_err_ptr(res).ok()?)?
        };
        // INVARIANT: The lookup took the reference, and an entry is added after that step.
        Some(Self(qp.into()))
    }

    /// Returns the queue pairs with a number: at most one, but each port has a QP0 and a QP1.
    pub fn numbered<'a>(
        device: &'a Device,
        number: u32,
        sleep: &'a MaySleep,
    ) -> impl Iterator<Item = Self> + 'a {
        // The ID of those two has the port in its top byte.
        let last = if number > 1 { 0 } else { *device.ports().end() };
        (0..=last)
            .filter(move |_| number <= MAX_NUMBER)
            .filter_map(move |port| Self::find(device, (port << 24) | number, sleep))
    }

    /// Calls `f` with each queue pair of `device`.
    #[cfg(RDMA_PRIVATE_RESTRACK)]
    pub fn for_each(device: &Device, sleep: &MaySleep, mut f: impl FnMut(Self)) {
        let first_from = |mut id: kernel::ffi::c_ulong| {
            let (device, kind) = (device.as_raw(), bindings::RDMA_RESTRACK_QP);
            // SAFETY: `device` is borrowed, and has its resource tables. `entry` is never followed.
            let entry = unsafe { bindings::rdma_helper_restrack_find(device, kind, &mut id) };
            (!entry.is_null()).then_some(id)
        };
        for id in core::iter::successors(first_from(0), |id| first_from(id.checked_add(1)?)) {
            if let Some(qp) = Self::find(device, id as u32, sleep) {
                f(qp);
            }
            sleep.yield_cpu();
        }
    }

    /// Calls `f` with each queue pair of `device`.
    ///
    /// Without the core's private header there is only a count. So this tries ranges of numbers
    /// that double, until those below the limit account for the count. That takes time in
    /// proportion to the highest number in use.
    #[cfg(not(RDMA_PRIVATE_RESTRACK))]
    pub fn for_each(device: &Device, sleep: &MaySleep, mut f: impl FnMut(Self)) {
        // SAFETY: `device` is borrowed, and has its resource tables.
        let count = || unsafe {
            bindings::rdma_restrack_count(device.as_raw(), bindings::RDMA_RESTRACK_QP, true) as u32
        };
        let mut visited = 0;
        for limit in (8..=24).map(|bits| 1u32 << bits) {
            // Each pass counts afresh, since those that it saw before may be gone.
            let (before, mut present) = (count(), 0u32);
            for number in 0..limit {
                for qp in Self::numbered(device, number, sleep) {
                    present = present.saturating_add(1);
                    if number >= visited {
                        f(qp);
                    }
                }
                if number & 0xff == 0 {
                    sleep.yield_cpu();
                }
            }
            if present >= before.max(count()) {
                break;
            }
            visited = limit;
        }
    }

    /// Returns the owner. `just_created` says that the caller is the task that created it.
    pub fn owner(&self, just_created: bool) -> Owner {
        let res = self.resource();
        // SAFETY: A referenced entry keeps its task, and the queue pair keeps its PD. The names
        // are those of modules that outlive their resources.
        unsafe {
            let pd = (*self.as_raw()).pd;
            if !(*res).task.is_null() {
                Owner::user((*res).task)
            } else if just_created && self.is_user() {
                Owner::current()
            } else if pd.is_null() || (*pd).res.kern_name.is_null() {
                Owner::Kernel(Name::from_ptr((*res).kern_name))
            } else {
                // rdma_cm creates queue pairs in its own name; the PD has its user's.
                Owner::Kernel(Name::from_ptr((*pd).res.kern_name))
            }
        }
    }
}

impl Deref for QpRef {
    type Target = Qp;

    fn deref(&self) -> &Qp {
        // SAFETY: `self` owns a count of this queue pair's `kref`, for which destroying it waits.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for QpRef {
    fn drop(&mut self) {
        // SAFETY: Gives up the count that `self` owns. That only wakes the destroyer.
        unsafe { bindings::rdma_restrack_put(self.resource()) };
    }
}
