// SPDX-License-Identifier: GPL-2.0

//! From a target to the device, port and GID that reach it.

use super::{
    fabric,
    link::Unreachable,
    session::Stop,
    verbs::{self, Address, Device, Gid},
    Outcome,
};
use anyhow::{anyhow, bail, ensure, Context, Error, Result};
use rustix::{io::Errno, net::netdevice};
use serde::Serialize;
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket},
    rc::Rc,
};

/// RoCE v2's UDP port, on which a routing rule may depend.
const ROCE_PORT: u16 = 4791;
pub const HOP_LIMIT: u8 = 64;

/// What a fabric may choose a path or a queue by, besides the addresses.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Flow {
    pub traffic_class: u8,
    pub flow_label: u32,
    pub service_level: u8,
}

/// What the user has said of the way to a target.
#[derive(Default)]
pub struct Wish {
    pub device: Option<String>,
    pub port: Option<u8>,
    pub source: Option<String>,
    pub ipv4: bool,
    pub ipv6: bool,
    pub flow: Flow,
}

#[derive(Clone)]
pub struct Route {
    pub device: String,
    pub port: u8,
    /// The two ends, as people know them.
    pub source: String,
    pub destination: String,
    /// On InfiniBand.
    pub lid: Option<u16>,
    /// The index of our GID, and the peer's GID. InfiniBand needs them only to leave the subnet.
    pub global: Option<(u8, Ipv6Addr)>,
    pub flow: Flow,
    pub hop_limit: u8,
    pub pkey_index: u16,
    /// The device, if finding the route took opening it.
    pub opened: Option<Rc<Device>>,
}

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

fn resolve(host: &str, port: u16, wish: &Wish) -> Result<Vec<SocketAddr>> {
    // A link-local GID is on the interface of the device that was asked for.
    let is_bare = host
        .parse()
        .is_ok_and(|gid: Ipv6Addr| gid.is_unicast_link_local());
    let device = wish.device.as_deref().filter(|_| is_bare);
    let zone = device.and_then(|device| fabric::netdev(device, wish.port.unwrap_or(1).into(), 0));
    let zoned = zone.map_or(host.into(), |zone| format!("{host}%{zone}"));

    let found = (zoned, port).to_socket_addrs();
    let found = found.with_context(|| format!("cannot resolve \"{host}\""))?;
    let canonical = |mut address: SocketAddr| {
        address.set_ip(address.ip().to_canonical());
        address
    };
    Ok(found.map(canonical).collect())
}

fn require_unicast(address: SocketAddr) -> Result<()> {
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

pub fn no_route(to: impl std::fmt::Display) -> Error {
    let why = format!("there is no route to {to}, so nothing was sent: see ip route get {to}");
    Unreachable::error(Outcome::NoRoute, why)
}

pub fn no_mads(device: &str) -> Error {
    anyhow!("{device} is an iWARP device, and iWARP has no MADs: it runs over TCP, so use ping(8)")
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
    connected.map_err(|_| no_route(destination.ip()))?;
    Ok(socket)
}

/// Whether a GID's interface is in the socket's network namespace, as far as names tell.
///
/// A device shows the GIDs of all namespaces, and two of those may use the same address.
fn is_in_namespace(socket: &UdpSocket, device: &str, gid: &Gid) -> bool {
    let theirs = fabric::netdev(device, gid.port, gid.index);
    netdevice::index_to_name(socket, gid.ifindex)
        .is_ok_and(|ours| theirs.is_none_or(|name| name == ours))
}

fn open_devices(only: Option<&str>) -> Result<Vec<(String, Result<Device>)>> {
    let devices = match Device::open_all(|name| only.is_none_or(|only| only == name)) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOSYS) => {
            bail!("ib_uverbs is not loaded: run modprobe ib_uverbs")
        }
        devices => devices.context("cannot list the RDMA devices")?,
    };
    match (devices.is_empty(), only) {
        (false, _) => {}
        (true, Some(name)) => bail!("libibverbs has no device {name}: see ibv_devices"),
        (true, None) => bail!(
            "there is no RDMA device: load its driver and install ibverbs-providers, \
             or run rdma link add rxe0 type rxe netdev INTERFACE"
        ),
    }
    let explain = |(name, device): (String, std::io::Result<_>)| {
        let mend = format!("cannot use {name}: check the access to /dev/infiniband");
        (name, device.context(mend))
    };
    Ok(devices.into_iter().map(explain).collect())
}

pub fn open_device(name: &str) -> Result<Rc<Device>> {
    Ok(open_devices(Some(name))?.swap_remove(0).1?.into())
}

impl Route {
    /// Returns the route to a LID, a GID, or the first of a host's addresses that has one.
    pub fn find(target: &str, wish: &Wish, stop: &Stop) -> Result<Self> {
        if let Some(device) = wish.device.as_deref().filter(|name| fabric::is_iwarp(name)) {
            return Err(no_mads(device));
        }
        if let Some(route) = fabric::route(target, wish, stop)? {
            return Ok(route);
        }
        let source = wish
            .source
            .as_deref()
            .map(|source| resolve(source, 0, wish));
        let sources = source.transpose()?;
        let mut first_error = None;
        for destination in resolve(target, ROCE_PORT, wish)? {
            let ipv4 = destination.is_ipv4();
            let source = sources.iter().flatten().find(|s| s.is_ipv4() == ipv4);
            let other_family = if ipv4 { wish.ipv6 } else { wish.ipv4 };
            if other_family || sources.is_some() && source.is_none() {
                continue;
            }
            match Self::over_roce(destination, source.copied(), wish) {
                Ok(route) => return Ok(route),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or_else(|| {
            anyhow!("{target} has no address of the family that -4, -6 or -I asks for")
        }))
    }

    fn over_roce(destination: SocketAddr, source: Option<SocketAddr>, wish: &Wish) -> Result<Self> {
        require_unicast(destination)?;
        source.map(require_unicast).transpose()?;
        let devices = open_devices(wish.device.as_deref())?;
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
                gid.is_roce_v2()
                    && gid.bytes == gid_of(source).octets()
                    && wish.port.is_none_or(|port| gid.port == u32::from(port))
                    && (interface == 0 || interface == gid.ifindex)
                    && is_in_namespace(&socket, &name, gid)
            };
            if let Some(gid) = gids.iter().find(fits) {
                let index = gid.index.try_into().context("verbs reach only 256 GIDs")?;
                return Ok(Self {
                    device: name,
                    port: gid.port.try_into().context("verbs reach only 255 ports")?,
                    source: source.to_string(),
                    destination: destination.ip().to_string(),
                    lid: None,
                    global: Some((index, gid_of(destination.ip()))),
                    flow: wish.flow,
                    hop_limit: HOP_LIMIT,
                    pkey_index: 0,
                    opened: Some(device.into()),
                });
            }
            let is_on = |netdev: String| verbs::has_address(&netdev, gid_of(source));
            if fabric::is_iwarp(&name) && fabric::netdev(&name, 1, 0).is_some_and(is_on) {
                unusable = Some(no_mads(&name));
            }
        }
        Err(unusable.unwrap_or_else(|| {
            anyhow!(
                "the route to {} starts at {source}, which is no RoCE v2 address of {}{}: \
                 see rdma link, choose the source with -I, or on InfiniBand give a LID or GID",
                destination.ip(),
                wish.device.as_deref().unwrap_or("any device"),
                wish.port
                    .map_or(String::new(), |port| format!(" port {port}")),
            )
        }))
    }

    pub fn address(&self) -> Address {
        let (gid_index, gid) = self.global.unwrap_or((0, Ipv6Addr::UNSPECIFIED));
        Address {
            gid: gid.octets(),
            flow_label: self.flow.flow_label,
            lid: self.lid.unwrap_or(0),
            is_global: self.global.is_some(),
            gid_index,
            traffic_class: self.flow.traffic_class,
            hop_limit: self.hop_limit,
            service_level: self.flow.service_level,
            port: self.port,
        }
    }
}
