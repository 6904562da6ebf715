// SPDX-License-Identifier: GPL-2.0

//! What can be seen on a device.

use observe::backend::{Absence, Backend, Capability};
use rdma::driver::Driver;
use support::text::Name;

#[derive(Clone, Copy)]
pub(crate) struct Coverage {
    pub(crate) module: Name<32>,
    pub(crate) driver: &'static Driver,
    pub(crate) backend: Result<&'static dyn Backend, Absence>,
    /// Whether the completions that kernel users poll are watched.
    pub(crate) completions: bool,
    pub(crate) iwarp: bool,
}

impl Coverage {
    /// Whether the device has a back end with this capability.
    pub(crate) fn sees(&self, capability: Capability) -> bool {
        self.backend.is_ok_and(|backend| backend.sees(capability))
    }
}
