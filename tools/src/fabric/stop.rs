// SPDX-License-Identifier: GPL-2.0

//! Waiting in a way that the user can end.

use super::link::Link;
use anyhow::{Context, Result};
use rustix::{
    event::{poll, PollFd, PollFlags, Timespec},
    io::Errno,
};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::{io, os::unix::net::UnixStream, time::Instant};

/// A socket that is readable, for every thread, once the user has asked the run to end.
pub struct Stop {
    reader: UnixStream,
    writer: UnixStream,
}

impl Stop {
    pub fn never() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        Ok(Self { reader, writer })
    }

    pub fn on_signals() -> io::Result<Self> {
        let this = Self::never()?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::low_level::pipe::register(signal, this.writer.try_clone()?)?;
        }
        Ok(this)
    }

    pub fn is_asked(&self) -> bool {
        let file = &mut [PollFd::new(&self.reader, PollFlags::IN)];
        poll(file, Some(&Timespec::default())) == Ok(1)
    }

    /// Sleeps until `link` may have something, or until `deadline`. Returns whether to go on.
    pub fn sleep(&self, link: &mut dyn Link, deadline: Instant) -> Result<bool> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let mut files = [
            PollFd::from_borrowed_fd(link.as_fd(), PollFlags::IN),
            PollFd::new(&self.reader, PollFlags::IN),
        ];
        match poll(&mut files, Some(&timeout.try_into()?)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error).context("cannot wait for a reply"),
        }
        let [readable, signalled] = files.map(|file| !file.revents().is_empty());
        if readable {
            link.woken();
        }
        Ok(!signalled)
    }
}
