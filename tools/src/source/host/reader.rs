// SPDX-License-Identifier: GPL-2.0

//! Reading files through a child process.
//!
//! A read from a driver, or from a disk behind RDMA, can sleep for ever and ignore signals. A thread
//! in that state would keep the program from exiting; a child can be left behind and replaced.

use super::{
    collection::Capture,
    deadline::{end_child, Budget},
};
use crate::model::bundle::collected::Gap;
use rustix::{fs::OFlags, io::Errno};
use serde::{de::DeserializeOwned, Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write},
    os::unix::{
        fs::{MetadataExt, OpenOptionsExt},
        process::CommandExt,
    },
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

/// A folder with more names than this is not listed in full.
const MAX_NAMES: usize = 8192;

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Mode {
    /// Keep this many bytes from the start.
    Head(u64),
    /// Keep the lines within this many bytes of the end. A link is not followed.
    Tail(u64),
    /// Like `Head`, after asking ib_qpsnap for the live QPs.
    Peek(u64),
    /// Give the JSON of the [`Name`]s in a folder.
    List,
    /// Give the last part of the path that a link holds.
    Link,
}

#[derive(Deserialize, PartialEq, Serialize)]
pub enum Kind {
    Folder,
    Link,
    File,
}

pub type Name = (String, Kind);

/// A line of JSON, which `length` bytes follow.
#[derive(Default, Deserialize, Serialize)]
struct Reply {
    errno: Option<i32>,
    cut: bool,
    length: usize,
}

fn send(to: &mut impl Write, message: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)?;
    to.write_all(bytes)?;
    to.flush()
}

fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> Option<T> {
    serde_json::from_str(&from.lines().next()?.ok()?).ok()
}

/// The child's side: answers requests until there are no more.
pub fn serve() -> io::Result<()> {
    let (mut requests, mut replies) = (io::stdin().lock(), BufWriter::new(io::stdout().lock()));
    while let Some((path, mode)) = receive::<(String, Mode)>(&mut requests) {
        let (mut reply, mut bytes) = (Reply::default(), Vec::new());
        match execute(&path, mode, &mut bytes) {
            Ok(cut) => reply.cut = cut,
            Err(error) => reply.errno = error.raw_os_error().or(Some(Errno::IO.raw_os_error())),
        }
        reply.length = bytes.len();
        send(&mut replies, &reply, &bytes)?;
    }
    Ok(())
}

/// Returns whether there was more than the limit.
fn execute(path: &str, mode: Mode, bytes: &mut Vec<u8>) -> io::Result<bool> {
    let (file, limit) = match mode {
        Mode::List => return list(path, bytes),
        Mode::Link => {
            let target = fs::read_link(path)?;
            bytes.extend(target.file_name().unwrap_or_default().as_encoded_bytes());
            return Ok(false);
        }
        Mode::Tail(limit) => return tail(path, limit, bytes),
        Mode::Head(limit) => match File::open(path) {
            // Some attributes are commands, with nothing to show.
            Err(_) if fs::metadata(path)?.mode() & 0o444 == 0 => return Ok(false),
            file => (file?, limit),
        },
        Mode::Peek(limit) => {
            let mut file = File::options().read(true).write(true).open(path)?;
            file.write_all(b"peek")?;
            (file, limit)
        }
    };
    let cut = file.take(limit + 1).read_to_end(bytes)? as u64 > limit;
    bytes.truncate(limit as usize);
    Ok(cut)
}

fn list(path: &str, bytes: &mut Vec<u8>) -> io::Result<bool> {
    let mut names = Vec::<Name>::new();
    for entry in fs::read_dir(path)?.take(MAX_NAMES + 1) {
        let entry = entry?;
        let kind = match entry.file_type()? {
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_symlink() => Kind::Link,
            _ => Kind::File,
        };
        names.push((entry.file_name().to_string_lossy().into(), kind));
    }
    names.sort_by(|a, b| a.0.cmp(&b.0));
    serde_json::to_writer(bytes, &names)?;
    Ok(names.len() > MAX_NAMES)
}

fn tail(path: &str, limit: u64, bytes: &mut Vec<u8>) -> io::Result<bool> {
    let no_links = OFlags::NOFOLLOW.bits() as i32;
    let mut file = (File::options().read(true).custom_flags(no_links)).open(path)?;
    let skipped = file.metadata()?.len().saturating_sub(limit);
    if skipped != 0 {
        file.seek(SeekFrom::Start(skipped))?;
    }
    keep_tail(file, limit, skipped != 0, bytes)
}

/// Reads to the end, and keeps the whole lines in the last `limit` bytes. Returns whether any went.
pub fn keep_tail(
    mut source: impl Read,
    limit: u64,
    mut cut: bool,
    bytes: &mut Vec<u8>,
) -> io::Result<bool> {
    while source.by_ref().take(limit / 4).read_to_end(bytes)? != 0 {
        let excess = bytes.len().saturating_sub(limit as usize);
        cut |= excess != 0;
        bytes.drain(..excess);
    }
    // Half a line could be a key without the name that it is masked by.
    if cut {
        let start = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1);
        bytes.drain(..start);
    }
    Ok(cut)
}

struct Worker {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<(Reply, Vec<u8>)>,
}

impl Worker {
    fn start() -> io::Result<Self> {
        let mut child = Command::new("/proc/self/exe")
            .arg0("rdmadiag")
            .args(["report", "--reader"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (requests, pipe) = pipes.ok_or(ErrorKind::BrokenPipe)?;
        let (sender, replies) = mpsc::channel();
        let mut pipe = BufReader::new(pipe);
        thread::Builder::new().spawn(move || -> Option<()> {
            loop {
                let reply: Reply = receive(&mut pipe)?;
                let mut bytes = vec![0; reply.length];
                pipe.read_exact(&mut bytes).ok()?;
                sender.send((reply, bytes)).ok()?;
            }
        })?;
        Ok(Self {
            child,
            requests,
            replies,
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        end_child(&mut self.child);
    }
}

pub struct Reader<'a> {
    budget: &'a Budget,
    worker: Option<Worker>,
}

impl<'a> Reader<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        let worker = None;
        Self { budget, worker }
    }

    fn ask(&mut self, path: &str, mode: Mode, limit: Duration) -> Result<(Reply, Vec<u8>), Gap> {
        let deadline = self.budget.deadline(limit)?;
        // Any early return drops the worker, which ends it.
        let worker = self.worker.take().map_or_else(Worker::start, Ok);
        let mut worker = worker.map_err(Gap::ReaderFailed)?;
        send(&mut worker.requests, &(path, mode), &[]).map_err(Gap::ReaderFailed)?;
        let answer = loop {
            match worker.replies.recv_timeout(deadline.next_wait()?) {
                Ok(answer) => break answer,
                Err(RecvTimeoutError::Timeout) => {}
                Err(_) => return Err(Gap::ReaderFailed(ErrorKind::UnexpectedEof.into())),
            }
        };
        self.worker = Some(worker);
        Ok(answer)
    }

    /// Reads within `limit`, or within the time for one thing if that is less.
    pub fn read_within(&mut self, path: &str, mode: Mode, limit: Duration) -> Capture {
        let (reply, bytes) = match self.ask(path, mode, limit) {
            Ok(answer) => answer,
            Err(gap) => return gap.into(),
        };
        let gap = match (reply.errno.map(Errno::from_raw_os_error), mode) {
            (Some(Errno::NOENT), _) => Gap::NoSuchFile,
            (Some(Errno::LOOP), Mode::Tail(_)) => Gap::Symlink,
            (Some(Errno::INVAL), Mode::Peek(_)) => Gap::PeekUnsupported,
            (Some(errno), _) => Gap::Unreadable(errno.into()),
            (None, _) if !reply.cut => return bytes.into(),
            (None, Mode::Head(limit) | Mode::Peek(limit)) => Gap::KeptFirst(limit),
            (None, Mode::Tail(limit)) => Gap::KeptLast(limit),
            (None, Mode::List | Mode::Link) => Gap::TooManyFiles,
        };
        Capture {
            bytes: reply.cut.then_some(bytes),
            gap: Some(gap),
        }
    }

    pub fn read(&mut self, path: &str, mode: Mode) -> Capture {
        self.read_within(path, mode, Duration::MAX)
    }

    /// Returns the names in a folder, sorted, and why there may be more.
    pub fn list(&mut self, path: &str) -> (Vec<Name>, Option<Gap>) {
        let Capture { bytes, gap } = self.read(path, Mode::List);
        let names = bytes.and_then(|json| serde_json::from_slice(&json).ok());
        (names.unwrap_or_default(), gap)
    }
}

#[cfg(test)]
mod tests {
    use super::keep_tail;

    #[test]
    fn a_tail_starts_at_a_whole_line() {
        let tail = |limit| {
            let mut bytes = Vec::new();
            let cut = keep_tail(&b"rkey 0x1234\nsecond\n"[..], limit, false, &mut bytes);
            (cut.unwrap(), String::from_utf8(bytes).unwrap())
        };
        assert_eq!(tail(12), (true, "second\n".into()));
        assert_eq!(tail(19), (false, "rkey 0x1234\nsecond\n".into()));
    }
}
