// SPDX-License-Identifier: GPL-2.0

//! What sysfs says of the devices, and routes over InfiniBand.

use super::{
    link::Unreachable,
    number,
    route::{Flow, Route, Wish},
    session::{self, Stop},
    umad::Umad,
    wire, Outcome,
};
use anyhow::{bail, ensure, Context, Result};
use std::{fs, net::Ipv6Addr, path::Path, time::Duration};

const DEVICES: &str = "/sys/class/infiniband";

pub fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim_end().into())
}

/// Returns the names in a folder, sorted.
pub fn list(path: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.flat_map(|e| e.file_name().into_string()).collect();
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    names
}

fn of_port(device: &str, port: u32, file: &str) -> Option<String> {
    read(format!("{DEVICES}/{device}/ports/{port}/{file}"))
}

pub fn is_iwarp(device: &str) -> bool {
    read(format!("{DEVICES}/{device}/node_type")).is_some_and(|kind| kind.ends_with("RNIC"))
}

/// Returns the interface of a GID.
pub fn netdev(device: &str, port: u32, index: u32) -> Option<String> {
    of_port(device, port, &format!("gid_attrs/ndevs/{index}"))
}

/// An InfiniBand port.
pub struct Port {
    device: String,
    number: u8,
}

impl Port {
    /// Returns the ports that `wish` allows.
    fn all(wish: &Wish) -> Vec<Self> {
        let mut ports = Vec::new();
        for device in list(DEVICES) {
            let numbers = list(format!("{DEVICES}/{device}/ports"));
            let numbers = numbers.iter().flat_map(|number| number.parse());
            ports.extend(numbers.map(|number| Self::new(&device, number)));
        }
        ports.retain(|port| {
            port.get("link_layer").as_deref() == Some("InfiniBand")
                && wish.device.as_ref().is_none_or(|name| *name == port.device)
                && wish.port.is_none_or(|number| number == port.number)
        });
        ports
    }

    pub fn new(device: &str, number: u8) -> Self {
        let device = device.into();
        Self { device, number }
    }

    fn get(&self, file: &str) -> Option<String> {
        of_port(&self.device, self.number.into(), file)
    }

    fn number(&self, file: &str) -> u16 {
        let number = self
            .get(file)
            .and_then(|text| number::<_, 0, 0xffff>(&text).ok());
        number.unwrap_or(0)
    }

    fn gid(&self, index: u8) -> Option<Ipv6Addr> {
        self.get(&format!("gids/{index}"))?.parse().ok()
    }

    pub fn index_of(&self, gid: Ipv6Addr) -> Option<u8> {
        (0..=u8::MAX).find(|&index| self.gid(index) == Some(gid))
    }

    fn is_active(&self) -> bool {
        self.get("state")
            .is_some_and(|state| state.ends_with(" ACTIVE"))
    }

    /// Returns the route to a LID, with no global part.
    pub fn route(&self, lid: u16, flow: Flow) -> Result<Route> {
        if !self.is_active() {
            let why = format!(
                "{} port {} is not active, so nothing was sent: \
                 see ibstat, and whether a subnet manager runs",
                self.device, self.number
            );
            return Err(Unreachable::error(Outcome::NoRoute, why));
        }
        Ok(Route {
            device: self.device.clone(),
            port: self.number,
            source: format!("LID {}", self.number("lid")),
            destination: format!("LID {lid}"),
            lid: Some(lid),
            global: None,
            flow,
            hop_limit: 1,
            pkey_index: 0,
            opened: None,
        })
    }

    /// Asks the subnet administrator for the path to a GID.
    fn route_to_gid(&self, index: u8, to: Ipv6Addr, flow: Flow, stop: &Stop) -> Result<Route> {
        const WAIT: Duration = Duration::from_secs(1);
        let from = self.gid(index).context("the port has no GID")?;
        let service_level = self.number("sm_sl") as u8;
        let plain = Flow {
            service_level,
            ..Flow::default()
        };
        let mut route = self.route(self.number("sm_lid"), plain)?;
        let link = &mut Umad::open(&route, WAIT)?;
        let query = |tid| wire::path_query(tid, from, to);
        let path = match session::call(link, query, wire::path_record, WAIT, stop)? {
            Some(Ok(path)) => path,
            failure => {
                let what = match failure {
                    Some(_) => "knows no path to",
                    None => "does not answer a query for",
                };
                let why = format!(
                    "the subnet administrator at {} {what} {to}: see sminfo, or give a LID",
                    route.destination
                );
                return Err(Unreachable::error(Outcome::NoRoute, why));
            }
        };
        // `ibping -S` replies with no global header, and the MAD core then drops the reply if the
        // request had one.
        let global = path.hop_limit > 1 || (flow.traffic_class, flow.flow_label) != (0, 0);
        route.global = global.then_some((index, to));
        (route.source, route.destination) = (from.to_string(), to.to_string());
        (route.lid, route.hop_limit) = (Some(path.lid), path.hop_limit.max(1));
        route.flow = flow;
        if flow.service_level == 0 {
            route.flow.service_level = path.service_level;
        }
        Ok(route)
    }
}

/// Returns the route to a LID, or to a GID in the subnet of one of our ports; else `None`.
pub fn route(target: &str, wish: &Wish, stop: &Stop) -> Result<Option<Route>> {
    let digits = target.strip_prefix("0x").unwrap_or(target);
    let radix = if digits == target { 10 } else { 16 };
    let is_lid = !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix));
    let gid = target.parse::<Ipv6Addr>().ok();
    if !is_lid && gid.is_none() {
        return Ok(None);
    }

    let prefix = |gid: Ipv6Addr| gid.to_bits() >> 64;
    let mut ports = Port::all(wish);
    // A GID of another subnet is taken for an IPv6 address, unless an InfiniBand device was named.
    if let Some(gid) = gid.filter(|_| wish.device.is_none()) {
        ports.retain(|port| port.gid(0).map(prefix) == Some(prefix(gid)));
    }
    ports.sort_by_key(|port| !port.is_active());
    if ports.is_empty() {
        ensure!(
            !is_lid,
            "{target} is a LID, but no InfiniBand port is there or chosen: see ibstat; \
             on RoCE give an address"
        );
        return Ok(None);
    }

    let index_in = |port: &Port| match &wish.source {
        Some(source) => port.index_of(source.parse().ok()?),
        None => Some(0),
    };
    let Some((port, index)) = ports.iter().find_map(|port| Some((port, index_in(port)?))) else {
        bail!("-I must be the GID of an InfiniBand port here: see ibstatus");
    };
    if let Some(gid) = gid {
        return port.route_to_gid(index, gid, wish.flow, stop).map(Some);
    }
    let lid = number::<_, 1, 0xbfff>(target).ok();
    let lid = lid.with_context(|| format!("{target} is not a unicast LID, which is 1 to 49151"))?;
    ensure!(
        (wish.flow.traffic_class, wish.flow.flow_label) == (0, 0),
        "only a packet to a GID has a traffic class and a flow label: give the GID, or use --sl"
    );
    port.route(lid, wish.flow).map(Some)
}
