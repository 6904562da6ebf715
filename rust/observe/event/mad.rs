// SPDX-License-Identifier: GPL-2.0

//! The MADs that pass through the core and through umad.

use super::verb::AddressVector;
use crate::bindings;
use kernel::prelude::*;
use rdma::device::Device;
use support::{identity::Identity, process::Process};

/// From the common header of a MAD, in host order. A peer or a process chose every field.
#[derive(Clone, Copy)]
pub struct MadHeader {
    /// The management class.
    pub class: u8,
    /// The method. Its top bit marks a response.
    pub method: u8,
    /// The status of a response.
    pub status: u16,
    /// The attribute ID.
    pub attribute: u16,
    /// The transaction ID.
    pub tid: u64,
}

impl MadHeader {
    const SIZE: usize = size_of::<bindings::ib_mad_hdr>();

    /// Takes the first `length` bytes of a header, and zeros for the rest.
    ///
    /// # Safety
    ///
    /// `raw` is readable for a whole header. It need not be aligned.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: *const bindings::ib_mad_hdr, length: usize) -> Self {
        let mut header = bindings::ib_mad_hdr::default();
        let to = (&raw mut header).cast::<u8>();
        // SAFETY: Both have room for `SIZE` bytes, and any bytes are valid for the header.
        unsafe { to.copy_from_nonoverlapping(raw.cast(), length.min(Self::SIZE)) };
        Self {
            class: header.mgmt_class,
            method: header.method,
            status: u16::from_be(header.status),
            attribute: u16::from_be(header.attr_id),
            tid: u64::from_be(header.tid),
        }
    }
}

/// A MAD in the core.
#[derive(Clone, Copy)]
pub struct Mad<'a> {
    /// The device that it passes through.
    pub device: &'a Device,
    /// The number of the port.
    pub port: u32,
    /// Its header.
    pub header: MadHeader,
}

impl Mad<'_> {
    /// # Safety
    ///
    /// The core's types are known, and `send` is a posted send that outlasts the result.
    #[inline]
    pub(crate) unsafe fn from_send(send: *mut bindings::ib_mad_send_wr_private) -> Self {
        // SAFETY: A send starts with a whole header. It pins its agent, whose owner unregisters
        // that before the device goes.
        unsafe {
            let buffer = bindings::rdma_helper_mad_send_buf(send);
            let agent = (*buffer).mad_agent;
            Self {
                device: Device::from_raw((*agent).device),
                port: (*agent).port_num.into(),
                header: MadHeader::from_raw((*buffer).mad.cast(), MadHeader::SIZE),
            }
        }
    }
}

/// A MAD on its way to or from a process.
///
/// The file may have outlived its device, and umad's types are private. So `device` and `port` are
/// good only for finding a port that the observer knows already.
#[derive(Clone, Copy)]
pub struct UserMad {
    /// The identity of the file's device.
    pub device: Identity,
    /// The number of the file's port.
    pub port: u32,
    /// Its header.
    pub header: MadHeader,
}

impl UserMad {
    /// # Safety
    ///
    /// `header` is readable.
    #[inline]
    pub(crate) unsafe fn from_raw(
        file: *mut bindings::ib_umad_file,
        header: *mut bindings::ib_mad_hdr,
    ) -> Self {
        let mut port = 0;
        // SAFETY: `port` is writable, and the shim reads nothing in a way that can fault.
        let device = Identity::of(unsafe { bindings::rdma_helper_umad_port(file, &mut port) });
        Self {
            device,
            port,
            // SAFETY: The caller keeps `header` readable, for a whole `ib_mad_hdr`.
            header: unsafe { MadHeader::from_raw(header, MadHeader::SIZE) },
        }
    }
}

/// The process that writes a MAD.
#[derive(Clone, Copy)]
pub struct UmadWriter {
    /// Its ID and its name.
    pub process: Process,
    /// When it started, which tells it from others that have had its ID.
    pub start_ns: u64,
}

/// Receives those MADs. Only the hooks that an implementation needs are attached.
///
/// No call may sleep. Each may be preempted, or come in an interrupt unless it speaks of the
/// current task.
#[vtable]
#[expect(unused_variables)]
pub trait MadEvents: Send + Sync + 'static {
    /// The core is posting a MAD to the port: each retry and each RMPP segment is one.
    fn sent(&self, mad: &Mad<'_>) {}

    /// The port has received a MAD that is well formed, whether or not an agent wants it.
    fn received(&self, mad: &Mad<'_>) {}

    /// A request has had no response to its last retry. May be skipped, which is counted.
    fn timed_out(&self, mad: &Mad<'_>) {}

    /// The current task has read a MAD from umad, or a request of its own that timed out.
    fn umad_read(&self, mad: &UserMad) {}

    /// The current task has read a request of its own that timed out.
    fn umad_timed_out(&self, mad: &UserMad, to: AddressVector) {}

    /// The current task is writing a MAD to umad, which may yet refuse it.
    fn umad_written(&self, mad: &UserMad, writer: &UmadWriter) {}
}
