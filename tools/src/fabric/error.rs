// SPDX-License-Identifier: GPL-2.0

//! Why a probe ended early.

use crate::model::ping::Finding;
use std::io;

#[derive(Debug)]
pub enum Error {
    /// Something about the path, which is a result of the probe.
    Path(Finding),
    /// A wrong call or missing set-up.
    Setup(anyhow::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Returns what was found about the path, and passes on any other error.
    pub fn into_finding(self) -> anyhow::Result<Finding> {
        match self {
            Self::Path(finding) => Ok(finding),
            Self::Setup(error) => Err(error),
        }
    }
}

impl From<Finding> for Error {
    fn from(finding: Finding) -> Self {
        Self::Path(finding)
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Setup(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Setup(error.into())
    }
}
