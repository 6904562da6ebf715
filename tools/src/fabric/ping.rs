// SPDX-License-Identifier: GPL-2.0

//! Probing targets: `ibping`'s exchange, and larger probes to ib_pingd's echo QP.
//!
//! An error here is one of the call or the set-up. What is amiss with a path is a result.

use super::{
    error::{Error, Result},
    infiniband,
    link::Link,
    packet, recorded, roce,
    route::{no_mads, Route, Selector},
    session::{self, Plan},
    stop::Stop,
    sweep,
    ud::Datagrams,
    umad::Umad,
};
use crate::{
    model::{
        counters::{AgentState, PingdPort},
        ping::{Address, Event, Finding, Flow, Like, Path, Probe, QpInfo, Refusal},
        snapshot::Facts,
    },
    source::{modules, ports},
};
use anyhow::Context;
use std::{
    fmt::Display,
    io,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

/// How many targets are probed at a time. Each locks about 200 KiB of memory.
const AT_ONCE: usize = 32;
/// The class selectors, assured forwarding 11 to 41, and expedited forwarding.
const USUAL_DSCPS: [u8; 13] = [0, 8, 10, 16, 18, 24, 26, 32, 34, 40, 46, 48, 56];

/// Takes the peer, and what has happened.
pub type Show<'a> = dyn FnMut(Address, Event) -> io::Result<()> + 'a;

fn find_route(target: &str, selector: &Selector, stop: &Stop) -> Result<Route> {
    if let Some(device) = selector
        .device
        .as_deref()
        .filter(|name| ports::is_iwarp(name))
    {
        return Err(no_mads(device).into());
    }
    infiniband::route(target, selector, stop)?.map_or_else(|| roce::route(target, selector), Ok)
}

/// Opens a link for MADs, whose replies may take up to `wait`.
///
/// On RoCE that is not umad, because the MAD core drops every response that arrives over IPv4.
fn mad_link(route: &Route, wait: Duration) -> Result<Box<dyn Link>> {
    Ok(match route.path.lid {
        Some(_) => Box::new(Umad::open(&route.path, wait)?),
        None => Box::new(Datagrams::open(route, packet::GSI_QKEY)?),
    })
}

/// Pings along `route`, and returns the link for more requests.
fn ping(
    probe: &mut Probe,
    route: &Route,
    plan: &Plan,
    stop: &Stop,
    show: &mut Show,
) -> Result<Box<dyn Link>> {
    probe.path = Some(route.path.clone());
    let mut link = mad_link(route, plan.wait)?;
    let show = |event| show(route.path.destination, event);
    probe.summary = session::exchange(&mut *link, plan, stop, show)?;
    let deaf = probe.summary.is_silent().then(|| deaf_port(&route.path));
    deaf.flatten()
        .map_or(Ok(link), |finding| Err(finding.into()))
}

/// Tells if a path leads to a port of this host that can receive no MAD.
fn deaf_port(path: &Path) -> Option<Finding> {
    let (gid, ports) = (path.global?.destination, modules::read_pingd().ok()?);
    let mut deaf = ports
        .into_iter()
        .filter(|port| port.state == AgentState::Qp1Failed);
    deaf.find_map(|PingdPort { device, port, .. }| {
        let index = ports::Port::new(&device, port.try_into().ok()?).index_of(gid)?;
        let netdev = ports::netdev(&device, port, index.into());
        Some(Finding::Qp1Failed { device, netdev })
    })
}

/// Lets `fill` measure, and keeps what it has so far if the path ends that early.
fn measure(
    target: String,
    flow: Flow,
    fill: impl FnOnce(&mut Probe) -> Result<()>,
) -> anyhow::Result<Probe> {
    let mut probe = Probe {
        target,
        flow,
        ..Probe::default()
    };
    if let Err(error) = fill(&mut probe) {
        probe.cut_short = Some(error.into_finding()?);
    }
    Ok(probe)
}

/// Probes a LID, a GID or a host.
pub fn target(
    name: &str,
    selector: &Selector,
    plan: &Plan,
    stop: &Stop,
    show: &mut Show,
) -> anyhow::Result<Probe> {
    measure(name.into(), selector.flow, |probe| {
        let route = find_route(name, selector, stop)?;
        let mut link = ping(probe, &route, plan, stop, show)?;
        if plan.sweep && probe.summary.received > 0 {
            probe.sizes = Some(sweep::run(&mut *link, &route, None, plan, stop)?);
        }
        Ok(())
    })
}

fn not_tried(target: &str, error: impl Display) -> Probe {
    Probe {
        target: target.into(),
        cut_short: Some(Finding::NotTried(format!("{error:#}"))),
        ..Probe::default()
    }
}

/// Returns the probes in the order of the targets, less those that a stop came before.
pub fn targets(names: &[String], selector: &Selector, plan: &Plan, stop: &Stop) -> Vec<Probe> {
    side_by_side(names, stop, |name| quietly(name, selector, plan, stop))
}

fn quietly(name: &str, selector: &Selector, plan: &Plan, stop: &Stop) -> Probe {
    let probe = target(name, selector, plan, stop, &mut |_, _| Ok(()));
    probe.unwrap_or_else(|error| not_tried(name, error))
}

/// Tries the usual traffic classes, and that of `selector`. Leaves out those that cannot be tried.
pub fn classes(name: &str, selector: &Selector, plan: &Plan, stop: &Stop) -> Vec<(u8, bool)> {
    let mut classes = Vec::from_iter(USUAL_DSCPS.map(|dscp| dscp << 2));
    classes.push(selector.flow.traffic_class);
    classes.sort();
    classes.dedup();
    let plan = Plan {
        count: Some(3),
        sweep: false,
        deadline: None,
        ..*plan
    };
    let probes = side_by_side(&classes, stop, |&class| {
        let mut selector = selector.clone();
        selector.flow.traffic_class = class;
        quietly(name, &selector, &plan, stop)
    });
    let tried = probes.iter().filter(|probe| probe.summary.sent != 0);
    let passes = |probe: &Probe| !probe.summary.is_silent() || probe.summary.late != 0;
    Vec::from_iter(tried.map(|probe| (probe.flow.traffic_class, passes(probe))))
}

/// Returns the probes in the order of the items, less those that a stop came before.
fn side_by_side<T: Sync>(items: &[T], stop: &Stop, one: impl Fn(&T) -> Probe + Sync) -> Vec<Probe> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut done = Vec::new();
        while !stop.is_asked() {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { break };
            done.push((index, one(item)));
        }
        done
    };
    let mut probes = thread::scope(|scope| {
        // With fewer threads than were asked for, it only takes longer.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..items.len().min(AT_ONCE)).map_while(spawn).collect();
        let mut probes = work();
        for other in others {
            probes.extend(
                other
                    .join()
                    .unwrap_or_else(|p| std::panic::resume_unwind(p)),
            );
        }
        probes
    });
    probes.sort_by_key(|&(index, _)| index);
    probes.into_iter().map(|(_, probe)| probe).collect()
}

/// Sends a short burst of pings to each target, and leaves signals alone.
pub fn survey(names: &[String], count: u32, wait: Duration) -> Vec<Probe> {
    let plan = Plan {
        count: Some(count.into()),
        interval: Duration::from_millis(20),
        wait,
        deadline: None,
        flood: false,
        oui: packet::OPENIB,
        sweep: false,
    };
    match Stop::never() {
        Ok(stop) => targets(names, &Selector::default(), &plan, &stop),
        Err(error) => names.iter().map(|name| not_tried(name, &error)).collect(),
    }
}

/// Sees whether silence along `route` is down to its flow.
fn default_flow_passes(route: &Route, plan: &Plan, stop: &Stop) -> Result<bool> {
    let plan = Plan {
        count: Some(3),
        ..*plan
    };
    let mut link = mad_link(&route.with_default_flow(), plan.wait)?;
    Ok(!session::exchange(&mut *link, &plan, stop, |_| Ok(()))?.is_silent())
}

/// Probes the path of a snapshot's queue pair, up to its MTU.
pub fn like(facts: &Facts, plan: &Plan, stop: &Stop, show: &mut Show) -> anyhow::Result<Probe> {
    let lid = facts.path.dlid.map(|lid| lid.to_string());
    let target = facts.path.destination.clone().or(lid).unwrap_or_default();
    let (mtu, mut default_passes) = (facts.attributes.mtu, None);
    let mut probe = measure(target, Flow::default(), |probe| {
        let route = recorded::route(facts)?;
        let mut link = ping(probe, &route, plan, stop, show)?;
        if probe.summary.received > 0 {
            let sizes = sweep::run(&mut *link, &route, mtu.map(|mtu| mtu as usize), plan, stop);
            probe.sizes = Some(sizes.map_err(|error| {
                let unsent = |error| Finding::SweepNotTried(format!("{error:#}"));
                error.into_finding().unwrap_or_else(unsent)
            })?);
        } else if probe.summary.is_silent()
            && route.path.flow != Flow::default()
            && !stop.is_asked()
        {
            drop(link);
            default_passes = Some(default_flow_passes(&route, plan, stop)?);
        }
        Ok(())
    })?;
    let silent = probe.summary.is_silent() && probe.cut_short.is_none();
    let roce = probe.path.as_ref().filter(|path| path.lid.is_none());
    if let Some((path, name)) = roce.zip(facts.path.target()) {
        if silent && default_passes != Some(true) {
            let selector = Selector {
                device: Some(path.device.clone()),
                port: Some(path.port),
                source: facts.path.source.clone(),
                flow: path.flow,
                ..Selector::default()
            };
            probe.classes = classes(&name, &selector, plan, stop);
        }
    }
    probe.like = Some(Like {
        snapshot: facts.id,
        mtu,
        default_passes,
    });
    Ok(probe)
}

fn ask(facts: &Facts, oui: u32) -> Result<QpInfo> {
    const WAIT: Duration = Duration::from_secs(2);
    // The QP's own class may be what is broken.
    let route = recorded::route(facts)?.with_default_flow();
    let theirs = facts
        .dest_qpn
        .context("the record does not name the peer's QP")?;
    let mut link = mad_link(&route, WAIT)?;
    let request = |tid| packet::qp_query(oui, tid, theirs, facts.qpn);
    let parse = |mad: &_| packet::qp_info(oui, mad);
    let refusal = match session::call(&mut *link, request, parse, WAIT, &Stop::never()?)? {
        Some(Ok(Some(info))) => return Ok(info),
        // `ibping -S` has answered, with its name.
        Some(Ok(None)) => Refusal {
            status: 0,
            no_agent: true,
        },
        Some(Err(refusal)) => refusal,
        None => return Err(Finding::no_reply(&route.path).into()),
    };
    let host = route.path.destination;
    Err(Error::Path(Finding::Refused { host, refusal }))
}

/// Asks the peer of a record's queue pair about its end.
pub fn ask_peer(facts: &Facts, oui: u32) -> anyhow::Result<std::result::Result<QpInfo, Finding>> {
    match ask(facts, oui) {
        Ok(info) => Ok(Ok(info)),
        Err(error) => error.into_finding().map(Err),
    }
}
