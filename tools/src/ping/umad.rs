// SPDX-License-Identifier: GPL-2.0

//! A link for MADs on InfiniBand, through `/dev/infiniband/umadN`.

use super::{
    fabric,
    link::{self, Link, Received},
    route::Route,
    verbs, wire,
};
use anyhow::{Context, Result};
use rustix::fs::OFlags;
use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    ops::Range,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::OpenOptionsExt,
    },
    time::Duration,
};

const PORTS: &str = "/sys/class/infiniband_mad";

/// `struct ib_user_mad_hdr`, which comes before each MAD.
type Header = [u8; 64];
const AGENT: Range<usize> = 0..4;
const STATUS: Range<usize> = 4..8;
const TIMEOUT: Range<usize> = 8..12;
const QPN: Range<usize> = 20..24;
const QKEY: Range<usize> = 24..28;
const LID: Range<usize> = 28..30;
/// The service level, the path bits, and the global route up to its GID.
const PATH: Range<usize> = 30..36;
const GID: Range<usize> = 36..52;
const FLOW_LABEL: Range<usize> = 52..56;
const PKEY_INDEX: Range<usize> = 56..58;

pub struct Umad {
    file: File,
    header: Header,
    tid: u32,
}

impl Umad {
    /// The kernel drops a reply that takes longer than `wait`.
    pub fn open(route: &Route, wait: Duration) -> Result<Self> {
        let is_ours = |name: &String| {
            let read = |file| fabric::read(format!("{PORTS}/{name}/{file}"));
            name.starts_with("umad")
                && read("ibdev").as_ref() == Some(&route.device)
                && read("port") == Some(route.port.to_string())
        };
        let name = fabric::list(PORTS).into_iter().find(is_ours);
        let name = name.with_context(|| {
            format!("{} has no umad device: run modprobe ib_umad", route.device)
        })?;
        let path = format!("/dev/infiniband/{name}");
        let flags = OFlags::NONBLOCK.bits() as i32;
        let file = File::options()
            .read(true)
            .write(true)
            .custom_flags(flags)
            .open(&path);
        let file = file.with_context(|| format!("cannot open {path}: run as root"))?;
        let agent = verbs::register_agent(file.as_fd()).context("cannot register a MAD agent")?;

        let (to, mut header) = (route.address(), [0; size_of::<Header>()]);
        header[AGENT].copy_from_slice(&agent.to_ne_bytes());
        header[TIMEOUT].copy_from_slice(&(wait.as_millis() as u32).max(1).to_ne_bytes());
        header[QKEY].copy_from_slice(&wire::GSI_QKEY.to_be_bytes());
        header[LID].copy_from_slice(&to.lid.to_be_bytes());
        header[PATH].copy_from_slice(&[
            to.service_level,
            0,
            to.is_global.into(),
            to.gid_index,
            to.hop_limit,
            to.traffic_class,
        ]);
        header[GID].copy_from_slice(&to.gid);
        header[FLOW_LABEL].copy_from_slice(&to.flow_label.to_be_bytes());
        header[PKEY_INDEX].copy_from_slice(&route.pkey_index.to_ne_bytes());
        let tid = link::random()? as u32;
        Ok(Self { file, header, tid })
    }
}

impl Link for Umad {
    /// The kernel takes the upper half for itself, and refuses an ID that is in use.
    fn tid(&mut self) -> io::Result<u64> {
        self.tid = self.tid.wrapping_add(1);
        Ok(self.tid.into())
    }

    fn send(&mut self, qpn: u32, payload: &[u8]) -> Result<()> {
        self.header[QPN].copy_from_slice(&qpn.to_be_bytes());
        let message = [&self.header, payload].concat();
        self.file.write_all(&message).context("cannot send")
    }

    fn receive(&mut self) -> Result<Option<Received>> {
        // Room for the jumbo MADs of OPA.
        let mut message = [0; size_of::<Header>() + 2048];
        loop {
            let length = match self.file.read(&mut message) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                length => length.context("lost the device")?,
            };
            let parts = message[..length].split_at_mut_checked(size_of::<Header>());
            let (header, mad) = parts.context("lost the device")?;
            // Otherwise it is a request of ours that has timed out.
            if header[STATUS] == [0; 4] {
                wire::clear_agent(mad);
                let qpn = u32::from_be_bytes(header[QPN].try_into()?);
                return Ok(Some(Received {
                    peer_qpn: (header[LID] == self.header[LID]).then_some(qpn),
                    payload: mad.into(),
                }));
            }
        }
    }
}

impl AsFd for Umad {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
