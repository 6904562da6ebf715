// SPDX-License-Identifier: GPL-2.0

//! Back ends that look inside the software drivers, rxe and siw.
//!
//! Each is built against the driver's private headers, and checks at every use that the loaded
//! driver lays its objects out that way. Queues are mapped into their process, so whatever is read
//! from them is only ever a number to report, or an index that is masked first.

#![cfg_attr(
    not(all(RDMA_PRIVATE_RXE, RDMA_PRIVATE_SIW)),
    allow(dead_code, unused_imports, unused_macros, unused_variables)
)]

mod contents;
mod failure;
#[cfg(RDMA_PRIVATE_RXE)]
pub(crate) mod rxe;
#[cfg(RDMA_PRIVATE_SIW)]
pub(crate) mod siw;

pub use contents::*;
pub use failure::*;

use crate::{
    bindings,
    c_enum::named_enum,
    device::Device,
    probe::set::Plan,
    qp::{Qp, QpRef},
    watch::Observer,
};
use kernel::{interrupt::local_interrupt_disable, prelude::*};

named_enum! {
    /// A driver that we can look into.
    Backend {
        /// Software RoCE.
        Rxe => "rxe",
        /// Software iWARP.
        Siw => "siw",
    }
}

named_enum! {
    /// Why a device has no [`Backend`].
    Absence {
        /// There is none for its driver.
        Unsupported => "none",
        /// The module was built without it.
        NotBuilt => "not_built",
        /// The loaded driver is not the one that the module was built against.
        Mismatch => "mismatch",
        /// Its probes were not asked for, or did not attach.
        Off => "off",
    }
}

impl Backend {
    pub(crate) fn of(device: &Device) -> Result<Self, Absence> {
        let (backend, matches): (_, Option<bool>) = match device.ops().driver_id {
            #[cfg(RDMA_PRIVATE_RXE)]
            bindings::RDMA_DRIVER_RXE => (Self::Rxe, Some(rxe::matches(device))),
            #[cfg(not(RDMA_PRIVATE_RXE))]
            bindings::RDMA_DRIVER_RXE => (Self::Rxe, None),
            #[cfg(RDMA_PRIVATE_SIW)]
            bindings::RDMA_DRIVER_SIW => (Self::Siw, Some(siw::matches(device))),
            #[cfg(not(RDMA_PRIVATE_SIW))]
            bindings::RDMA_DRIVER_SIW => (Self::Siw, None),
            _ => return Err(Absence::Unsupported),
        };
        let matches = matches.ok_or(Absence::NotBuilt)?;
        matches.then_some(backend).ok_or(Absence::Mismatch)
    }

    pub(crate) fn module(self) -> &'static str {
        match self {
            Self::Rxe => "rdma_rxe",
            Self::Siw => "siw",
        }
    }

    /// Whether `qp` is laid out as this back end expects. If not, nothing is reported on it.
    pub fn recognises(self, qp: &Qp) -> bool {
        match self {
            #[cfg(RDMA_PRIVATE_RXE)]
            Self::Rxe => rxe::RxeQp::new(qp).is_some(),
            #[cfg(RDMA_PRIVATE_SIW)]
            Self::Siw => siw::SiwQp::new(qp).is_some(),
            #[allow(unreachable_patterns)]
            _ => false,
        }
    }

    /// Copies the queues of `qp`. Not for NMI context.
    pub fn contents(self, qp: &QpRef) -> Option<Contents> {
        match self {
            #[cfg(RDMA_PRIVATE_RXE)]
            Self::Rxe => rxe::contents(qp),
            #[cfg(RDMA_PRIVATE_SIW)]
            Self::Siw => siw::contents(qp),
            #[allow(unreachable_patterns)]
            _ => None,
        }
    }

    /// Returns how far the queues of `qp` have come, if that is how its flushes are counted.
    pub fn posted(self, qp: &QpRef) -> Option<Posted> {
        match self {
            #[cfg(RDMA_PRIVATE_RXE)]
            Self::Rxe => rxe::posted(qp),
            _ => None,
        }
    }

    /// Returns a failure that is on its way to [`Observer::failing`], and may come too late.
    ///
    /// The owner can see an error first, and be closing `qp` because of it. Not for NMI context.
    pub fn unreported(self, qp: &QpRef) -> Option<Failure> {
        match self {
            #[cfg(RDMA_PRIVATE_RXE)]
            Self::Rxe => rxe::unreported(qp),
            _ => None,
        }
    }
}

/// Adds the probes of every back end that was built.
pub(crate) fn plan<O: Observer>(plan: &mut Plan<O>) -> Result {
    #[cfg(RDMA_PRIVATE_RXE)]
    rxe::plan(plan)?;
    #[cfg(RDMA_PRIVATE_SIW)]
    siw::plan(plan)?;
    Ok(())
}

/// Calls `f` under a driver's lock, or gives up.
///
/// A probe cannot know which locks the code it interrupted holds, so it never waits for long.
///
/// # Safety
///
/// `lock` is an initialised spinlock.
pub(crate) unsafe fn try_locked<R>(
    lock: *mut bindings::spinlock_t,
    f: impl FnOnce() -> R,
) -> Option<R> {
    const ATTEMPTS: u32 = 10_000;

    let _irq = local_interrupt_disable();
    (0..ATTEMPTS).find(|_| {
        kernel::processor::cpu_relax();
        // SAFETY: By this function's requirements.
        unsafe { bindings::rdma_helper_spin_trylock(lock) }
    })?;
    let result = f();
    // SAFETY: The lock was taken above.
    unsafe { bindings::rdma_helper_spin_unlock(lock) };
    Some(result)
}

/// Reads from an address that may not be mapped.
fn read_nofault<T: FromBytes>(address: usize) -> Option<T> {
    let mut value = T::new_zeroed();
    let from = core::ptr::with_exposed_provenance(address);
    // SAFETY: `value` is writable for its size, any bytes are valid for it, and the function
    // checks the source.
    let result = unsafe {
        bindings::copy_from_kernel_nofault((&raw mut value).cast(), from, size_of::<T>())
    };
    (result == 0).then_some(value)
}

/// Reads a place that the driver or a process may be writing.
macro_rules! peek {
    ($place:expr) => {
        (&raw const $place).read_volatile()
    };
}
use peek;
