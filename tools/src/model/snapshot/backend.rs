// SPDX-License-Identifier: GPL-2.0

//! What could be seen of a driver, as the kernel declares it.

use crate::model::named::named;
use serde::{Deserialize, Deserializer};
use std::str::FromStr;

named! {
    /// Why a device has no working back end, or else, in `Other`, that back end's name.
    ///
    /// The name is only for showing: [`Capability`] and [`Quirk`] say what follows from it.
    #[strum(serialize_all = "snake_case")]
    Backend {
        /// There is none for this driver.
        #[strum(serialize = "none")]
        Unsupported,
        /// The driver's private headers were missing when the module was built.
        NotBuilt,
        /// The loaded driver is not the one that the module was built against.
        Mismatch,
        /// A module parameter has turned it off.
        Off,
    }
}

/// Something that a back end can see.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Capability {
    /// Errors, inside the driver and as they happen: the first error, refusals and CQ overruns.
    Failures,
    /// The contents of the work queues.
    Queues,
    /// Why a key was refused, and who deregistered it.
    Keys,
    /// A CQ's latest entries.
    CqEntries,
    /// Resends and RNR NAKs.
    Retries,
    /// Error completions and their requests, read from the CQs some time later.
    ErrorCqes,
    /// The hardware's own reason for each failure that it tells its driver of.
    Reasons,
}

/// A way in which a driver departs from the verbs specification.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Quirk {
    /// A `retry_cnt` of 7 never runs out.
    EndlessRetries,
    /// A send or write completes once it is in the socket.
    EarlyCompletion,
    /// A fatal event tells neither whose request has failed, nor how.
    VagueEvents,
    /// A receive can complete with a status that verbs keeps for the peer's refusal.
    VagueStatuses,
    /// Its library moves a QP to ERR after an error, as an owner that is done does.
    LibraryCloses,
}

impl Quirk {
    /// Returns those of a driver, for what the kernel has declared none for: a line of a log, or a
    /// record of the first release. `name` is its module's, or begins as its devices' do.
    pub fn of_driver(name: &str) -> &'static [Self] {
        use Quirk::*;
        let is = |drivers: &[&str]| drivers.iter().any(|driver| name.starts_with(driver));
        match () {
            () if is(&["bnxt_re", "erdma", "irdma"]) => &[VagueEvents, VagueStatuses],
            () if is(&["cxgb4", "iw_cxgb4"]) => &[VagueEvents],
            () if is(&["hns"]) => &[LibraryCloses],
            () if is(&["mana"]) => &[VagueEvents, LibraryCloses],
            () => &[],
        }
    }
}

/// The words of a comma-separated list that this version knows.
#[derive(Clone, Debug, PartialEq)]
pub struct Set<T>(pub Vec<T>);

impl<'de, T: FromStr> Deserialize<'de> for Set<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let words = String::deserialize(deserializer)?;
        Ok(Self(words.split(',').flat_map(str::parse).collect()))
    }
}
