// SPDX-License-Identifier: GPL-2.0

//! What `report` gathers on a host, before it is written as a bundle.

use super::format::{Files, Outcome};
use std::{io, process::ExitStatus, time::Duration};

/// The host and its boot, at the start of a collection.
pub struct Origin {
    pub host: String,
    pub kernel: String,
    pub boot_id: Option<String>,
    pub wall_ns: u64,
    pub monotonic_ns: u64,
}

#[derive(Clone, Copy)]
pub struct Options {
    /// Whether memory keys and the drivers' raw contexts are left unmasked.
    pub keep_keys: bool,
    /// For each command or file.
    pub timeout: Duration,
    /// Whether to collect only what `explain` reads, which asks nothing of the fabric.
    pub brief: bool,
}

pub struct Collected {
    pub attempts: Vec<Attempt>,
    pub files: Files,
}

/// One thing that was tried.
pub struct Attempt {
    /// The command, or the file on the host.
    pub source: String,
    /// Where it is among the files, if any of it is.
    pub path: Option<String>,
    pub gap: Option<Gap>,
}

/// Why something is not there, or not all of it.
pub enum Gap {
    NoSuchFile,
    /// A question that not every interface answers.
    NotSupported,
    NotInstalled {
        program: String,
        package: &'static str,
    },
    /// Names one of our modules.
    NotLoaded(&'static str),
    /// `ib_core` is not loaded.
    NoRdmaCore,
    CannotRun(io::Error),
    CommandFailed {
        status: ExitStatus,
        last_line: Option<String>,
    },
    Unreadable(io::Error),
    /// The child process that reads files could not be used.
    ReaderFailed(io::Error),
    /// `ib_qpsnap` does not know the request for live QPs.
    PeekUnsupported,
    TimedOut(Duration),
    /// Only so many bytes from the start are kept.
    KeptFirst(u64),
    /// Only so many bytes from the end are kept.
    KeptLast(u64),
    TooManyFiles,
    TooManyNamespaces {
        limit: usize,
    },
    /// So many further gaps are not listed.
    Unlisted(usize),
    OutOfTime,
    BundleFull,
    Symlink,
    TooDeep,
    TooLarge,
    /// The file is in a form in which keys cannot be found.
    Unmaskable,
    /// The rest of a sysfs folder, from this file on, was left alone after other reads hung.
    AfterHangs(String),
}

impl Gap {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::NoSuchFile | Self::NotSupported => Outcome::Absent,
            Self::NotInstalled { .. } => Outcome::NotInstalled,
            Self::NotLoaded(_) | Self::NoRdmaCore => Outcome::NotLoaded,
            Self::CannotRun(_) | Self::CommandFailed { .. } => Outcome::Failed,
            Self::Unreadable(_) | Self::ReaderFailed(_) | Self::PeekUnsupported => {
                Outcome::Unreadable
            }
            Self::TimedOut(_) => Outcome::TimedOut,
            Self::KeptFirst(_)
            | Self::KeptLast(_)
            | Self::TooManyFiles
            | Self::TooManyNamespaces { .. }
            | Self::Unlisted(_) => Outcome::Truncated,
            Self::OutOfTime
            | Self::BundleFull
            | Self::Symlink
            | Self::TooDeep
            | Self::TooLarge
            | Self::Unmaskable
            | Self::AfterHangs(_) => Outcome::Skipped,
        }
    }
}
