// SPDX-License-Identifier: GPL-2.0

//! QPs and sockets, and the pairing of their posts with their completions.

use crate::model::{
    ring::{Event, Line, Message, Ports, Queue, Subject},
    verbs::{QpState, WcStatus},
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

/// Whose events a track holds. Device names still have the kernel's escapes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Owner {
    /// `life` counts the QPs that have had this number, from 1.
    Qp {
        device: String,
        qpn: u32,
        life: u32,
    },
    Socket(Ports),
    Device(String),
    /// The connection manager's IDs that have no QP.
    Connections,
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
struct Track<T> {
    owner: Owner,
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
            Entry::Occupied(entry) if matches!(self.owner, Owner::Socket(_)) => {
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

/// Tracks are numbered from 0, in the order of their first events.
#[derive(Default)]
pub struct Tracks<T> {
    all: Vec<Track<T>>,
    /// By device and number, the latest life of each QP.
    qps: HashMap<Box<str>, HashMap<u32, usize>>,
    sockets: HashMap<Ports, usize>,
    others: HashMap<Owner, usize>,
    /// The tracks that have had an event in this dump, so that a restart need not visit all.
    busy: Vec<usize>,
    held: usize,
    serial: u32,
}

impl<T> Tracks<T> {
    pub fn owner(&self, track: usize) -> Option<&Owner> {
        Some(&self.all.get(track)?.owner)
    }

    #[cold]
    fn add(&mut self, owner: Owner) -> Result<usize> {
        let index = self.all.len();
        ensure!(
            index < MAX_TRACKS,
            "a log may hold at most {MAX_TRACKS} QPs and sockets: split it between lines"
        );
        match &owner {
            Owner::Qp { device, qpn, .. } => {
                let numbers = self.qps.entry(device.as_str().into()).or_default();
                numbers.insert(*qpn, index)
            }
            Owner::Socket(ports) => self.sockets.insert(*ports, index),
            _ => self.others.insert(owner.clone(), index),
        };
        self.all.push(Track {
            owner,
            destroyed: false,
            busy: false,
            signalled: HashMap::default(),
            waiting: 0,
            unsignalled: VecDeque::new(),
        });
        Ok(index)
    }

    #[inline]
    fn find_socket(&mut self, ports: Ports) -> Result<usize> {
        match self.sockets.get(&ports) {
            Some(&index) => Ok(index),
            None => self.add(Owner::Socket(ports)),
        }
    }

    #[inline]
    fn find_qp(&mut self, device: &str, qpn: u32, event: &Event) -> Result<usize> {
        let mut life = 1;
        if let Some(&index) = self.qps.get(device).and_then(|numbers| numbers.get(&qpn)) {
            // CM events and completions can trail a QP's end. A wrap can have taken its end or
            // its start.
            let is_new = match event {
                Event::QpCreated => true,
                Event::Post { .. } | Event::QpState { .. } => self.all[index].destroyed,
                _ => false,
            };
            if !is_new {
                return Ok(index);
            }
            self.forget(index);
            if let Owner::Qp { life: last, .. } = self.all[index].owner {
                life += last;
            }
        }
        let device = device.into();
        self.add(Owner::Qp { device, qpn, life })
    }

    /// Returns the track of an event that [`Self::follow`] passed over.
    pub fn place(&mut self, line: &Line<'_>, message: &Message<'_>) -> Result<usize> {
        let owner = match message.subject {
            Subject::Connection => Owner::Connections,
            _ if line.has_ports() => return self.find_socket(line.ports),
            Subject::None => Owner::Other,
            _ => Owner::Device(message.device.into()),
        };
        match self.others.get(&owner) {
            Some(&index) => Ok(index),
            None => self.add(owner),
        }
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
    #[inline(always)]
    pub fn follow(
        &mut self,
        line: &Line<'_>,
        message: &Message<'_>,
        note: impl FnOnce() -> T,
    ) -> Result<Option<Step<T>>> {
        let index = match (message.subject, &message.event) {
            (Subject::Qp(qpn), event) => self.find_qp(message.device, qpn, event)?,
            (_, Event::SdpPosted { .. } | Event::SdpCompleted) => self.find_socket(line.ports)?,
            _ => return Ok(None),
        };
        self.serial += 1;
        let (buffer, time, serial) = (line.buffer, line.time, self.serial);
        let post = |queue| Post {
            time,
            queue,
            note: note(),
            serial,
        };
        let track = &mut self.all[index];
        let (held, mut completed) = (track.held(), None);
        match message.event {
            Event::SdpPosted { .. } if buffer != 0 => track.post(buffer, post(Queue::Send)),
            Event::Post { queue, signalled } if signalled => track.post(buffer, post(queue)),
            Event::Post { queue, .. } => track.post_unsignalled(buffer, post(queue)),
            Event::SdpCompleted | Event::Completion(WcStatus::Success) => {
                completed = track.complete(buffer);
            }
            Event::Completion(_) => completed = track.fail(buffer),
            Event::QpState {
                state: QpState::Reset,
                ..
            } => track.forget(),
            Event::QpDestroyed => {
                track.forget();
                track.destroyed = true;
            }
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
