// SPDX-License-Identifier: GPL-2.0

//! Routes over InfiniBand: to a LID, or to a GID by way of the subnet administrator.

use super::{
    error::Result,
    packet,
    route::{Route, Selector},
    session,
    stop::Stop,
    umad::Umad,
};
use crate::{
    model::ping::{Address, Finding, Flow, Global, Path},
    source::{ports::Port, text},
};
use anyhow::{anyhow, ensure, Context};
use std::{net::Ipv6Addr, time::Duration};

/// Returns the path to a LID, with no global part.
pub fn path_to_lid(port: &Port, lid: u16, flow: Flow) -> Result<Path> {
    let device = port.device.clone();
    if !port.is_active() {
        return Err(Finding::PortInactive {
            device,
            port: port.number,
        }
        .into());
    }
    Ok(Path {
        device,
        port: port.number,
        source: Address::Lid(port.lid()),
        destination: Address::Lid(lid),
        lid: Some(lid),
        global: None,
        flow,
        hop_limit: 1,
        pkey_index: 0,
    })
}

fn path_to_gid(port: &Port, global: Global, mut flow: Flow, stop: &Stop) -> Result<Path> {
    const WAIT: Duration = Duration::from_secs(1);
    let from = port.gid(global.gid_index).context("the port has no GID")?;
    let (lid, service_level) = port.subnet_manager();
    let plain = Flow {
        service_level,
        ..Flow::default()
    };
    let to_administrator = path_to_lid(port, lid, plain)?;
    let (administrator, to) = (to_administrator.destination, global.destination);
    let link = &mut Umad::open(&to_administrator, WAIT)?;
    let query = |tid| packet::path_query(tid, from, to);
    let record = session::call(link, query, packet::path_record, WAIT, stop)?
        .ok_or(Finding::AdministratorSilent { administrator, to })?
        .map_err(|_| Finding::NoPathRecord { administrator, to })?;
    if flow.service_level == 0 {
        flow.service_level = record.service_level;
    }
    Ok(Path {
        source: Address::Ip(from.into()),
        destination: Address::Ip(to.into()),
        lid: Some(record.lid),
        // `ibping -S` replies with no global header, and the MAD core then drops the reply if the
        // request had one.
        global: (record.hop_limit > 1 || needs_global_header(flow)).then_some(global),
        flow,
        hop_limit: record.hop_limit.max(1),
        ..to_administrator
    })
}

fn needs_global_header(flow: Flow) -> bool {
    (flow.traffic_class, flow.flow_label) != (0, 0)
}

fn unicast_lid(target: &str, flow: Flow) -> anyhow::Result<u16> {
    let lid = text::number(target).filter(|lid| (1..=0xbfff).contains(lid));
    let lid = lid.with_context(|| format!("{target} is not a unicast LID, which is 1 to 49151"))?;
    ensure!(
        !needs_global_header(flow),
        "only a packet to a GID has a traffic class and a flow label: give the GID, or use --sl"
    );
    Ok(lid as u16)
}

/// Returns the route to a LID, or to a GID in the subnet of one of our ports; else `None`.
pub fn route(target: &str, selector: &Selector, stop: &Stop) -> Result<Option<Route>> {
    let digits = target.strip_prefix("0x").unwrap_or(target);
    let radix = if digits == target { 10 } else { 16 };
    let is_lid = !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix));
    let gid = target.parse::<Ipv6Addr>().ok();
    if !is_lid && gid.is_none() {
        return Ok(None);
    }

    let mut ports = Port::all();
    ports.retain(|port| {
        port.is_infiniband()
            && selector
                .device
                .as_ref()
                .is_none_or(|name| *name == port.device)
            && selector.port.is_none_or(|number| number == port.number)
    });
    // A GID of another subnet is taken for an IPv6 address, unless an InfiniBand device was named.
    if let Some(gid) = gid.filter(|_| selector.device.is_none()) {
        let prefix = |gid: Ipv6Addr| gid.to_bits() >> 64;
        ports.retain(|port| port.gid(0).map(prefix) == Some(prefix(gid)));
    }
    ports.sort_by_key(|port| !port.is_active());
    if ports.is_empty() && is_lid {
        let error = anyhow!(
            "{target} is a LID, but no InfiniBand port is there or chosen: see ibstat; \
             on RoCE give an address"
        );
        return Err(error.into());
    }
    if ports.is_empty() {
        return Ok(None);
    }

    let index_in = |port: &Port| match &selector.source {
        Some(source) => port.index_of(source.parse().ok()?),
        None => Some(0),
    };
    let (port, gid_index) = ports
        .iter()
        .find_map(|port| Some((port, index_in(port)?)))
        .context("-I must be the GID of an InfiniBand port here: see ibstatus")?;
    let flow = selector.flow;
    let path = match gid {
        Some(destination) => path_to_gid(
            port,
            Global {
                gid_index,
                destination,
            },
            flow,
            stop,
        )?,
        None => path_to_lid(port, unicast_lid(target, flow)?, flow)?,
    };
    Ok(Some(Route { path, opened: None }))
}
