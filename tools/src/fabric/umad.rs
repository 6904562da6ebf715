// SPDX-License-Identifier: GPL-2.0

//! A link for MADs on InfiniBand, through `/dev/infiniband/umadN`.

#![allow(unsafe_code)]

use super::{
    link::{self, Link, Received},
    packet,
    sys::{ib_user_mad_hdr, ib_user_mad_reg_req2, RDMA_IOCTL_MAGIC},
};
use crate::{model::ping::Path, source::ports::Port};
use anyhow::{Context, Result};
use rustix::{
    fs::OFlags,
    io::Errno,
    ioctl::{ioctl, opcode, Opcode, Updater},
};
use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    mem,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::OpenOptionsExt,
    },
    time::Duration,
};

/// What comes before each MAD.
type HeaderBytes = [u8; size_of::<ib_user_mad_hdr>()];

/// Registers an agent that takes only responses, and returns its number.
fn register_agent(umad: &File) -> io::Result<u32> {
    /// bindgen does not expand `_IOWR`.
    const IB_USER_MAD_REGISTER_AGENT2: Opcode =
        opcode::read_write::<ib_user_mad_reg_req2>(RDMA_IOCTL_MAGIC as u8, 4);
    let mut request = ib_user_mad_reg_req2 {
        qpn: packet::GSI_QPN,
        ..Default::default()
    };
    // SAFETY: On a umad device, this opcode reads and updates one `ib_user_mad_reg_req2`.
    unsafe {
        ioctl(
            umad,
            Updater::<IB_USER_MAD_REGISTER_AGENT2, _>::new(&mut request),
        )
    }?;
    Ok(request.id)
}

fn open(port: &Port) -> Result<File> {
    let name = (port.umad())
        .with_context(|| format!("{} has no umad device: run modprobe ib_umad", port.device))?;
    File::options()
        .read(true)
        .write(true)
        .custom_flags(OFlags::NONBLOCK.bits() as i32)
        .open(&name)
        .with_context(|| format!("cannot open {}: run as root", name.display()))
}

/// Whether a port may have a QP1, which an SMI sub-device has not. Only registering tells.
pub fn has_qp1(port: &Port) -> bool {
    let refusal = open(port).ok().and_then(|file| register_agent(&file).err());
    refusal.is_none_or(|error| Errno::from_io_error(&error) != Some(Errno::PROTONOSUPPORT))
}

pub struct Umad {
    file: File,
    header: ib_user_mad_hdr,
    tid: u32,
}

impl Umad {
    /// The kernel drops a reply that takes longer than `wait`.
    pub fn open(path: &Path, wait: Duration) -> Result<Self> {
        let file = open(&Port::new(&path.device, path.port))?;
        let header = ib_user_mad_hdr {
            id: register_agent(&file).context("cannot register a MAD agent")?,
            timeout_ms: (wait.as_millis() as u32).max(1),
            qkey: packet::GSI_QKEY.to_be(),
            lid: path.lid.unwrap_or(0).to_be(),
            sl: path.flow.service_level,
            grh_present: path.global.is_some().into(),
            gid_index: path.global.map_or(0, |global| global.gid_index),
            hop_limit: path.hop_limit,
            traffic_class: path.flow.traffic_class,
            gid: path
                .global
                .map_or([0; 16], |global| global.destination.octets()),
            flow_label: path.flow.flow_label.to_be(),
            pkey_index: path.pkey_index,
            ..Default::default()
        };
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
        self.header.qpn = qpn.to_be();
        // SAFETY: The header is integers with no padding between or after them.
        let header = unsafe { mem::transmute::<ib_user_mad_hdr, HeaderBytes>(self.header) };
        let message = [&header, payload].concat();
        self.file.write_all(&message).context("cannot send")
    }

    fn receive(&mut self) -> Result<Option<Received>> {
        // Room for the jumbo MADs of OPA.
        let mut message = [0; size_of::<HeaderBytes>() + 2048];
        loop {
            let length = match self.file.read(&mut message) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                length => length.context("lost the device")?,
            };
            let parts = message[..length].split_first_chunk_mut();
            let (header, mad) = parts.context("lost the device")?;
            // SAFETY: The header is all integers, so any bytes make a valid one.
            let header = unsafe { mem::transmute::<HeaderBytes, ib_user_mad_hdr>(*header) };
            // Otherwise it is a request of ours that has timed out.
            if header.status == 0 {
                packet::clear_agent(mad);
                let qpn = u32::from_be(header.qpn);
                return Ok(Some(Received {
                    peer_qpn: (header.lid == self.header.lid).then_some(qpn),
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
