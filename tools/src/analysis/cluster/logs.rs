// SPDX-License-Identifier: GPL-2.0

//! Adding what logs say to the hosts, as records and events like those of a bundle.
//!
//! A message joins the record of the same failure if a bundle has one, and becomes a record itself
//! otherwise. A host that only logs tell of is a host with no bundle.

mod directory;
mod join;
mod repeats;
mod undated;

pub use undated::doubt_undated;

use crate::model::{
    cluster::{Host, HostId, Life, Ns},
    log::{Details, Library, Logged, Message, Symptom, NO_QPN},
    log_file::Log,
    ring::{ring_name, Entry, Event, Subject},
    snapshot::{Facts, Quirk, Request, Set, WorkError},
    verbs::{AsyncEvent, QpState, WcStatus},
};
use directory::{short, Directory};
use foldhash::HashMap;
use serde_json::json;
use std::net::IpAddr;

/// All lines that name no host count as of one, so that no host's ranks pass for many witnesses.
const UNNAMED: &str = "(unnamed)";

/// The hosts by their short names.
struct Hosts<'a> {
    all: &'a mut Vec<Host>,
    with_bundles: HashMap<String, Vec<HostId>>,
    without: HashMap<String, HostId>,
}

impl Hosts<'_> {
    fn boots(&self, name: &str) -> &[HostId] {
        self.with_bundles
            .get(short(name))
            .map_or(&[], Vec::as_slice)
    }

    /// Returns the last boot with a bundle that began before a message, or else a host without one.
    fn place(&mut self, name: &str, message: &Message) -> &mut Host {
        let (time, file) = (Ns::from(message.origin.latest_ns), &*message.origin.file);
        let boots = self.boots(name).iter().map(|&id| &self.all[id]);
        let begun = boots.filter(|host| host.latest.is_some() && host.epoch <= time);
        let id = begun.max_by_key(|host| host.epoch).map(|host| host.id);
        let id = id.unwrap_or_else(|| {
            *self.without.entry(short(name).into()).or_insert_with(|| {
                let id = self.all.len();
                self.all.push(Host::without_bundle(id, name));
                id
            })
        });
        let host = &mut self.all[id];
        if host.latest.is_none() {
            host.now = host.now.max(time);
        }
        // Messages come file by file.
        if host.files.last().is_none_or(|last| last != file) {
            host.files.push(file.into());
        }
        host
    }

    fn add_address(&mut self, name: &str, address: IpAddr, message: &Message) {
        // A host that has booted since still has its addresses.
        let boots = self.boots(name).iter().copied();
        let id = boots.filter(|&id| self.all[id].latest.is_some()).last();
        let id = id.unwrap_or_else(|| self.place(name, message).id);
        self.all[id].logged.get_or_insert_default().insert(address);
    }
}

/// A flush is no first error: it says only that the QP had failed.
fn first_error(message: &Message) -> Option<WorkError> {
    let (Symptom::Status(status), details) = (&message.symptom, &message.details) else {
        return None;
    };
    Some(WorkError {
        status: *status,
        name: message
            .status()
            .filter(|name| *name != WcStatus::WrFlushErr)?,
        hidden: false,
        driver_status: None,
        vendor_error: details.vendor_error,
        side: None,
        request: Request {
            wr_id: None,
            opcode: details.opcode.clone(),
            length: details.length,
            remote_addr: None,
            psn: None,
            progress: None,
        },
    })
}

fn facts(message: &Message, host: &Host, peer: Option<IpAddr>) -> Option<Facts> {
    let (details, origin) = (&message.details, &message.origin);
    let since_boot = |ns: u64| u64::try_from(Ns::from(ns) - host.epoch).unwrap_or(0);
    let event = match &message.symptom {
        Symptom::Event(event) => Some(event),
        _ => None,
    };
    // As the kernel would have it, so that all that a log does not say gets its default.
    let fields = json!({
        "id": 0, "class": "failure", "trigger": "log", "state": QpState::Error,
        "device": details.device.as_deref().unwrap_or_default(), "port": details.port,
        "qpn": details.qpn.unwrap_or(NO_QPN), "dest_qpn": details.dest_qpn,
        "type": details.kind.as_ref().map_or("RC".into(), ToString::to_string),
        "user": origin.library != Library::Kernel, "pid": message.writer.pid, "comm": "",
        "time_ns": since_boot(origin.latest_ns), "wall_ns": origin.latest_ns,
        "driver": "", "backend": "none", "polls_watched": false, "iwarp": false,
        "path": {
            "source": details.source, "destination": peer, "dlid": details.dlid,
            "traffic_class": details.traffic_class,
        },
        "outcome": {
            "event": event,
            "earliest_ns": since_boot(origin.earliest_ns), "latest_ns": since_boot(origin.latest_ns),
        },
    });
    let mut facts: Facts = serde_json::from_value(fields).ok()?;
    facts.quirks = Some(Set(Quirk::of_driver(&facts.device).to_vec()));
    facts.first_error = first_error(message);
    facts.logged = Some(Box::new(Logged {
        origin: origin.clone(),
        rank: message.writer.rank,
        alone: true,
        by_control: peer != details.destination,
    }));
    Some(facts)
}

/// Returns the event of a message that is of no failed QP.
fn incident(message: &Message) -> Option<(Subject, Event)> {
    const ETIMEDOUT: i32 = 110;
    let Details {
        port, destination, ..
    } = message.details;
    let subject = port.map_or(Subject::Device, Subject::Port);
    match &message.symptom {
        Symptom::Event(event @ (AsyncEvent::PortErr | AsyncEvent::DeviceFatal)) => {
            Some((subject, Event::Async(event.clone())))
        }
        Symptom::ModifyFailed { state, errno } => Some((
            subject,
            Event::ModifyFailed {
                state: Some(state.clone()),
                errno: -errno,
                reason: None,
                neighbour: destination.filter(|_| *errno == ETIMEDOUT && *state == QpState::Rtr),
            },
        )),
        _ => None,
    }
}

fn add_incident(host: &mut Host, message: &Message, (subject, event): (Subject, Event)) {
    let device = ring_name(message.details.device.as_deref().unwrap_or_default());
    let time_ns = Ns::from(message.origin.latest_ns) - host.epoch;
    let entry = Entry {
        time_ns: time_ns.try_into().unwrap_or(0),
        device: device.into(),
        subject,
        event: event.into(),
        text: format!("{}:{}", message.origin.file, message.origin.line).into(),
        ports: None,
    };
    let entries = host.entries.entry(entry.device.clone()).or_default();
    entries.push(entry);
}

fn add_life(host: &mut Host, facts: Facts) {
    host.lives.push(Life {
        device: ring_name(&facts.device).into(),
        qpn: facts.qpn,
        epoch: host.epoch,
        records: vec![facts],
        trouble: Some(0),
        ..Life::default()
    });
}

/// Adds to the hosts that [`gather`](super::gather) gave.
pub fn add_logs(all: &mut Vec<Host>, logs: Vec<Log>) {
    if logs.iter().all(|log| log.messages.is_empty()) {
        return;
    }
    let directory = Directory::new(all, &logs);
    let mut messages = Vec::from_iter(logs.into_iter().flat_map(|log| log.messages));
    for message in &mut messages {
        let by_address = (message.details.source).and_then(|source| directory.name(source));
        message.writer.host = (message.writer.host.take()).or(by_address.map(Into::into));
    }
    let mut with_bundles = HashMap::<_, Vec<_>>::default();
    for host in all.iter() {
        let boots = with_bundles.entry(short(&host.name).into());
        boots.or_default().push(host.id);
    }
    let records = join::Records::new(all);
    let hosts = &mut Hosts {
        all,
        with_bundles,
        without: HashMap::default(),
    };

    for mut message in repeats::merge(messages) {
        let name = message.writer.host.clone().unwrap_or(UNNAMED.into());
        let boots = hosts.boots(&name).to_vec();
        if let Some(incident) = incident(&message) {
            add_incident(hosts.place(&name, &message), &message, incident);
            continue;
        }
        if records.join(
            hosts.all,
            &boots,
            &message,
            first_error(&message),
            &directory,
        ) {
            continue;
        }
        if boots.is_empty() && name != UNNAMED {
            message.details.source = message.details.source.or(records.source(&message.details));
        }
        // A flush says nothing against the peer.
        if message.status() == Some(WcStatus::WrFlushErr) {
            let details = &mut message.details;
            (details.control, details.destination, details.dlid) = (None, None, None);
        }
        let peer = directory.peer(&message.details);
        let addresses = peer.into_iter().chain(message.details.source);
        for (name, address) in addresses.filter_map(|at| Some((directory.name(at)?, at))) {
            hosts.add_address(name, address, &message);
        }
        let host = hosts.place(&name, &message);
        if let Some(facts) = facts(&message, host, peer) {
            add_life(host, facts);
        }
    }
    for host in hosts.all.iter_mut() {
        host.lives.sort_by_key(Life::known_by);
        (host.entries.values_mut()).for_each(|all| all.sort_by_key(|entry| entry.time_ns));
    }
}
