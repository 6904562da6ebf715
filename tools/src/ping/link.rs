// SPDX-License-Identifier: GPL-2.0

//! Carrying datagrams to one peer and back.
//!
//! On RoCE even MADs go through a UD queue pair of our own, and not through umad, because the MAD
//! core drops every response that arrives over IPv4.

use super::{
    route::{self, Route},
    umad::Umad,
    verbs::{Device, Endpoint},
    wire, Outcome,
};
use anyhow::{anyhow, Context, Error, Result};
use rustix::{
    io::Errno,
    rand::{getrandom, GetRandomFlags},
};
use std::{
    fmt, io, mem,
    os::fd::{AsFd, BorrowedFd},
    rc::Rc,
    time::Duration,
};

/// A finding about the path that ends a probe. Other errors are those of the call or the set-up.
#[derive(Debug)]
pub struct Unreachable {
    pub outcome: Outcome,
    pub why: String,
}

impl Unreachable {
    pub fn error(outcome: Outcome, why: String) -> Error {
        Error::new(Self { outcome, why })
    }
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.why)
    }
}

impl std::error::Error for Unreachable {}

pub struct Received {
    /// The number of the queue pair that sent it, or `None` if that is not on the peer.
    pub peer_qpn: Option<u32>,
    pub payload: Vec<u8>,
}

/// Its descriptor is readable when there may be something to receive.
pub trait Link: AsFd {
    /// Returns the ID for a new transaction.
    fn tid(&mut self) -> io::Result<u64> {
        random()
    }

    fn send(&mut self, qpn: u32, payload: &[u8]) -> Result<()>;

    /// Called after the descriptor was readable, before [`Link::receive`].
    fn woken(&mut self) {}

    /// Returns the next datagram, without waiting.
    fn receive(&mut self) -> Result<Option<Received>>;
}

pub fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}

/// Opens a link for MADs, whose replies may take up to `wait`.
pub fn for_mads(route: &Route, wait: Duration) -> Result<Box<dyn Link>> {
    Ok(match route.lid {
        Some(_) => Box::new(Umad::open(route, wait)?),
        None => Box::new(Datagrams::open(route, wire::GSI_QKEY)?),
    })
}

/// A link through a UD queue pair, which is replaced when it breaks.
///
/// rxe breaks one whenever the network stack refuses a packet, and that is only a lost probe.
pub struct Datagrams {
    route: Route,
    device: Rc<Device>,
    qkey: u32,
    endpoint: Endpoint,
    /// Whether the endpoint has an event that has not been taken.
    woken: bool,
}

fn endpoint(route: &Route, device: &Rc<Device>, qkey: u32) -> Result<Endpoint> {
    Endpoint::new(device.clone(), route.port, qkey).map_err(|error| {
        let device = &route.device;
        match Errno::from_io_error(&error) {
            Some(Errno::PERM) => anyhow!(
                "sending MADs needs CAP_NET_RAW: run as root, \
                 or run setcap cap_net_raw+ep on rdmadiag"
            ),
            Some(Errno::NOMEM) => anyhow!("no memory for a QP on {device}: raise ulimit -l"),
            _ => anyhow!(error).context(format!("cannot set up a QP on {device}")),
        }
    })
}

impl Datagrams {
    pub fn open(route: &Route, qkey: u32) -> Result<Self> {
        // One attempt lasts for a single solicitation, which may be lost. IP itself sends three.
        const ATTEMPTS: u32 = 3;
        let device = route.opened.clone();
        let device = device.map_or_else(|| route::open_device(&route.device), Ok)?;
        let (mut endpoint, host) = (endpoint(route, &device, qkey)?, &route.destination);
        for _ in 0..ATTEMPTS {
            let Err(error) = endpoint.connect(&route.address()) else {
                return Ok(Self {
                    route: route.clone(),
                    device,
                    qkey,
                    endpoint,
                    woken: false,
                });
            };
            match Errno::from_io_error(&error) {
                Some(Errno::TIMEDOUT | Errno::HOSTUNREACH | Errno::NODATA) => {}
                Some(Errno::NETUNREACH) => return Err(route::no_route(host)),
                _ => return Err(error).with_context(|| format!("cannot address {host}")),
            }
        }
        let why = format!(
            "the neighbour on the way to {host} does not resolve, so nothing was sent: \
             check the address, the link and ip neighbour"
        );
        Err(Unreachable::error(Outcome::NoNeighbour, why))
    }

    /// Whether nothing more will arrive before the next send.
    pub fn is_broken(&self) -> bool {
        !self.endpoint.is_working()
    }

    /// Returns the port's MTU in bytes.
    pub fn mtu(&self) -> Result<usize> {
        self.device
            .mtu(self.route.port)
            .context("cannot query the port")
    }
}

impl Link for Datagrams {
    fn send(&mut self, qpn: u32, payload: &[u8]) -> Result<()> {
        if self.is_broken() {
            self.endpoint = endpoint(&self.route, &self.device, self.qkey)?;
            self.woken = false;
            if self.endpoint.connect(&self.route.address()).is_err() {
                // The path may come back.
                return Ok(());
            }
        }
        self.endpoint.send(qpn, payload).context("cannot send")
    }

    fn woken(&mut self) {
        self.woken = true;
    }

    fn receive(&mut self) -> Result<Option<Received>> {
        let mut datagram = self.endpoint.receive().context("the QP failed")?;
        // Rearming takes two system calls, which are no part of a reply's round trip.
        if datagram.is_none() && mem::take(&mut self.woken) {
            self.endpoint.rearm().context("lost the device")?;
            datagram = self.endpoint.receive().context("the QP failed")?;
        }
        Ok(datagram.map(|datagram| {
            let (header, payload) = wire::split(&datagram.bytes);
            let from_peer = match (self.route.lid, self.route.global) {
                (Some(lid), _) => lid == datagram.source_lid,
                (None, global) => global.is_some_and(|(_, gid)| wire::is_from(header, gid)),
            };
            Received {
                peer_qpn: from_peer.then_some(datagram.source_qpn),
                payload: payload.into(),
            }
        }))
    }
}

impl AsFd for Datagrams {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.endpoint.as_fd()
    }
}
