// SPDX-License-Identifier: GPL-2.0

//! `prf export`: a trace in Chrome's JSON format.
//!
//! Each track is a process, which Perfetto shows as a named group. It has a thread for the events and
//! one for a QP's state. Work requests overlap without nesting, so they are async slices.

use super::names::track_name;
use crate::{
    analysis::ring::{Owner, Post, Tracks},
    model::{
        ring::{Event, Line, Message, Micros, Subject, Summary},
        verbs::QpState,
    },
    render::terminal::printable,
    source::ring::{request, Sink},
};
use anyhow::{Context, Result};
use serde_json::json;
use std::{
    collections::BTreeMap,
    fmt::{self, Display},
    io::{BufWriter, Write},
};

const OPENING: &str = "{\"traceEvents\":[\n";
const CLOSING: &str = "\n],\"otherData\":{\"format\":\"rdmadiag-trace\",\"version\":1}}\n";
/// The time that is left between two dumps, in nanoseconds.
const DUMP_GAP: u64 = 1_000_000;

/// Text from the log, as a JSON string.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        json!(printable(self.0)).fmt(f)
    }
}

/// The ID of a track's process, and of its thread of events. Its thread of states has the next.
fn pid(track: usize) -> usize {
    track * 2 + 1
}

/// What is kept of a post, for its span.
#[derive(Default)]
struct Note {
    text: Box<str>,
    /// The length of the request's name, with which the text starts.
    name: usize,
}

/// What a trace holds.
#[derive(serde::Serialize)]
pub struct Written {
    #[serde(flatten)]
    pub summary: Summary,
    tracks: usize,
    spans: u64,
}

pub struct Trace<W: Write> {
    out: BufWriter<W>,
    /// What goes before the next record. So nothing is written for a log without events.
    separator: &'static str,
    tracks: Tracks<Note>,
    /// The number of tracks whose names are written.
    named: usize,
    /// Each QP's state, and since when.
    states: BTreeMap<usize, (QpState, u64)>,
    spans: u64,
    /// Where this dump's time 0 is in the trace, and the trace's end so far.
    origin: u64,
    end: u64,
}

impl<W: Write> Trace<W> {
    pub fn new(out: W) -> Self {
        Self {
            out: BufWriter::with_capacity(64 << 10, out),
            separator: OPENING,
            tracks: Tracks::default(),
            named: 0,
            states: BTreeMap::new(),
            spans: 0,
            origin: 0,
            end: 0,
        }
    }

    /// Ends the trace of a log that had events.
    pub fn finish(mut self, summary: Summary) -> Result<Written> {
        self.restart()?;
        let closed = self.out.write_all(CLOSING.as_bytes());
        closed
            .and_then(|()| self.out.flush())
            .context("writing the trace")?;
        Ok(Written {
            summary,
            tracks: self.named,
            spans: self.spans,
        })
    }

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
        while let Some(owner) = self.tracks.owner(self.named) {
            let (pid, name) = (pid(self.named), track_name(owner));
            let is_qp = matches!(owner, Owner::Qp { .. });
            let names = [
                ("process_name", pid, name.as_str()),
                ("thread_name", pid, &name),
                ("thread_name", pid + 1, "state"),
            ];
            for (what, tid, name) in &names[..if is_qp { 3 } else { 2 }] {
                let name = Quoted(name);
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

    fn instant(&mut self, track: usize, time: u64, text: &str, line: &Line<'_>) -> Result<()> {
        let (name, site, time) = (Quoted(text), Quoted(line.site), Micros::from(time));
        let Line {
            index,
            pid: thread,
            buffer,
            width,
            ..
        } = line;
        let mut more = line
            .cpu
            .map_or(String::new(), |cpu| format!(r#","cpu":{cpu}"#));
        if line.has_ports() {
            more += &format!(r#","ports":"{}""#, line.ports);
        }
        self.record('i', pid(track), pid(track), format_args!(
            r#""ts":{time},"s":"t","cat":"event","name":{name},"args":{{"index":{index},"thread":{thread},"buffer":"{buffer:0width$x}","site":{site}{more}}}"#
        ))
    }

    fn span(&mut self, track: usize, post: &Post<Note>, time: u64, completion: &str) -> Result<()> {
        self.spans += 1;
        let (pid, start) = (pid(track), self.origin.saturating_add(post.time));
        let (start, end) = (Micros::from(start), Micros::from(time.max(start)));
        let (id, name) = (self.spans, Quoted(&post.note.text[..post.note.name]));
        let shared = format!(r#""cat":"request","name":{name},"id2":{{"local":"{id:#x}"}}"#);
        let (post, completion) = (Quoted(&post.note.text), Quoted(completion));
        self.record(
            'b',
            pid,
            pid,
            format_args!(
                r#""ts":{start},{shared},"args":{{"post":{post},"completion":{completion}}}"#
            ),
        )?;
        self.record('e', pid, pid, format_args!(r#""ts":{end},{shared}"#))
    }

    /// Ends a QP's state, and starts the next if there is one.
    fn set_state(&mut self, track: usize, time: u64, next: Option<&QpState>) -> Result<()> {
        let mut time = time;
        if let Some((state, since)) = self.states.get(&track) {
            if Some(state) == next {
                return Ok(());
            }
            time = time.max(*since);
            let state = state.to_string();
            let (state, duration) = (Quoted(&state), Micros::from(time - since));
            let since = Micros::from(*since);
            let rest = format!(r#""ts":{since},"dur":{duration},"cat":"state","name":{state}"#);
            self.record('X', pid(track), pid(track) + 1, format_args!("{rest}"))?;
        }
        match next {
            Some(next) => self.states.insert(track, (next.clone(), time)),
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

    fn event(&mut self, line: &Line<'_>, message: &Message<'_>) -> Result<()> {
        let time = self.origin.saturating_add(line.time);
        self.end = self.end.max(time);
        let step = self.tracks.follow(line, message, || {
            let request = request(message);
            Note {
                text: request.text.into(),
                name: request.name.len(),
            }
        })?;
        let (track, completed) = match step {
            Some(step) => (step.track, step.completed),
            None => (self.tracks.place(line, message)?, None),
        };
        self.name_new_tracks()?;

        match &message.event {
            Event::QpCreated => self.set_state(track, time, Some(&QpState::Reset))?,
            Event::QpState { state, .. } => self.set_state(track, time, Some(state))?,
            Event::QpDestroyed => self.set_state(track, time, None)?,
            _ => {}
        }
        // A QP's track has the device and the number in its name.
        let text = match message.subject {
            Subject::Qp(_) => message.text,
            _ => line.message,
        };
        self.instant(track, time, text, line)?;
        completed.map_or(Ok(()), |post| self.span(track, &post, time, text))
    }
}
