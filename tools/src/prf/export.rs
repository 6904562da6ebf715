// SPDX-License-Identifier: GPL-2.0

//! `prf export`: a trace in Chrome's JSON format.
//!
//! Each track is a process, which Perfetto shows as a named group. It has a thread for the events and
//! one for a QP's state. Work requests overlap without nesting, so they are async slices.

use super::{
    input::Input,
    line::Event,
    log::{self, Sink, Summary},
    message::{name, split_word, Message, OnQp, RESET},
    tracks::{Kind, Post, Tracks},
};
use crate::{file, print, text::printable};
use anyhow::{ensure, Context, Result};
use serde_json::json;
use std::{
    collections::BTreeMap,
    fmt::{self, Display},
    fs::{self, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

const OPENING: &str = "{\"traceEvents\":[\n";
const CLOSING: &str = "\n],\"otherData\":{\"format\":\"rdmadiag-trace\",\"version\":1}}\n";
/// The time that is left between two dumps, in microseconds.
const DUMP_GAP: u64 = 1000;

/// Text from the log, as a JSON string.
struct Quoted<'a>(&'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        json!(printable(&String::from_utf8_lossy(self.0))).fmt(f)
    }
}

/// The ID of a track's process, and of its thread of events. Its thread of states has the next.
fn pid(track: usize) -> usize {
    track * 2 + 1
}

/// Chooses the track of an event that is about no QP.
fn place<'a>(event: &Event<'a>) -> (Kind, &'a [u8]) {
    let (first, rest) = split_word(event.message);
    match (first, split_word(rest).0) {
        (b"cm", _) | (_, b"cm") => (Kind::Other, b"cm"),
        _ if event.has_ports() => (Kind::Socket, event.ports),
        (device, b"port" | b"queue" | b"mr" | b"mad" | b"event" | b"completion") => {
            (Kind::Other, device)
        }
        _ => (Kind::Other, b"other"),
    }
}

struct Trace<W> {
    out: W,
    /// What goes before the next record. So nothing is written for a log without events.
    separator: &'static str,
    /// A post's note is its text from the opcode on.
    tracks: Tracks<Box<[u8]>>,
    /// The number of tracks whose names are written.
    named: usize,
    /// Each QP's state, and since when.
    states: BTreeMap<usize, (Box<[u8]>, u64)>,
    spans: u64,
    /// Where this dump's time 0 is in the trace, and the trace's end so far.
    origin: u64,
    end: u64,
}

impl<W: Write> Trace<W> {
    fn record(
        &mut self,
        phase: char,
        pid: usize,
        tid: usize,
        rest: fmt::Arguments<'_>,
    ) -> Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        write!(
            self.out,
            r#"{separator}{{"ph":"{phase}","pid":{pid},"tid":{tid},{rest}}}"#
        )
        .context("writing the trace")
    }

    fn name_new_tracks(&mut self) -> Result<()> {
        while let Some(track) = self.tracks.all.get(self.named) {
            let (pid, name) = (pid(self.named), track.name());
            let names = [
                ("process_name", pid, name.as_str()),
                ("thread_name", pid, &name),
                ("thread_name", pid + 1, "state"),
            ];
            for (what, tid, name) in &names[..if track.kind == Kind::Qp { 3 } else { 2 }] {
                let name = Quoted(name.as_bytes());
                self.record(
                    'M',
                    pid,
                    *tid,
                    format_args!(r#""name":"{what}","args":{{"name":{name}}}"#),
                )?;
            }
            self.named += 1;
        }
        Ok(())
    }

    fn instant(&mut self, track: usize, time: u64, text: &[u8], event: &Event<'_>) -> Result<()> {
        let (name, site) = (Quoted(text), Quoted(event.site));
        let Event {
            index,
            pid: thread,
            buffer,
            width,
            ..
        } = event;
        let mut more = event
            .cpu
            .map_or(String::new(), |cpu| format!(r#","cpu":{cpu}"#));
        if event.has_ports() {
            more += &format!(r#","ports":{}"#, Quoted(event.ports));
        }
        self.record('i', pid(track), pid(track), format_args!(
            r#""ts":{time},"s":"t","cat":"event","name":{name},"args":{{"index":{index},"thread":{thread},"buffer":"{buffer:0width$x}","site":{site}{more}}}"#
        ))
    }

    fn span(
        &mut self,
        track: usize,
        post: &Post<Box<[u8]>>,
        time: u64,
        completion: &[u8],
    ) -> Result<()> {
        self.spans += 1;
        let (pid, start) = (pid(track), self.origin.saturating_add(post.time));
        let (id, name) = (self.spans, Quoted(name(&post.note)));
        let shared = format!(r#""cat":"request","name":{name},"id2":{{"local":"{id:#x}"}}"#);
        let (post, completion) = (Quoted(&post.note), Quoted(completion));
        self.record(
            'b',
            pid,
            pid,
            format_args!(
                r#""ts":{start},{shared},"args":{{"post":{post},"completion":{completion}}}"#
            ),
        )?;
        self.record(
            'e',
            pid,
            pid,
            format_args!(r#""ts":{},{shared}"#, time.max(start)),
        )
    }

    /// Ends a QP's state, and starts the next if there is one.
    fn set_state(&mut self, track: usize, time: u64, next: Option<&[u8]>) -> Result<()> {
        let mut time = time;
        if let Some((state, since)) = self.states.get(&track) {
            if Some(&**state) == next {
                return Ok(());
            }
            time = time.max(*since);
            let (state, duration) = (Quoted(state), time - since);
            let rest = format!(r#""ts":{since},"dur":{duration},"cat":"state","name":{state}"#);
            self.record('X', pid(track), pid(track) + 1, format_args!("{rest}"))?;
        }
        match next {
            Some(next) => self.states.insert(track, (next.into(), time)),
            None => self.states.remove(&track),
        };
        Ok(())
    }
}

impl<W: Write> Sink for Trace<W> {
    fn restart(&mut self) -> Result<()> {
        while let Some((&track, _)) = self.states.first_key_value() {
            self.set_state(track, self.end, None)?;
        }
        self.tracks.restart();
        self.origin = self.end.saturating_add(DUMP_GAP);
        Ok(())
    }

    fn event(&mut self, event: &Event<'_>) -> Result<()> {
        let time = self.origin.saturating_add(event.time);
        self.end = self.end.max(time);
        let message = Message::parse(event.message);
        let step = self.tracks.follow(event, message, || match message {
            Message::Qp(_, OnQp::Post(request)) => request.text.into(),
            Message::Posted(text) => text.into(),
            _ => Box::default(),
        })?;
        let (track, completed) = match step {
            Some(step) => (step.track, step.completed),
            None => {
                let (kind, key) = place(event);
                (self.tracks.find(kind, key)?, None)
            }
        };
        self.name_new_tracks()?;

        let mut text = event.message;
        if let Message::Qp(key, what) = message {
            text = &text[key.len() + 1..];
            match what {
                OnQp::Created => self.set_state(track, time, Some(RESET))?,
                OnQp::State(state) => self.set_state(track, time, Some(state))?,
                OnQp::Destroyed => self.set_state(track, time, None)?,
                _ => {}
            }
        }
        self.instant(track, time, text, event)?;
        completed.map_or(Ok(()), |post| self.span(track, &post, time, text))
    }
}

#[derive(serde::Serialize)]
struct Written {
    #[serde(flatten)]
    summary: Summary,
    tracks: usize,
    spans: u64,
}

fn write(input: &Input, out: impl Write) -> Result<Written> {
    let mut trace = Trace {
        out: BufWriter::with_capacity(64 << 10, out),
        separator: OPENING,
        tracks: Tracks::new(),
        named: 0,
        states: BTreeMap::new(),
        spans: 0,
        origin: 0,
        end: 0,
    };
    let summary = log::read(input, &mut trace)?;
    trace.restart()?;
    let closed = trace.out.write_all(CLOSING.as_bytes());
    closed
        .and_then(|()| trace.out.flush())
        .context("writing the trace")?;
    summary.warn();
    Ok(Written {
        summary,
        tracks: trace.named,
        spans: trace.spans,
    })
}

/// Writes to `path`. A file that is there is replaced only by a whole trace.
fn save(input: &Input, path: &Path) -> Result<Written> {
    let name = || file::name(path);
    let mut mode = 0o666;
    if let Ok(old) = fs::metadata(path) {
        ensure!(
            !input.is_same_file(&old),
            "{} is the log itself: choose another output",
            name()
        );
        if !old.is_file() {
            return write(input, File::create(path).with_context(name)?);
        }
        mode = old.permissions().mode() & 0o777;
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let file = tempfile::Builder::new()
        .prefix(".rdmadiag")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(file::folder_of(&path))
        .with_context(name)?;
    let written = write(input, file.as_file())?;
    file.persist(&path)
        .map_err(|failure| failure.error)
        .with_context(name)?;
    Ok(written)
}

pub fn export(input: Input, output: Option<&Path>, json: bool) -> Result<()> {
    let mut out = io::stdout().lock();
    let Some(path) = output else {
        return write(&input, out).map(drop);
    };
    let written = save(&input, path)?;
    if json {
        print::json(&mut out, &written)?;
    }
    Ok(())
}
