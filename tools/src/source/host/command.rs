// SPDX-License-Identifier: GPL-2.0

//! Running other programs, within a time and a size.

use super::{
    collection::Capture,
    deadline::{end_child, Budget, Deadline},
    plan::Command,
};
use crate::model::bundle::collected::Gap;
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{ErrorKind, Read},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{self, Child, ExitStatus, Stdio},
    sync::{mpsc, Mutex},
    thread,
    time::Duration,
};

/// A few at a time, so that those that hang do not hold up the rest.
const AT_ONCE: usize = 4;
const MAX_OUTPUT: u64 = 16 << 20;
const MAX_DETAIL_CHARS: usize = 200;

/// Runs the commands, and hands over each result as it comes.
pub fn run_all(commands: &[Command], budget: &Budget, mut take: impl FnMut(&Command, Capture)) {
    let queue = Mutex::new(commands.iter());
    let next = || queue.lock().ok()?.next();
    let (results, finished) = mpsc::sync_channel(0);
    thread::scope(|scope| {
        for results in vec![results; AT_ONCE] {
            scope.spawn(move || {
                while let Some(command) = next() {
                    let capture = run(command, budget).unwrap_or_else(Capture::from);
                    let _ = results.send((command, capture));
                }
            });
        }
        finished
            .iter()
            .for_each(|(command, capture)| take(command, capture));
    });
}

/// cron, and a user's shell, leave out the folders that most of the tools are in.
fn search_path() -> OsString {
    let path = env::var_os("PATH").filter(|path| !path.is_empty());
    let mut path = path.unwrap_or_else(|| "/usr/bin:/bin".into());
    path.push(":/usr/sbin:/sbin");
    path
}

fn run(command: &Command, budget: &Budget) -> Result<Capture, Gap> {
    let deadline = budget.deadline(budget.each)?;
    let spawned = process::Command::new(&command.words[0])
        .args(&command.words[1..])
        .env("PATH", search_path())
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn();
    let mut child = spawned.map_err(|error| match error.kind() {
        ErrorKind::NotFound => Gap::NotInstalled {
            program: command.words[0].clone(),
            package: command.package(),
        },
        _ => Gap::CannotRun(error),
    })?;

    let mut texts = [Vec::new(), Vec::new()];
    let ended = drain(&mut child, &deadline, &mut texts).and_then(|()| wait(&mut child, &deadline));
    let [mut output, errors] = texts;
    let gap = match ended {
        Ok(status) if status.success() => None,
        Ok(status) => Some(failure(status, [&errors, &output])),
        Err(gap) => {
            end_child(&mut child);
            Some(gap)
        }
    };
    // As in sos, the file holds both streams; but JSON must stay JSON.
    if !command.gives_json() {
        output.extend(errors);
    }
    let bytes = Some(output);
    Ok(Capture { bytes, gap })
}

/// Reads standard output and standard error to their ends.
fn drain(child: &mut Child, deadline: &Deadline, texts: &mut [Vec<u8>; 2]) -> Result<(), Gap> {
    let pipes = [
        child.stdout.take().map(OwnedFd::from),
        child.stderr.take().map(OwnedFd::from),
    ];
    let pipes = pipes.into_iter().flatten().map(File::from);
    let mut open: Vec<_> = pipes.zip(texts).collect();
    let (mut buffer, mut room) = (vec![0; 1 << 16], MAX_OUTPUT as usize);
    while !open.is_empty() {
        let wait = Timespec::try_from(deadline.next_wait()?).unwrap_or_default();
        let polled = open
            .iter()
            .map(|(pipe, _)| PollFd::new(pipe, PollFlags::IN));
        let mut polled: Vec<_> = polled.collect();
        // A signal ends the sleep, and the deadline then says whether to go on.
        let _ = poll(&mut polled, Some(&wait));
        let Some(ready) = polled.iter().position(|pipe| !pipe.revents().is_empty()) else {
            continue;
        };
        let (pipe, text) = &mut open[ready];
        let count = pipe.read(&mut buffer).map_err(Gap::CannotRun)?;
        text.extend(&buffer[..count.min(room)]);
        let left = room.checked_sub(count);
        room = left.ok_or(Gap::KeptFirst(MAX_OUTPUT))?;
        if count == 0 {
            open.remove(ready);
        }
    }
    Ok(())
}

fn wait(child: &mut Child, deadline: &Deadline) -> Result<ExitStatus, Gap> {
    loop {
        match child.try_wait().map_err(Gap::CannotRun)? {
            Some(status) => return Ok(status),
            None => thread::sleep(deadline.next_wait()?.min(Duration::from_millis(5))),
        }
    }
}

/// Gives the status, and the last line of the first stream that has any.
fn failure(status: ExitStatus, streams: [&[u8]; 2]) -> Gap {
    let last = streams.iter().find_map(|text| {
        let line = text.trim_ascii().rsplit(|&byte| byte == b'\n').next();
        line.filter(|line| !line.is_empty())
    });
    let shortened = |line| {
        String::from_utf8_lossy(line)
            .chars()
            .take(MAX_DETAIL_CHARS)
            .collect()
    };
    let last_line = last.map(shortened);
    Gap::CommandFailed { status, last_line }
}
