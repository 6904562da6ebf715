// SPDX-License-Identifier: GPL-2.0

//! Following the path of a snapshot's queue pair.

use super::{
    fabric::{self, Port},
    link::{self, Unreachable},
    probe::{self, Report},
    route::{self, Flow, Route, HOP_LIMIT},
    session::{self, Plan, Show, Stop},
    sweep,
    tally::Summary,
    wire::{QpInfo, Request},
    Outcome,
};
use crate::snap::{facts::Record, kernel::Module};
use anyhow::{bail, Context, Result};
use serde::Serialize;
use serde_json::Value;
use std::time::Duration;

#[derive(Serialize)]
pub struct Likeness {
    pub snapshot: u64,
    /// That of the QP.
    pub mtu: Option<u32>,
    /// Null if small probes pass and full ones could not be tried.
    pub works: Option<bool>,
    /// After silence: whether pings pass with no class, flow label or service level.
    pub default_passes: Option<bool>,
}

/// Returns the route that a record's queue pair had, as it is now.
fn route_of(record: &Record) -> Result<Route> {
    let (facts, fields) = (&record.facts, Value::Object(record.fields()?));
    let (device, path) = (&facts.device, &facts.path);
    if facts.iwarp {
        return Err(route::no_mads(device));
    }
    let number = |section: &str, key: &str| fields[section][key].as_u64();
    let flow = Flow {
        traffic_class: path.traffic_class.unwrap_or(0),
        flow_label: number("path", "flow_label").unwrap_or(0) as u32 & 0xf_ffff,
        service_level: number("path", "service_level").unwrap_or(0) as u8 & 0xf,
    };
    let gid = |text: &Option<String>| text.as_ref()?.parse().ok().map(route::gid_of);
    let (source, destination) = (gid(&path.source), gid(&path.destination));
    let port = facts.port.and_then(|port| u8::try_from(port).ok());
    let Some(port) = port.filter(|_| destination.is_some() || path.dlid.is_some()) else {
        bail!(
            "the QP of record {} was not connected, so it has no path",
            facts.id
        );
    };
    let gone = || {
        let address = path.source.as_deref().unwrap_or("which was not recorded");
        let why = format!(
            "the QP's own address, {address}, is not on {device} port {port} now: \
             see ip address and rdma link"
        );
        Unreachable::error(Outcome::NoRoute, why)
    };

    let mut route = if let Some(lid) = path.dlid {
        let port = Port::new(device, port);
        let mut route = port.route(lid, flow)?;
        if let Some(to) = destination {
            let index = source.and_then(|gid| port.index_of(gid));
            route.global = Some((index.ok_or_else(gone)?, to));
        }
        route
    } else {
        let (from, to) = source.zip(destination).ok_or_else(gone)?;
        let opened = route::open_device(device)?;
        // The index can have changed, if the address was removed and added again.
        let found = opened.gids()?.into_iter().find(|gid| {
            (gid.bytes, gid.port) == (from.octets(), u32::from(port))
                && gid.is_roce_v2() == (path.gid_type.as_deref() != Some("ROCE"))
                && (path.netdev.is_none()
                    || path.netdev == fabric::netdev(device, gid.port, gid.index))
        });
        let index = found.and_then(|gid| u8::try_from(gid.index).ok());
        Route {
            device: device.clone(),
            port,
            source: from.to_canonical().to_string(),
            destination: to.to_canonical().to_string(),
            lid: None,
            global: Some((index.ok_or_else(gone)?, to)),
            flow,
            hop_limit: HOP_LIMIT,
            pkey_index: 0,
            opened: Some(opened),
        }
    };
    route.hop_limit = number("path", "hop_limit").map_or(route.hop_limit, |hops| hops as u8);
    route.pkey_index = number("attributes", "pkey_index").unwrap_or(0) as u16;
    Ok(route)
}

fn with_default_flow(route: &Route) -> Route {
    Route {
        flow: Flow::default(),
        ..route.clone()
    }
}

/// "traffic class 32 and flow label 0x5".
fn describe(flow: Flow) -> String {
    let parts = [
        (flow.traffic_class != 0).then(|| format!("traffic class {}", flow.traffic_class)),
        (flow.flow_label != 0).then(|| format!("flow label {:#x}", flow.flow_label)),
        (flow.service_level != 0).then(|| format!("service level {}", flow.service_level)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" and ")
}

/// Sees whether silence along `route` is down to its flow.
fn try_default(report: &mut Report, route: &Route, plan: &Plan, stop: &Stop) -> Result<bool> {
    let plan = Plan {
        count: Some(3),
        ..*plan
    };
    let mut link = link::for_mads(&with_default_flow(route), plan.wait)?;
    let passes =
        session::exchange(&mut *link, &plan, stop, |_| Ok(()))?.outcome != Outcome::Silence;
    if passes {
        report.explanation = Some(format!(
            "pings to {} with the QP's {} are lost, while default ones pass: \
             check how each hop treats that class, and the path that the label picks",
            route.destination,
            describe(route.flow),
        ));
    }
    Ok(passes)
}

fn follow(
    report: &mut Report,
    like: &mut Likeness,
    route: &Route,
    (plan, stop): (&Plan, &Stop),
    show: &mut Show,
) -> Result<()> {
    let Some(mut link) = report.ping(route, plan, stop, show)? else {
        if report.summary.outcome != Outcome::Silence {
            like.works = None;
        } else if route.flow != Flow::default() && !stop.is_asked() {
            like.default_passes = Some(try_default(report, route, plan, stop)?);
        }
        return Ok(());
    };
    like.works = None;
    let mtu = like.mtu.map(|mtu| mtu as usize);
    let sizes = match sweep::run(&mut *link, route, mtu, plan, stop) {
        Ok(sizes) => sizes,
        Err(error) if error.is::<Unreachable>() => return Err(error),
        Err(error) => {
            report.explanation = Some(format!("larger probes could not be sent: {error:#}"));
            return Ok(());
        }
    };
    let works = sizes.lost_on.is_none() && sizes.largest_ok >= mtu;
    report.add_sizes(sizes, route);
    if !works && report.summary.outcome == Outcome::Replied {
        report.summary.outcome = Outcome::SizeLimited;
        let smaller = "one of the two ports now has a smaller MTU than the QP had".into();
        report.explanation.get_or_insert(smaller);
    }
    like.works = Some(works);
    Ok(())
}

/// Probes the path of the record with this ID.
pub fn probe(id: u64, plan: &Plan, stop: &Stop, show: &mut Show) -> Result<Report> {
    let listing = Module::open()?.read_after(id.saturating_sub(1))?;
    let record = listing.records.iter().find(|record| record.facts.id == id);
    let record = record.with_context(|| {
        format!("there is no record {id}: \"rdmadiag snap list\" shows those there are")
    })?;
    let path = &record.facts.path;
    let target = path
        .destination
        .clone()
        .or(path.dlid.map(|lid| lid.to_string()));
    let mut report = Report::new(&target.unwrap_or_default(), Flow::default(), plan);
    report.sizes = Some(sweep::Sizes::default());
    let mut like = Likeness {
        snapshot: id,
        mtu: record.facts.attributes.mtu,
        works: Some(false),
        default_passes: None,
    };
    route_of(record)
        .and_then(|route| follow(&mut report, &mut like, &route, (plan, stop), show))
        .or_else(|error| report.absorb(error))?;
    report.like = Some(like);
    Ok(report)
}

/// Asks the peer of a record's queue pair about its end. Fails with [`Unreachable`] if no ib_pingd
/// answers.
pub fn ask_about(record: &Record, oui: u32) -> Result<QpInfo> {
    const WAIT: Duration = Duration::from_secs(2);
    // The QP's own class may be what is broken.
    let (route, facts) = (with_default_flow(&route_of(record)?), &record.facts);
    let theirs = facts
        .dest_qpn
        .context("the record does not name the peer's QP")?;
    let (mut link, query) = (link::for_mads(&route, WAIT)?, Request::qp(oui));
    let request = |tid| query.mad(tid, &[theirs, facts.qpn]);
    let answer = session::call(
        &mut *link,
        request,
        |m| query.reply(m),
        WAIT,
        &Stop::never()?,
    )?;

    let mut summary = Summary::default();
    match answer.map(|answer| answer.map(|data| QpInfo::parse(&data))) {
        Some(Ok(Some(info))) => return Ok(info),
        Some(Ok(None)) => summary.outcome = Outcome::NoPingd,
        Some(Err(status)) => {
            (summary.outcome, summary.mad_status) = (Outcome::of_status(status), Some(status));
        }
        None => summary.outcome = Outcome::Silence,
    }
    let why = probe::explain(&summary, &route).unwrap_or_default();
    Err(Unreachable::error(summary.outcome, why))
}
