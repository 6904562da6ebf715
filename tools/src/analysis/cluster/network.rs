// SPDX-License-Identifier: GPL-2.0

//! What the hosts' own GIDs, routes, rules and neighbours show of a RoCE path that does not work.
//!
//! All of that is as it was when each bundle was made.

use crate::model::{
    bundle::contents::Gid,
    cluster::Host,
    network::{is_link_local, Interface, Namespace, NextHop, Route},
};
use std::net::IpAddr;

/// One end of a path.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub host: &'a Host,
    pub namespace: &'a Namespace,
    pub interface: &'a Interface,
    pub address: IpAddr,
}

/// A path as its sender gave it.
#[derive(Clone, Copy)]
pub struct Way<'a> {
    pub host: &'a Host,
    pub device: &'a str,
    pub netdev: &'a str,
    pub source: IpAddr,
    pub roce_v1: bool,
    pub destination: IpAddr,
    /// The host that has that address.
    pub peer: Option<&'a Host>,
}

/// Scripts depend on the names.
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Fault<'a> {
    /// `apart` says that the two interfaces are known to share no subnet.
    GidLinkLocal {
        better: Option<&'a Gid>,
        apart: bool,
    },
    GidRoceV1 {
        better: Option<&'a Gid>,
        gateway: IpAddr,
    },
    /// The interface has no route there. Another may.
    RouteMissing {
        to: IpAddr,
        other: Option<&'a str>,
    },
    /// It has one, in a table that no rule selects.
    RuleMissing {
        to: IpAddr,
        table: &'a str,
    },
    /// The neighbour has a link-layer address that is not that of `owner`.
    WrongMac {
        owner: Place<'a>,
        found: &'a str,
        /// Which of the owner's other interfaces has that one.
        answered: &'a Interface,
    },
    NeighbourFailed {
        hop: IpAddr,
    },
    /// Another interface here may have answered for the address.
    ArpFlux {
        other: &'a Interface,
    },
}

/// A fault, and the end at which it is.
pub struct NetworkCause<'a> {
    pub at: Place<'a>,
    pub fault: Fault<'a>,
}

impl NetworkCause<'_> {
    /// Whether it was seen, and is not only possible.
    pub fn is_seen(&self) -> bool {
        !matches!(
            self.fault,
            Fault::ArpFlux { .. } | Fault::GidLinkLocal { apart: false, .. }
        )
    }

    /// Whether no packet gets through with it, whatever else is so.
    pub fn is_decisive(&self) -> bool {
        self.is_seen() && !matches!(self.fault, Fault::NeighbourFailed { .. })
    }
}

/// Finds the interface of a GID. Containers use the same names, so its address decides if it can.
fn place<'a>(host: &'a Host, netdev: &str, address: IpAddr) -> Option<Place<'a>> {
    let namespaces = host.latest.iter().flat_map(|bundle| &bundle.namespaces);
    let named = Vec::from_iter(namespaces.flat_map(|namespace| {
        let interfaces = namespace.interfaces.iter();
        (interfaces.filter(|one| one.ifname == netdev)).map(move |interface| Place {
            host,
            namespace,
            interface,
            address,
        })
    }));
    let having = Vec::from_iter(named.iter().filter(|place| place.interface.has(address)));
    let place = match (having.as_slice(), named.as_slice()) {
        ([only], _) => **only,
        // A port's default GID need not be an address of its interface.
        ([], [only]) if is_link_local(address) => *only,
        _ => return None,
    };
    // A resolved neighbour is what clears a missing route, or a link-local GID.
    place.namespace.neighbours.is_some().then_some(place)
}

fn place_of(host: &Host, address: IpAddr) -> Option<Place> {
    let mut gids = host.ports().iter().flat_map(|port| &port.gid_table);
    let gid = gids.find(|gid| gid.address == address)?;
    place(host, gid.netdev.as_ref()?, address)
}

/// Returns the hops towards `to`, the most specific route's first.
fn hops(namespace: &Namespace, to: IpAddr) -> Option<Vec<(&Route, &NextHop)>> {
    let routes = namespace.routes.as_ref()?.iter();
    let mut routes = Vec::from_iter(routes.filter_map(|route| Some((route.covers(to)?, route))));
    routes.sort_by_key(|&(length, _)| std::cmp::Reverse(length));
    let routes = routes.into_iter().map(|(_, route)| route);
    Some(
        routes
            .flat_map(|route| route.hops().map(move |hop| (route, hop)))
            .collect(),
    )
}

/// Returns the next hop from `from` towards `to`. RoCE always sends through its GID's interface.
fn next_hop(from: Place, to: IpAddr) -> Option<Result<IpAddr, Fault>> {
    let (namespace, netdev) = (from.namespace, from.interface.ifname.as_str());
    if is_link_local(to) {
        return Some(Ok(to));
    }
    let all = hops(namespace, to)?;
    let own = || (all.iter()).filter(|(_, hop)| hop.dev.as_deref() == Some(netdev));
    let is_selected = |route: &Route| match (&route.table, &namespace.rules) {
        (Some(table), Some(rules)) if to.is_ipv4() => {
            (rules.iter()).any(|rule| rule.may_select(table, from.address))
        }
        _ => true,
    };
    Some(
        match (own().find(|(route, _)| is_selected(route)), own().next()) {
            (Some((_, hop)), _) => Ok(hop.gateway.unwrap_or(to)),
            (None, Some((route, _))) => Err(Fault::RuleMissing {
                to,
                table: route.table.as_deref()?,
            }),
            (None, None) => Err(Fault::RouteMissing {
                to,
                other: all.first().and_then(|(_, hop)| hop.dev.as_deref()),
            }),
        },
    )
}

/// Follows one direction as far as the next hop. `owner` is the end that has the address `to`.
fn direction<'a>(from: Place<'a>, to: IpAddr, owner: Option<Place<'a>>) -> Option<Fault<'a>> {
    let on_link = |subnet: ipnet::IpNet| subnet.contains(&to);
    let hop = match next_hop(from, to)? {
        // Without a route, IPv4 takes the address to be on the link. It may be.
        Err(_) if resolved(from, to).is_some() && to.is_ipv4() => to,
        Err(_) if from.interface.subnets().any(on_link) && to.is_ipv4() => to,
        Err(fault) => return Some(fault),
        Ok(hop) => hop,
    };
    let Some(found) = resolved(from, hop) else {
        let mut neighbours = from.namespace.neighbours.iter().flatten();
        let entry = neighbours.find(|one| one.dst == hop && one.dev == from.interface.ifname)?;
        let failed = (entry.state.iter()).any(|state| state == "FAILED");
        return failed.then_some(Fault::NeighbourFailed { hop });
    };
    let owner = owner.filter(|_| hop == to)?;
    let mut interfaces = owner.namespace.interfaces.iter();
    // Any other address may be that of a router that answers on the owner's behalf.
    let answered = interfaces.find(|other| other.address.as_deref() == Some(found))?;
    (owner.interface.address.as_deref()? != found).then_some(Fault::WrongMac {
        owner,
        found,
        answered,
    })
}

fn resolved(from: Place<'_>, hop: IpAddr) -> Option<&str> {
    let mut neighbours = from.namespace.neighbours.iter().flatten();
    let entry = neighbours.find(|one| one.dst == hop && one.dev == from.interface.ifname)?;
    entry.lladdr.as_deref()
}

fn of_gid<'a>(way: Way<'a>, ours: Place<'a>, theirs: Option<Place<'a>>) -> Option<Fault<'a>> {
    let ports = (way.host.ports().iter()).filter(|port| port.device == way.device);
    let gids = ports.flat_map(|port| &port.gid_table);
    let better = Gid::best(gids.filter(|gid| gid.netdev.as_deref() == Some(way.netdev)));
    if !is_link_local(way.source) {
        let hop = next_hop(ours, way.destination)?.ok()?;
        let routed = way.roce_v1 && hop != way.destination;
        return routed.then_some(Fault::GidRoceV1 {
            better,
            gateway: hop,
        });
    }
    let shares = |theirs: Place| {
        let reaches = |subnet: ipnet::IpNet| {
            theirs
                .interface
                .subnets()
                .any(|s| subnet.contains(&s.addr()))
        };
        let both = ours
            .interface
            .subnets()
            .next()
            .and(theirs.interface.subnets().next());
        both.map(|_| ours.interface.subnets().any(reaches))
    };
    let shared = theirs.and_then(shares);
    let on_link = resolved(ours, way.destination).is_some() || shared == Some(true);
    (!on_link).then_some(Fault::GidLinkLocal {
        better,
        apart: shared == Some(false),
    })
}

/// Returns what was seen to be wrong with the path, or else what may be.
pub fn causes(way: Way) -> Vec<NetworkCause> {
    let Some(ours) = place(way.host, way.netdev, way.source) else {
        return Vec::new();
    };
    let theirs = way.peer.and_then(|peer| place_of(peer, way.destination));
    let within_one = theirs.is_some_and(|theirs| std::ptr::eq(theirs.namespace, ours.namespace));
    // An interface that is down has lost its routes, and that is not the cause.
    if within_one || ours.interface.is_down() || theirs.is_some_and(|t| t.interface.is_down()) {
        return Vec::new();
    }
    let at = |at| move |fault| NetworkCause { at, fault };
    if let Some(fault) = of_gid(way, ours, theirs) {
        return vec![at(ours)(fault)];
    }
    let there = direction(ours, way.destination, theirs).map(at(ours));
    let back = theirs.and_then(|from| direction(from, way.source, Some(ours)).map(at(from)));
    let mut found = Vec::from_iter(there.into_iter().chain(back));
    if found.iter().any(NetworkCause::is_decisive) {
        found.retain(NetworkCause::is_decisive);
        return found;
    }
    for end in theirs.into_iter().chain([ours]) {
        let other = end.namespace.answers_too(end.interface, end.address);
        found.extend(other.map(|other| at(end)(Fault::ArpFlux { other })));
    }
    found
}
