// SPDX-License-Identifier: GPL-2.0

//! The text of the history. `Documentation/history.rst` describes it.

use crate::{
    fields::{fields, section, Bare, Quoted, Value},
    history::{Departure, History, LinkEvent, MadTimeout, Rise},
    holders::Holder,
    refusals::{Clue, Limits, Refusal},
    snapshot::Profile,
};
use core::fmt::{self, Write};
use observe::event::AddressVector;
use rdma::{device::DeviceName, owner::Owner};
use support::{
    process::{Ending, Status},
    text::Text,
};

/// The version of the text. Lines and keys may be added without a new one.
const FORMAT: u32 = 1;
/// How many of an exit's queue pairs one call writes.
pub(crate) const QPS_AT_ONCE: usize = 16;

pub(crate) fn status(text: &mut Text, history: &History, verbs_watched: bool) -> fmt::Result {
    text.write_str("history")?;
    fields!(
        text,
        "format" = FORMAT,
        "time_ns" = support::monotonic_ns(),
        "wall_ns" = support::realtime_ns(),
        "verbs_watched" = verbs_watched,
        "lost_refusals" = history.refusals.notes.lost,
        "lost_exits" = history.exits.lost,
        "lost_rises" = history.rises.lost,
        "lost_mad_timeouts" = history.timeouts.lost,
        "lost_links" = history.links.lost,
    );
    Ok(())
}

fn begin(text: &mut Text, name: &str, device: DeviceName) -> fmt::Result {
    write!(text, "\n{name}")?;
    Quoted(device).put(text, "device")
}

fn owner(text: &mut Text, profile: &Profile) -> fmt::Result {
    if let Owner::User { process, cgroup } = &profile.owner {
        fields!(
            text,
            "pid" = process.pid,
            "comm" := Quoted(process.comm),
            "cgroup" := Quoted(cgroup),
        );
    }
    Ok(())
}

fn ending(text: &mut Text, time_ns: u64, ending: Ending) -> fmt::Result {
    section!(text, "ended", "time_ns" = time_ns);
    match ending {
        Ending::Code(code) => Bare(code).put(text, "code"),
        Ending::Signal(signal) => Bare(signal).put(text, "signal"),
        Ending::OutOfMemory => text.write_str(" signal=9 oom=true"),
    }
}

fn address(text: &mut Text, address: AddressVector) -> fmt::Result {
    section!(
        text,
        "path",
        "port" = address.port,
        "dlid" ?= Some(address.dlid).filter(|&lid| lid != 0),
        "gid_index" ?= address.route.map(|route| route.0),
        "destination" := address.route.map(|route| Quoted(route.1.to_canonical())),
    );
    Ok(())
}

fn limits(text: &mut Text, limits: &Limits) -> fmt::Result {
    let (memlock, cgroup, [device_qps, qps, connected]) =
        (limits.memlock, limits.cgroup, limits.qps);
    section!(
        text,
        "limits",
        "memlock"? = memlock.limit,
        "ipc_lock" = memlock.exempt,
        "hca_handle"? = cgroup.handles.map(|charge| charge.max),
        "hca_object"? = cgroup.objects.map(|charge| charge.max),
    );
    let of_device = limits.device.iter().flat_map(|limits| limits.iter());
    for (name, value) in of_device.filter(|&(_, value)| value != u64::MAX) {
        Bare(value).put(text, name)?;
    }
    section!(
        text,
        "in_use",
        "pinned" = memlock.pinned,
        "hca_handle"? = cgroup.handles.map(|charge| charge.usage),
        "hca_object"? = cgroup.objects.map(|charge| charge.usage),
        "qps" = qps,
        "connected" = connected,
        "device_qps" = device_qps,
    );
    Ok(())
}

pub(crate) fn refusal(text: &mut Text, refusal: &Refusal) -> fmt::Result {
    let (call, sequel) = (&refusal.call, refusal.sequel);
    begin(text, "refusal", refusal.device)?;
    fields!(
        text,
        "time_ns" = refusal.time_ns,
        "last_ns" = refusal.last.0,
        "count" = refusal.count,
        "verb" = refusal.verb,
        "errno" = refusal.error.to_errno().unsigned_abs(),
        "pid" = refusal.process.pid,
        "comm" := Quoted(refusal.process.comm),
        "cgroup" := Quoted(refusal.cgroup),
        "went_on_ns" ?= sequel.went_on_ns,
        "granted_ns" ?= sequel.granted_ns,
    );
    if let Some(Clue::NotPinned(length)) = refusal.clue {
        fields!(text, "not_pinned" = length);
    }
    section!(
        text,
        "arguments",
        "type"? = call.kind,
        "state"? = call.state
    );
    for (name, value) in call.numbers() {
        Bare(value).put(text, name)?;
    }
    call.address.map_or(Ok(()), |to| address(text, to))?;
    if let Some(source) = refusal.source {
        let netdev = source.gid.map(|gid| gid.netdev);
        fields!(
            text,
            "roce" = source.roce,
            "needs_grh" = source.needs_grh,
            "source" := source.gid.map(|gid| Quoted(gid.address.to_canonical())),
            "gid_type" ?= source.gid.and_then(|gid| gid.kind),
            "netdev" := netdev.filter(|name| !name.as_bytes().is_empty()).map(Quoted),
        );
    }
    if let Some(Clue::NotModified {
        number,
        kind,
        state,
        wrong,
        fits,
    }) = refusal.clue
    {
        section!(
            text,
            "qp",
            "qpn" = number,
            "type" = kind,
            "state"? = state,
            "mask_fits"? = fits,
            "wrong_mask"? = wrong.map(|mask| mask.0),
        );
    }
    limits(text, &refusal.limits)?;
    (sequel.exit).map_or(Ok(()), |(time_ns, how)| ending(text, time_ns, how))
}

/// Writes an exit's queue pairs from `first` on, and with the first of them the exit itself.
pub(crate) fn exit(text: &mut Text, note: &Departure, first: usize) -> fmt::Result {
    if first == 0 {
        begin(text, "exit", note.device)?;
        owner(text, &note.profile)?;
        fields!(
            text,
            "start_ns" = note.exit.start_ns,
            "connected" = note.connected
        );
        ending(text, note.time_ns, note.exit.ending)?;
    }
    for qp in note.qps.iter().skip(first).take(QPS_AT_ONCE) {
        section!(
            text,
            "qps[]",
            "qpn" = qp.qpn,
            "dest_qpn" ?= qp.dest_qpn,
            "destination" := qp.destination.map(|address| Quoted(address.to_canonical())),
            "dlid" ?= qp.dlid,
        );
    }
    Ok(())
}

pub(crate) fn rise(text: &mut Text, rise: &Rise) -> fmt::Result {
    begin(text, "rise", rise.device)?;
    fields!(
        text,
        "port" = rise.port,
        "counter" := Quoted(rise.counter),
        "since_ns" = rise.since_ns,
        "last_ns" = rise.last_ns,
        "total" = rise.total,
        "peak_per_s" = rise.peak,
    );
    Ok(())
}

pub(crate) fn timeout(text: &mut Text, note: &MadTimeout) -> fmt::Result {
    begin(text, "mad_timeout", note.device)?;
    fields!(
        text,
        "time_ns" = note.time_ns,
        "last_ns" = note.last_ns,
        "count" = note.count,
        "pid" = note.process.pid,
        "comm" := Quoted(note.process.comm),
        "class" = note.header.class,
        "method" = note.header.method,
        "attribute" = note.header.attribute,
    );
    address(text, note.to)
}

pub(crate) fn link(text: &mut Text, note: &LinkEvent) -> fmt::Result {
    begin(text, "link", note.device)?;
    fields!(
        text,
        "port" = note.port,
        "time_ns" = note.time_ns,
        "event" = note.event
    );
    Ok(())
}

pub(crate) fn holder(
    text: &mut Text,
    device: DeviceName,
    holder: &Holder,
    status: Option<Status>,
) -> fmt::Result {
    begin(text, "owner", device)?;
    owner(text, &holder.profile)?;
    fields!(
        text,
        "qps" = holder.qps,
        "connected" = holder.connected,
        "state"? = status.map(|status| status.state),
        "start_ns"? = status.map(|status| status.start_ns),
        "pinned"? = status.map(|status| status.pinned),
    );
    Ok(())
}
