// SPDX-License-Identifier: GPL-2.0

//! One record of one queue pair.

use super::{
    backend::{Backend, Capability, Quirk, Set},
    connection::{Attributes, Destination, Path, Peer},
    failure::{Action, Failure, Key, Refusal, Site, Stall, Terminate, WorkError},
    hang::Hang,
    queues::{Request, SharedQueue, Wait, WorkQueue},
};
use crate::model::{
    job::Job,
    log::Logged,
    named::named,
    verbs::{AsyncEvent, QpState, QpType, WcStatus, ENDLESS_RETRIES},
};
use serde::Deserialize;
use serde_json::{Map, Value};

/// All the fields of a record, known to this version or not, and a typed view of them.
pub struct Record {
    /// Kept as text, which takes a tenth of the room.
    json: Box<str>,
    pub facts: Facts,
}

impl Record {
    pub fn new(fields: &Value, facts: Facts) -> Self {
        let json = fields.to_string().into();
        Self { json, facts }
    }

    pub fn of_json(json: Box<str>, facts: Facts) -> Self {
        Self { json, facts }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// Returns the fields as they were read.
    pub fn fields(&self) -> serde_json::Result<Map<String, Value>> {
        serde_json::from_str(&self.json)
    }
}

/// Why a record is kept.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Failure,
    Routine,
    Manual,
    /// Of a [`Hang`].
    Stall,
}

named! {
    /// What made the kernel take a record. `Documentation/snapshots.rst` describes each.
    #[strum(serialize_all = "snake_case")]
    Trigger { Driver, Event, Completion, Overrun, Abandoned, Destroy, Manual, Watchdog, }
}

/// What the kernel recorded, as far as the tool reasons about it.
#[derive(Deserialize)]
pub struct Facts {
    pub id: u64,
    pub host: Option<String>,
    pub boot_id: Option<String>,
    pub device: String,
    pub port: Option<u32>,
    pub qpn: u32,
    pub dest_qpn: Option<u32>,
    #[serde(rename = "type")]
    pub kind: QpType,
    pub state: Option<QpState>,
    pub user: bool,
    /// Whether `rdma resource` does not show it, as with DEVX.
    #[serde(default)]
    pub unlisted: bool,
    pub pid: Option<u32>,
    pub comm: String,
    pub class: Class,
    pub trigger: Trigger,
    pub time_ns: u64,
    pub wall_ns: u64,
    /// How far the wall clock was set forward between the record and its reading.
    pub clock_step_ns: Option<i64>,
    pub driver: String,
    pub backend: Backend,
    /// Where a record lacks these two, `source::snapshot` fills them in.
    pub capabilities: Option<Set<Capability>>,
    pub quirks: Option<Set<Quirk>>,
    pub polls_watched: bool,
    pub iwarp: bool,
    #[serde(default)]
    pub owner: Owner,
    #[serde(default)]
    pub attributes: Attributes,
    #[serde(default)]
    pub path: Path,
    #[serde(default)]
    pub outcome: Outcome,
    /// Who asked for the ERR or RESET state.
    pub asked: Option<Action>,
    pub stall: Option<Stall>,
    pub hang: Option<Hang>,
    pub port_event: Option<PortEvent>,
    pub failure: Option<Failure>,
    pub refusal: Option<Refusal>,
    pub key: Option<Key>,
    pub terminate: Option<Terminate>,
    pub first_error: Option<WorkError>,
    pub send_cq: Option<SharedQueue>,
    pub recv_cq: Option<SharedQueue>,
    pub srq: Option<SharedQueue>,
    pub sq: Option<WorkQueue>,
    pub rq: Option<WorkQueue>,
    /// The ring's lines, in a record that was saved with them.
    pub events: Option<Vec<String>>,
    /// The line of a log that tells of it.
    #[serde(skip)]
    pub logged: Option<Box<Logged>>,
}

#[derive(Default, Deserialize)]
pub struct Owner {
    pub created_ns: Option<u64>,
    pub cgroup: Option<String>,
    /// When it last deregistered memory before the failure.
    pub deregistered_ns: Option<u64>,
}

/// What followed the failure.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub event: Option<AsyncEvent>,
    pub flushed: u64,
    pub lost_completions: u64,
    pub unread: Option<Unread>,
    /// When the failure happened, on the clock of `time_ns`, if it was found later.
    pub earliest_ns: Option<u64>,
    pub latest_ns: Option<u64>,
    /// When its owner closed it, unless that was by dying.
    pub closed_ns: Option<u64>,
}

named! {
    /// Why a first error may be missing from its record.
    #[strum(serialize_all = "snake_case")]
    Unread { Overwritten, Unreadable, }
}

#[derive(Deserialize)]
pub struct PortEvent {
    pub event: AsyncEvent,
    pub port: Option<u32>,
    pub ago_ns: u64,
}

impl Facts {
    /// The line that it was made from, if it is not the kernel's record.
    pub fn only_logged(&self) -> Option<&Logged> {
        self.logged.as_deref().filter(|logged| logged.alone)
    }

    /// Whether the device's back end could see this.
    pub fn sees(&self, capability: Capability) -> bool {
        (self.capabilities.as_ref()).is_some_and(|set| set.0.contains(&capability))
    }

    /// Whether a back end could see anything that this version knows of.
    pub fn has_backend(&self) -> bool {
        (self.capabilities.as_ref()).is_some_and(|set| !set.0.is_empty())
    }

    pub fn has_quirk(&self, quirk: Quirk) -> bool {
        (self.quirks.as_ref()).is_some_and(|set| set.0.contains(&quirk))
    }

    /// Its event, unless that may not mean what verbs says.
    pub fn telling_event(&self) -> Option<&AsyncEvent> {
        (self.outcome.event.as_ref()).filter(|_| !self.has_quirk(Quirk::VagueEvents))
    }

    /// Whether its first error has a status of the peer's refusal, and yet may be a receive's.
    pub fn has_vague_status(&self) -> bool {
        use WcStatus::{RemAccessErr, RemInvReqErr};
        let sideless = |error: &WorkError| {
            error.side.is_none() && matches!(error.name, RemAccessErr | RemInvReqErr)
        };
        self.has_quirk(Quirk::VagueStatuses)
            && self.failure.is_none()
            && self.first_error.as_ref().is_some_and(sideless)
    }

    /// Whether the move to ERR that was asked for may be its library's answer to an error.
    pub fn may_have_been_closed_by_library(&self) -> bool {
        let to_error = |action: &Action| action.state == Some(QpState::Error);
        self.user
            && self.has_quirk(Quirk::LibraryCloses)
            && self.asked.as_ref().is_some_and(to_error)
    }

    /// The earliest and the latest time of a failure that was found in a CQ.
    pub fn interval_ns(&self) -> Option<(u64, u64)> {
        // An event can have told of it before its completion was read.
        let latest = self.outcome.latest_ns?.min(self.time_ns);
        Some((self.outcome.earliest_ns?.min(latest), latest))
    }

    /// Its time by the wall clock, as that was set when the record was read.
    pub fn time(&self) -> u64 {
        (self.wall_ns).saturating_add_signed(self.clock_step_ns.unwrap_or(0))
    }

    /// Returns how far the wall clock has been set since the record, if by a second or more.
    /// `epoch` is that clock less the monotonic one now.
    pub fn clock_step(&self, epoch: i128) -> Option<i64> {
        let step = epoch - (i128::from(self.wall_ns) - i128::from(self.time_ns));
        (step.abs() >= 1_000_000_000).then(|| step.try_into().ok())?
    }

    pub fn job(&self) -> Option<Job> {
        Job::of_cgroup(self.owner.cgroup.as_deref()?)
    }

    /// How long before the record it stopped getting anywhere.
    pub fn stuck_for_ns(&self) -> Option<u64> {
        let retried = self.stall.as_ref().map(|stall| stall.for_ns);
        retried.max(self.hang.as_ref().map(|hang| hang.for_ns))
    }

    pub fn site(&self) -> Option<&Site> {
        self.failure.as_ref().map(|failure| &failure.site)
    }

    pub fn destination(&self) -> Option<Destination> {
        let address = self.path.destination.clone().map(Destination::Address);
        address.or(self.path.dlid.map(Destination::Lid))
    }

    pub fn peer(&self) -> Peer {
        Peer {
            destination: self.destination(),
            port: self.path.destination_port,
            qpn: self.dest_qpn,
        }
    }

    pub fn oldest_send(&self) -> Option<&Request> {
        self.sq.as_ref()?.entries.first()
    }

    pub fn outstanding_sends(&self) -> u64 {
        self.sq.as_ref().map_or(0, |sq| sq.outstanding)
    }

    /// The code of the pause that the peer last asked for.
    pub fn peer_rnr_timer(&self) -> Option<u8> {
        self.stall.as_ref()?.peer_rnr_timer
    }

    pub fn waiting(&self) -> Option<&Wait> {
        self.sq.as_ref()?.waiting.as_ref()
    }

    /// Whether a packet that gets no answer is sent again without end.
    pub fn retries_for_ever(&self) -> bool {
        self.attributes.retry_cnt == Some(ENDLESS_RETRIES) && self.has_quirk(Quirk::EndlessRetries)
    }

    pub fn cqs(&self) -> impl Iterator<Item = &SharedQueue> {
        self.send_cq.iter().chain(&self.recv_cq)
    }

    pub fn failed_cq(&self) -> Option<&SharedQueue> {
        self.cqs().find(|cq| cq.failed)
    }

    pub fn failed_srq(&self) -> Option<&SharedQueue> {
        self.srq.as_ref().filter(|srq| srq.failed)
    }
}
