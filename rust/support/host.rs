// SPDX-License-Identifier: GPL-2.0

//! The names and the CPUs of this host.

use crate::{bindings, text::Name};

/// Returns the host and domain names of the initial UTS namespace.
pub fn host_names() -> (Name<64>, Name<64>) {
    // SAFETY: `init_uts_ns` is static, and each name has 65 bytes. Its lock is not exported, so a
    // read that races with `sethostname` can mix the old name with the new.
    unsafe {
        let names = &raw const bindings::init_uts_ns.name;
        (
            Name::from_ptr((&raw const (*names).nodename).cast()),
            Name::from_ptr((&raw const (*names).domainname).cast()),
        )
    }
}

/// A CPU of this host.
pub struct Cpu {
    /// Its number.
    pub number: u32,
    /// Its model on x86, and elsewhere the architecture.
    pub model: Name<64>,
    /// Its nominal frequency, or 0 if that is not known.
    pub khz: u32,
}

/// Returns the CPUs that are online.
pub fn cpus() -> impl Iterator<Item = Cpu> {
    // SAFETY: The function takes any number.
    let from = |first| u32::try_from(unsafe { bindings::rdma_helper_online_cpu_from(first) }).ok();
    let numbers = core::iter::successors(from(0), move |last| from(last.checked_add(1)?));
    // SAFETY: A CPU that has been online keeps its data, in which the model is a C string.
    numbers.map(|number| unsafe {
        Cpu {
            number,
            model: Name::from_ptr(bindings::rdma_helper_cpu_model(number)),
            khz: bindings::rdma_helper_cpu_khz(number),
        }
    })
}
