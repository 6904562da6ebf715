// SPDX-License-Identifier: GPL-2.0

//! QPs and sockets, and the pairing of their posts with their completions.

use super::{
    line::Event,
    message::{Message, OnQp, Queue, RESET, SUCCESS},
};
use anyhow::{ensure, Result};
use foldhash::HashMap;
use std::collections::{hash_map::Entry, VecDeque};

const MAX_TRACKS: usize = 1 << 19;
const MAX_WAITING: usize = 1 << 22;
/// The unsignalled posts that are remembered for each QP, in case one fails.
const MAX_UNSIGNALLED: usize = 4096;

/// Refuses to let a table of events that await their second half grow further.
pub fn check_waiting(waiting: usize) -> Result<()> {
    ensure!(
        waiting <= MAX_WAITING,
        "at most {MAX_WAITING} events may wait for their other half: split the log between lines"
    );
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Qp,
    Socket,
    Other,
}

/// A post, with a note that the user of [`Tracks`] chose.
pub struct Post<T> {
    pub time: u64,
    pub queue: Queue,
    pub note: T,
    /// Orders the posts, which times may not.
    serial: u32,
}

/// The posts with one buffer. Mostly there is one, which then takes no allocation.
struct Waiting<T> {
    oldest: Post<T>,
    later: VecDeque<Post<T>>,
}

/// One life of a QP, a socket, or another source of events.
pub struct Track<T> {
    pub kind: Kind,
    /// `DEV qp N`, `LOCAL:REMOTE`, or any name.
    pub key: String,
    /// Counts the QPs that have had this number, from 1.
    pub life: u32,
    destroyed: bool,
    /// Whether it is in [`Tracks::busy`].
    busy: bool,
    signalled: HashMap<u64, Waiting<T>>,
    /// The number of posts in `signalled`.
    waiting: usize,
    /// With their buffers, oldest first.
    unsignalled: VecDeque<(u64, Post<T>)>,
}

impl<T> Track<T> {
    pub fn name(&self) -> String {
        match (self.kind, self.life) {
            (Kind::Socket, _) => format!("socket {}", self.key),
            (_, 1) => self.key.clone(),
            (_, life) => format!("{} #{life}", self.key),
        }
    }

    #[inline]
    fn held(&self) -> usize {
        self.waiting + self.unsignalled.len()
    }

    fn forget(&mut self) {
        (self.signalled, self.unsignalled, self.waiting) = Default::default();
    }

    #[inline]
    fn post(&mut self, buffer: u64, post: Post<T>) {
        match self.signalled.entry(buffer) {
            // A socket's buffer is in flight once at most, so the earlier post is over.
            Entry::Occupied(entry) if self.kind == Kind::Socket => {
                entry.into_mut().oldest = post;
                return;
            }
            Entry::Occupied(entry) => entry.into_mut().later.push_back(post),
            Entry::Vacant(entry) => {
                entry.insert(Waiting {
                    oldest: post,
                    later: VecDeque::new(),
                });
            }
        }
        self.waiting += 1;
    }

    fn post_unsignalled(&mut self, buffer: u64, post: Post<T>) {
        if self.unsignalled.len() == MAX_UNSIGNALLED {
            self.unsignalled.pop_front();
        }
        self.unsignalled.push_back((buffer, post));
    }

    /// Returns the oldest signalled post with this buffer.
    #[inline(always)]
    fn complete(&mut self, buffer: u64) -> Option<Post<T>> {
        let Entry::Occupied(mut entry) = self.signalled.entry(buffer) else {
            return None;
        };
        let post = match entry.get_mut().later.pop_front() {
            Some(next) => std::mem::replace(&mut entry.get_mut().oldest, next),
            None => entry.remove().oldest,
        };
        self.waiting -= 1;
        // A send queue completes in order, so the unsignalled posts before this one are done.
        let done = |(_, other): &(u64, Post<T>)| other.serial < post.serial;
        while post.queue == Queue::Send && self.unsignalled.front().is_some_and(done) {
            self.unsignalled.pop_front();
        }
        Some(post)
    }

    /// Returns the oldest post with this buffer, signalled or not.
    fn fail(&mut self, buffer: u64) -> Option<Post<T>> {
        let signalled = self.signalled.get(&buffer);
        let before = signalled.map_or(u32::MAX, |waiting| waiting.oldest.serial);
        let mut older = self
            .unsignalled
            .iter()
            .take_while(|(_, post)| post.serial < before);
        match older.position(|(other, _)| *other == buffer) {
            Some(at) => self
                .unsignalled
                .drain(..=at)
                .next_back()
                .map(|(_, post)| post),
            None => self.complete(buffer),
        }
    }
}

/// What an event did.
pub struct Step<T> {
    /// The index of its track.
    pub track: usize,
    /// The post that it completed.
    pub completed: Option<Post<T>>,
}

pub struct Tracks<T> {
    pub all: Vec<Track<T>>,
    /// For each [`Kind`], the latest track of each key.
    latest: [HashMap<Box<[u8]>, usize>; 3],
    /// The tracks that have had an event in this dump, so that a restart need not visit all.
    busy: Vec<usize>,
    held: usize,
    serial: u32,
}

impl<T> Tracks<T> {
    pub fn new() -> Self {
        Self {
            all: Vec::new(),
            latest: Default::default(),
            busy: Vec::new(),
            held: 0,
            serial: 0,
        }
    }

    /// Returns the index of a track, which is made if need be.
    #[inline]
    pub fn find(&mut self, kind: Kind, key: &[u8]) -> Result<usize> {
        match self.latest[kind as usize].get(key) {
            Some(&index) => Ok(index),
            None => self.add(kind, key, 1),
        }
    }

    #[cold]
    fn add(&mut self, kind: Kind, key: &[u8], life: u32) -> Result<usize> {
        let index = self.all.len();
        ensure!(
            index < MAX_TRACKS,
            "a log may hold at most {MAX_TRACKS} QPs and sockets: split it between lines"
        );
        self.latest[kind as usize].insert(key.into(), index);
        self.all.push(Track {
            kind,
            key: String::from_utf8_lossy(key).into_owned(),
            life,
            destroyed: false,
            busy: false,
            signalled: HashMap::default(),
            waiting: 0,
            unsignalled: VecDeque::new(),
        });
        Ok(index)
    }

    #[inline]
    fn find_qp(&mut self, key: &[u8], what: OnQp<'_>) -> Result<usize> {
        let Some(&index) = self.latest[Kind::Qp as usize].get(key) else {
            return self.add(Kind::Qp, key, 1);
        };
        // CM events and completions can trail a QP's end. A wrap can have taken its end or start.
        let is_new = match what {
            OnQp::Created => true,
            OnQp::Post(_) | OnQp::State(_) => self.all[index].destroyed,
            _ => false,
        };
        if !is_new {
            return Ok(index);
        }
        self.forget(index);
        self.add(Kind::Qp, key, self.all[index].life + 1)
    }

    fn forget(&mut self, index: usize) {
        self.held -= self.all[index].held();
        self.all[index].forget();
    }

    /// Forgets all posts.
    pub fn restart(&mut self) {
        while let Some(index) = self.busy.pop() {
            self.all[index].busy = false;
            self.forget(index);
        }
    }

    /// Follows an event of a QP, or a socket's post or completion. `note` is called for a post.
    #[inline]
    pub fn follow(
        &mut self,
        event: &Event<'_>,
        message: Message<'_>,
        note: impl FnOnce() -> T,
    ) -> Result<Option<Step<T>>> {
        let index = match message {
            Message::Qp(key, what) => self.find_qp(key, what)?,
            Message::Posted(_) | Message::Completed => self.find(Kind::Socket, event.ports)?,
            Message::Created | Message::Other => return Ok(None),
        };
        self.serial += 1;
        let (buffer, time, serial) = (event.buffer, event.time, self.serial);
        let post = |queue| Post {
            time,
            queue,
            note: note(),
            serial,
        };
        let track = &mut self.all[index];
        let (held, mut completed) = (track.held(), None);
        match message {
            Message::Posted(_) if buffer != 0 => track.post(buffer, post(Queue::Send)),
            Message::Completed => completed = track.complete(buffer),
            Message::Qp(_, what) => match what {
                OnQp::Post(request) if request.signalled => track.post(buffer, post(request.queue)),
                OnQp::Post(request) => track.post_unsignalled(buffer, post(request.queue)),
                OnQp::Completion { status: SUCCESS } => completed = track.complete(buffer),
                OnQp::Completion { .. } => completed = track.fail(buffer),
                OnQp::State(RESET) => track.forget(),
                OnQp::Destroyed => {
                    track.forget();
                    track.destroyed = true;
                }
                _ => {}
            },
            _ => {}
        }
        if !std::mem::replace(&mut track.busy, true) {
            self.busy.push(index);
        }
        self.held = self.held - held + track.held();
        check_waiting(self.held)?;
        Ok(Some(Step {
            track: index,
            completed,
        }))
    }
}
