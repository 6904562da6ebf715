// SPDX-License-Identifier: GPL-2.0

//! A link through a UD queue pair of our own.

use super::{
    error,
    link::{Link, Received},
    packet,
    route::Route,
    sys::{ibv_ah_attr, ibv_gid, ibv_global_route},
    verbs::{Device, Endpoint},
};
use crate::model::ping::{Finding, Path};
use anyhow::{anyhow, Context, Result};
use rustix::io::Errno;
use std::{
    io, mem,
    os::fd::{AsFd, BorrowedFd},
    rc::Rc,
};

/// Its queue pair is replaced when it breaks.
///
/// rxe breaks one whenever the network stack refuses a packet, and that is only a lost probe.
pub struct Datagrams {
    path: Path,
    device: Rc<Device>,
    qkey: u32,
    endpoint: Endpoint,
    /// Whether the endpoint has an event that has not been taken.
    woken: bool,
}

fn address(path: &Path) -> ibv_ah_attr {
    let grh = path.global.map(|global| ibv_global_route {
        dgid: ibv_gid {
            raw: global.destination.octets(),
        },
        flow_label: path.flow.flow_label,
        sgid_index: global.gid_index,
        hop_limit: path.hop_limit,
        traffic_class: path.flow.traffic_class,
    });
    ibv_ah_attr {
        is_global: grh.is_some().into(),
        grh: grh.unwrap_or_default(),
        dlid: path.lid.unwrap_or(0),
        sl: path.flow.service_level,
        port_num: path.port,
        ..Default::default()
    }
}

fn cannot_send(device: &str, what: &str, error: io::Error) -> anyhow::Error {
    anyhow!(error).context(format!(
        "{device} cannot send pings, though it may answer them: its driver gives a process no {what}"
    ))
}

fn endpoint(path: &Path, device: &Rc<Device>, qkey: u32) -> Result<Endpoint> {
    Endpoint::new(device.clone(), path.port, path.pkey_index, qkey).map_err(|error| {
        let device = &path.device;
        match Errno::from_io_error(&error) {
            Some(Errno::PERM) => anyhow!(
                "sending MADs needs CAP_NET_RAW: run as root, \
                 or run setcap cap_net_raw+ep on rdmadiag"
            ),
            Some(Errno::NOMEM) => anyhow!("no memory for a QP on {device}: raise ulimit -l"),
            // mana and qedr answer so for a UD QP.
            Some(Errno::OPNOTSUPP | Errno::INVAL) => cannot_send(device, "UD QP", error),
            _ => anyhow!(error).context(format!("cannot set up a QP on {device}")),
        }
    })
}

impl Datagrams {
    pub fn open(route: &Route, qkey: u32) -> error::Result<Self> {
        // One attempt lasts for a single solicitation, which may be lost. IP itself sends three.
        const ATTEMPTS: u32 = 3;
        let (path, device) = (&route.path, route.device()?);
        let (mut endpoint, host) = (endpoint(path, &device, qkey)?, path.destination);
        for _ in 0..ATTEMPTS {
            let Err(error) = endpoint.connect(address(path)) else {
                return Ok(Self {
                    path: path.clone(),
                    device,
                    qkey,
                    endpoint,
                    woken: false,
                });
            };
            match Errno::from_io_error(&error) {
                Some(Errno::TIMEDOUT | Errno::HOSTUNREACH | Errno::NODATA) => {}
                Some(Errno::OPNOTSUPP) => {
                    return Err(cannot_send(&path.device, "address handle", error).into())
                }
                Some(Errno::NETUNREACH) => return Err(Finding::NoRoute { to: host }.into()),
                _ => {
                    return Err(anyhow!(error)
                        .context(format!("cannot address {host}"))
                        .into())
                }
            }
        }
        Err(Finding::NoNeighbour { host }.into())
    }

    /// Whether nothing more will arrive before the next send.
    pub fn is_broken(&self) -> bool {
        !self.endpoint.is_working()
    }

    /// Returns the port's MTU in bytes.
    pub fn mtu(&self) -> Result<usize> {
        self.device
            .mtu(self.path.port)
            .context("cannot query the port")
    }
}

impl Link for Datagrams {
    fn send(&mut self, qpn: u32, payload: &[u8]) -> Result<()> {
        if self.is_broken() {
            self.endpoint = endpoint(&self.path, &self.device, self.qkey)?;
            self.woken = false;
            if self.endpoint.connect(address(&self.path)).is_err() {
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
            let (header, payload) = packet::split(&datagram.bytes);
            let from_peer = match (self.path.lid, self.path.global) {
                (Some(lid), _) => lid == datagram.source_lid,
                (None, global) => global.is_some_and(|to| packet::is_from(header, to.destination)),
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
