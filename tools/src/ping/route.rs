// SPDX-License-Identifier: GPL-2.0

//! From a target to the device, port and GID that reach it.

use super::{
    verbs::{Device, Gid},
    Args,
};
use crate::text::printable;
use anyhow::{anyhow, bail, ensure, Context, Result};
use rustix::{io::Errno, net::netdevice};
use std::{
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket},
};

/// RoCE v2's UDP port, on which a routing rule may depend.
const ROCE_PORT: u16 = 4791;

pub struct Route {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub device: Device,
    pub device_name: String,
    pub port: u8,
    pub gid_index: u8,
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

fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let found = (host, port).to_socket_addrs();
    let found = found.with_context(|| format!("cannot resolve \"{}\"", printable(host)))?;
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
        "{ip} is link-local: name its interface, as in {ip}%eth0"
    );
    Ok(())
}

/// Has the kernel choose the route. Connecting a UDP socket sends nothing.
fn connect(source: Option<SocketAddr>, destination: SocketAddr) -> Result<UdpSocket> {
    let any = match destination {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    };
    let (from, to) = (source.unwrap_or(any), destination.ip());
    let socket = UdpSocket::bind(from)
        .with_context(|| format!("cannot send from {}: see ip address", from.ip()))?;
    socket
        .connect(destination)
        .with_context(|| format!("no route to {to}: see ip route get {to}"))?;
    Ok(socket)
}

/// Whether a GID's interface is in the socket's network namespace, as far as names tell.
///
/// A device shows the GIDs of all namespaces, and two of those may use the same address.
fn is_in_namespace(socket: &UdpSocket, device: &str, gid: &Gid) -> bool {
    let Gid { port, index, .. } = gid;
    let path = format!("/sys/class/infiniband/{device}/ports/{port}/gid_attrs/ndevs/{index}");
    netdevice::index_to_name(socket, gid.ifindex)
        .is_ok_and(|ours| fs::read_to_string(path).map_or(true, |name| name.trim_end() == ours))
}

fn open_devices(only: Option<&str>) -> Result<Vec<(String, std::io::Result<Device>)>> {
    let devices = match Device::open_all(|name| only.is_none_or(|only| only == name)) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOSYS) => {
            bail!("ib_uverbs is not loaded: run modprobe ib_uverbs")
        }
        devices => devices.context("cannot list the RDMA devices")?,
    };
    match (devices.is_empty(), only.map(printable)) {
        (false, _) => Ok(devices),
        (true, Some(name)) => bail!("libibverbs has no device {name}: see ibv_devices"),
        (true, None) => bail!(
            "there is no RDMA device: load its driver and install ibverbs-providers, \
             or run rdma link add rxe0 type rxe netdev INTERFACE"
        ),
    }
}

impl Route {
    /// Returns the route to the first of the target's addresses that RoCE v2 can reach.
    pub fn find(args: &Args) -> Result<Self> {
        let source = args.source.as_deref().map(|source| resolve(source, 0));
        let sources = source.transpose()?;
        let mut first_error = None;
        for destination in resolve(&args.target, ROCE_PORT)? {
            let ipv4 = destination.is_ipv4();
            let source = sources.iter().flatten().find(|s| s.is_ipv4() == ipv4);
            let other_family = if ipv4 { args.ipv6 } else { args.ipv4 };
            if other_family || sources.is_some() && source.is_none() {
                continue;
            }
            match Self::to(destination, source.copied(), args.device.as_deref()) {
                Ok(route) => return Ok(route),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or_else(|| {
            let target = printable(&args.target);
            anyhow!("{target} has no address of the family that -4, -6 or -I asks for")
        }))
    }

    fn to(destination: SocketAddr, source: Option<SocketAddr>, only: Option<&str>) -> Result<Self> {
        require_unicast(destination)?;
        source.map(require_unicast).transpose()?;
        let socket = connect(source, destination)?;
        let local = socket.local_addr()?;
        let (source, interface) = (local.ip(), scope(local).max(scope(destination)));

        let mut unusable = None;
        for (device_name, device) in open_devices(only)? {
            let (gids, device) = match device.and_then(|device| Ok((device.gids()?, device))) {
                Ok(opened) => opened,
                Err(error) => {
                    let name = printable(&device_name);
                    let mend = format!("cannot use {name}: check the access to /dev/infiniband");
                    unusable = Some(anyhow!(error).context(mend));
                    continue;
                }
            };
            let fits = |gid: &&Gid| {
                gid.is_roce_v2()
                    && gid.bytes == gid_of(source).octets()
                    && (interface == 0 || interface == gid.ifindex)
                    && is_in_namespace(&socket, &device_name, gid)
            };
            if let Some(gid) = gids.iter().find(fits) {
                return Ok(Self {
                    source,
                    destination: destination.ip(),
                    device,
                    device_name,
                    port: gid.port.try_into().context("verbs reach only 255 ports")?,
                    gid_index: gid.index.try_into().context("verbs reach only 256 GIDs")?,
                });
            }
        }
        Err(unusable.unwrap_or_else(|| {
            anyhow!(
                "the route to {} starts at {source}, which is no RoCE v2 address of {}: \
                 see rdma link, or choose the source with -I",
                destination.ip(),
                only.map_or("any device".into(), printable),
            )
        }))
    }
}
