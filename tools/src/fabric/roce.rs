// SPDX-License-Identifier: GPL-2.0

//! Routes over RoCE v2: from a host to the device, port and GID that reach it.

use super::{
    error::Result,
    route::{in_partition, no_mads, Route, Selector},
    verbs::{Device, Gid},
};
use crate::{
    model::ping::{Address, Finding, Global, Path},
    source::ports,
};
use anyhow::{anyhow, ensure, Context};
use rustix::net::netdevice;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};

/// RoCE v2's UDP port, on which a routing rule may depend.
const ROCE_PORT: u16 = 4791;
pub const HOP_LIMIT: u8 = 64;

/// Returns the GID that RoCE v2 gives an address.
pub fn gid_of(address: IpAddr) -> Ipv6Addr {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    }
}

/// Returns the interface that a link-local address names, or 0.
fn scope(address: SocketAddr) -> u32 {
    match address {
        SocketAddr::V4(_) => 0,
        SocketAddr::V6(address) => address.scope_id(),
    }
}

fn resolve(host: &str, port: u16, selector: &Selector) -> anyhow::Result<Vec<SocketAddr>> {
    // A link-local GID is on the interface of the device that was asked for.
    let is_bare = host
        .parse()
        .is_ok_and(|gid: Ipv6Addr| gid.is_unicast_link_local());
    let device = selector.device.as_deref().filter(|_| is_bare);
    let zone =
        device.and_then(|device| ports::netdev(device, selector.port.unwrap_or(1).into(), 0));
    let zoned = zone.map_or(host.into(), |zone| format!("{host}%{zone}"));

    let found = (zoned, port).to_socket_addrs();
    let found = found.with_context(|| format!("cannot resolve \"{host}\""))?;
    let canonical = |mut address: SocketAddr| {
        address.set_ip(address.ip().to_canonical());
        address
    };
    Ok(found.map(canonical).collect())
}

fn require_unicast(address: SocketAddr) -> anyhow::Result<()> {
    let ip = address.ip();
    ensure!(
        !ip.is_unspecified() && !ip.is_multicast() && ip != Ipv4Addr::BROADCAST,
        "{ip} is not the address of one host"
    );
    ensure!(
        !gid_of(ip).is_unicast_link_local() || scope(address) != 0,
        "{ip} is link-local: name its interface, as in {ip}%eth0, or its device with -d"
    );
    Ok(())
}

/// Has the kernel choose the route. Connecting a UDP socket sends nothing.
fn connect(source: Option<SocketAddr>, destination: SocketAddr) -> Result<UdpSocket> {
    let any = match destination {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    };
    let from = source.unwrap_or(any);
    let socket = UdpSocket::bind(from)
        .with_context(|| format!("cannot send from {}: see ip address", from.ip()))?;
    // The error differs between no route and one of type unreachable, prohibit or blackhole.
    let connected = socket.connect(destination);
    connected.map_err(|_| Finding::NoRoute {
        to: Address::Ip(destination.ip()),
    })?;
    Ok(socket)
}

/// Whether a GID's interface is in the socket's network namespace, as far as names tell.
///
/// A device shows the GIDs of all namespaces, and two of those may use the same address.
fn is_in_namespace(socket: &UdpSocket, device: &str, gid: &Gid) -> bool {
    let theirs = ports::netdev(device, gid.port, gid.index);
    netdevice::index_to_name(socket, gid.ifindex)
        .is_ok_and(|ours| theirs.is_none_or(|name| name == ours))
}

fn has_address(interface: &str, address: IpAddr) -> bool {
    let all = if_addrs::get_if_addrs().unwrap_or_default();
    all.iter()
        .any(|entry| entry.name == interface && entry.ip() == address)
}

/// Returns the route to the first of a host's addresses that has one.
pub fn route(target: &str, selector: &Selector) -> Result<Route> {
    let source = selector
        .source
        .as_deref()
        .map(|source| resolve(source, 0, selector));
    let sources = source.transpose()?;
    let mut first_error = None;
    for destination in resolve(target, ROCE_PORT, selector)? {
        let ipv4 = destination.is_ipv4();
        let source = sources.iter().flatten().find(|s| s.is_ipv4() == ipv4);
        let other_family = if ipv4 { selector.ipv6 } else { selector.ipv4 };
        if other_family || sources.is_some() && source.is_none() {
            continue;
        }
        match to_address(destination, source.copied(), selector) {
            Ok(route) => return Ok(route),
            Err(error) => first_error.get_or_insert(error),
        };
    }
    Err(first_error.unwrap_or_else(|| {
        anyhow!("{target} has no address of the family that -4, -6 or -I asks for").into()
    }))
}

fn to_address(
    destination: SocketAddr,
    source: Option<SocketAddr>,
    selector: &Selector,
) -> Result<Route> {
    require_unicast(destination)?;
    source.map(require_unicast).transpose()?;
    let devices = Device::open_all(selector.device.as_deref())?;
    let socket = connect(source, destination)?;
    let local = socket.local_addr()?;
    let (source, interface) = (local.ip(), scope(local).max(scope(destination)));

    let mut unusable = None;
    for (name, device) in devices {
        let (gids, device) = match device.and_then(|device| Ok((device.gids()?, device))) {
            Ok(opened) => opened,
            Err(error) => {
                unusable = Some(error);
                continue;
            }
        };
        let fits = |gid: &&Gid| {
            gid.is_roce_v2
                && gid.address == gid_of(source)
                && selector.port.is_none_or(|port| gid.port == u32::from(port))
                && (interface == 0 || interface == gid.ifindex)
                && is_in_namespace(&socket, &name, gid)
        };
        if let Some(gid) = gids.iter().find(fits) {
            let gid_index = gid.index.try_into().context("verbs reach only 256 GIDs")?;
            let path = Path {
                device: name,
                port: gid.port.try_into().context("verbs reach only 255 ports")?,
                source: Address::Ip(source),
                destination: Address::Ip(destination.ip()),
                lid: None,
                global: Some(Global {
                    gid_index,
                    destination: gid_of(destination.ip()),
                }),
                flow: selector.flow,
                hop_limit: HOP_LIMIT,
                pkey_index: 0,
                pkey: None,
            };
            let path = in_partition(path, selector.pkey)?;
            let opened = Some(device.into());
            return Ok(Route { path, opened });
        }
        let is_on = |netdev: String| has_address(&netdev, source);
        if ports::is_iwarp(&name) && ports::netdev(&name, 1, 0).is_some_and(is_on) {
            unusable = Some(no_mads(&name));
        }
    }
    let error = unusable.unwrap_or_else(|| {
        anyhow!(
            "the route to {} starts at {source}, which is no RoCE v2 address of {}{}: \
                 see rdma link, choose the source with -I, or on InfiniBand give a LID or GID",
            destination.ip(),
            selector.device.as_deref().unwrap_or("any device"),
            selector
                .port
                .map_or(String::new(), |port| format!(" port {port}")),
        )
    });
    Err(error.into())
}
