// SPDX-License-Identifier: GPL-2.0

//! Routes over InfiniBand: to a LID, or to a GID by way of the subnet administrator.

use super::{
    error::Result,
    packet,
    roce::gid_of,
    route::{in_partition, Route, Selector},
    session,
    stop::Stop,
    umad::{self, Umad},
    verbs::Device,
};
use crate::{
    model::ping::{Address, Finding, Flow, Global, Path},
    source::{ports::Port, text},
};
use anyhow::{anyhow, ensure, Context};
use std::{net::Ipv6Addr, time::Duration};

const DEFAULT_PKEY: u16 = 0xffff;
/// The subnet administrator answers to this, after the subnet's prefix.
const ADMINISTRATOR_GUID: u64 = 0x0200_0000_0000_0002;

/// Returns the path to a LID, with no global part and in the port's first partition.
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
        pkey: None,
    })
}

/// Whether the port takes no packet without a GRH, as that of a virtual function does.
///
/// Only verbs tells. MADs can be sent without that, and then a refusal speaks for itself.
fn requires_grh(port: &Port) -> bool {
    Device::open(&port.device).is_ok_and(|device| device.requires_grh(port.number).unwrap_or(false))
}

fn path_to_administrator(port: &Port, from: Ipv6Addr, grh: bool) -> Result<Path> {
    let (lid, service_level) = port.subnet_manager();
    let flow = Flow {
        service_level,
        ..Flow::default()
    };
    let prefix = from.to_bits() & !u128::from(u64::MAX);
    let mut path = path_to_lid(port, lid, flow)?;
    path.global = grh.then(|| Global {
        gid_index: 0,
        destination: (prefix | u128::from(ADMINISTRATOR_GUID)).into(),
    });
    in_partition(path, Some(DEFAULT_PKEY))
}

/// Returns the path that the subnet administrator gives.
fn looked_up(
    port: &Port,
    gid_index: u8,
    to: Address,
    grh: bool,
    selector: &Selector,
    stop: &Stop,
) -> Result<Path> {
    const WAIT: Duration = Duration::from_secs(1);
    let from = port.gid(gid_index).context("the port has no GID")?;
    let mut flow = selector.flow;
    let to_administrator = path_to_administrator(port, from, grh)?;
    // A partition that the port is not in needs no asking.
    let wanted = in_partition(path_to_lid(port, 0, flow)?, selector.pkey)?.pkey;
    let pkey = selector.pkey.and(wanted);

    let administrator = to_administrator.destination;
    let link = &mut Umad::open(&to_administrator, WAIT)?;
    let query = |tid| packet::path_query(tid, from, to, pkey);
    let record = session::call(link, query, packet::path_record, WAIT, stop)?
        .ok_or(Finding::AdministratorSilent { administrator, to })?
        .map_err(|_| Finding::NoPathRecord { administrator, to })?;
    if flow.service_level == 0 {
        flow.service_level = record.service_level;
    }
    let (source, destination) = match to {
        Address::Ip(gid) => (Address::Ip(from.into()), gid_of(gid)),
        Address::Lid(_) => (to_administrator.source, record.gid),
    };
    // `ibping -S` replies with no global header, and the MAD core then drops the reply if the
    // request had one.
    let global = grh || record.hop_limit > 0 || needs_global_header(flow);
    let path = Path {
        source,
        destination: to,
        lid: Some(record.lid),
        global: global.then_some(Global {
            gid_index,
            destination,
        }),
        flow,
        hop_limit: record.hop_limit.max(1),
        ..to_administrator
    };
    in_partition(path, pkey.or(Some(record.pkey).filter(|&pkey| pkey != 0)))
}

fn needs_global_header(flow: Flow) -> bool {
    (flow.traffic_class, flow.flow_label) != (0, 0)
}

fn no_qp1(port: &Port) -> anyhow::Error {
    anyhow!(
        "{} port {} cannot send pings: it has no QP1, and is only for subnet management",
        port.device,
        port.number
    )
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
    if let Some(pkey) = selector.pkey {
        ports.sort_by_key(|port| port.membership(pkey).is_none());
    }
    let mut fitting = (ports.iter())
        .filter_map(|port| Some((port, index_in(port)?)))
        .peekable();
    let &(best, _) =
        (fitting.peek()).context("-I must be the GID of an InfiniBand port here: see ibstatus")?;
    let (port, gid_index) = fitting
        .find(|(port, _)| umad::has_qp1(port))
        .ok_or_else(|| no_qp1(best))?;
    let to = match gid {
        Some(gid) => Address::Ip(gid.into()),
        None => Address::Lid(unicast_lid(target, selector.flow)?),
    };
    let grh = requires_grh(port);
    let path = match to {
        // A GRH takes the peer's GID.
        Address::Lid(lid) if !grh => {
            in_partition(path_to_lid(port, lid, selector.flow)?, selector.pkey)?
        }
        _ => looked_up(port, gid_index, to, grh, selector, stop)?,
    };
    Ok(Some(Route { path, opened: None }))
}
