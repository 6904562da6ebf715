// SPDX-License-Identifier: GPL-2.0

//! Opening devices, querying them, and reading their events.

use super::library::{self, check, Owned};
use crate::{fabric::sys::*, model::verbs::AsyncEvent};
use anyhow::{bail, Context, Result};
use rustix::{
    event::{poll, PollFd, PollFlags, Timespec},
    io::Errno,
};
use std::{ffi::CStr, io, net::Ipv6Addr, os::fd::BorrowedFd, ptr::NonNull, rc::Rc};

/// An entry of a port's GID table.
pub struct Gid {
    pub address: Ipv6Addr,
    pub index: u32,
    pub port: u32,
    pub is_roce_v2: bool,
    pub ifindex: u32,
}

impl From<&ibv_gid_entry> for Gid {
    fn from(entry: &ibv_gid_entry) -> Self {
        Self {
            // SAFETY: Both members of the union are 16 bytes with no padding.
            address: unsafe { entry.gid.raw }.into(),
            index: entry.gid_index,
            port: entry.port_num,
            is_roce_v2: entry.gid_type == IBV_GID_TYPE_ROCE_V2,
            ifindex: entry.ndev_ifindex,
        }
    }
}

/// An open device.
pub struct Device {
    pub(super) verbs: &'static Ibverbs,
    pub(super) context: Owned<ibv_context>,
}

impl Device {
    /// Opens the device of this name, or else each one. Fails if there is none.
    pub fn open_all(only: Option<&str>) -> Result<Vec<(String, Result<Self>)>> {
        let (verbs, mut count) = (library::load()?, 0);
        // SAFETY: `count` is writable.
        let Some(list) = NonNull::new(unsafe { verbs.ibv_get_device_list(&mut count) }) else {
            let error = io::Error::last_os_error();
            if Errno::from_io_error(&error) == Some(Errno::NOSYS) {
                bail!("ib_uverbs is not loaded: run modprobe ib_uverbs");
            }
            return Err(error).context("cannot list the RDMA devices");
        };
        let open = |index| {
            // SAFETY: The list holds `count` devices, and is not freed until below.
            let device = unsafe { list.add(index).read() };
            // SAFETY: A listed device has a name that ends in NUL, and that lives as long as it.
            let name = unsafe { CStr::from_ptr(verbs.ibv_get_device_name(device)) };
            let name = name.to_string_lossy().into_owned();
            if only.is_some_and(|only| only != name) {
                return None;
            }
            // SAFETY: The device is listed. Its context is new, and holds a reference of its own.
            let context =
                unsafe { Owned::new(verbs.ibv_open_device(device), verbs.ibv_close_device) };
            let device = context
                .map(|context| Self { verbs, context })
                .with_context(|| format!("cannot use {name}: check the access to /dev/infiniband"));
            Some((name, device))
        };
        let devices: Vec<_> = (0..count as usize).filter_map(open).collect();
        // SAFETY: The list is from `ibv_get_device_list`, and nothing points into it any more.
        unsafe { verbs.ibv_free_device_list(list.as_ptr()) };
        match (devices.is_empty(), only) {
            (false, _) => Ok(devices),
            (true, Some(name)) => bail!("libibverbs has no device {name}: see ibv_devices"),
            (true, None) => bail!(
                "there is no RDMA device: load its driver and install ibverbs-providers, \
                 or run rdma link add rxe0 type rxe netdev INTERFACE"
            ),
        }
    }

    pub fn open(name: &str) -> Result<Rc<Self>> {
        Ok(Self::open_all(Some(name))?.swap_remove(0).1?.into())
    }

    pub fn attributes(&self) -> io::Result<ibv_device_attr> {
        let mut attributes = ibv_device_attr::default();
        // SAFETY: `self` keeps the context open, and `attributes` is writable.
        check(unsafe {
            self.verbs
                .ibv_query_device(self.context.as_ptr(), &mut attributes)
        })?;
        Ok(attributes)
    }

    /// Returns the next event that is fatal to a QP, with that QP's number, without waiting.
    ///
    /// Events of other kinds are dropped.
    pub fn next_qp_failure(&self) -> io::Result<Option<(u32, AsyncEvent)>> {
        let context = self.context.as_ptr();
        // SAFETY: `self` keeps the context open, and with it this descriptor.
        let file = unsafe { BorrowedFd::borrow_raw((*context).async_fd) };
        let file = &mut [PollFd::from_borrowed_fd(file, PollFlags::IN)];
        while poll(file, Some(&Timespec::default()))? != 0 {
            let mut event = ibv_async_event::default();
            // SAFETY: `self` keeps the context open, and `event` is writable.
            check(unsafe { self.verbs.ibv_get_async_event(context, &mut event) })?;
            let kind = match event.event_type {
                IBV_EVENT_QP_FATAL => Some(AsyncEvent::QpFatal),
                IBV_EVENT_QP_REQ_ERR => Some(AsyncEvent::QpReqErr),
                IBV_EVENT_QP_ACCESS_ERR => Some(AsyncEvent::QpAccessErr),
                _ => None,
            };
            // SAFETY: These kinds name a QP, whose destruction waits for the acknowledgement below.
            let failure = kind.map(|kind| (unsafe { (*event.element.qp).qp_num }, kind));
            // SAFETY: The event is from `ibv_get_async_event`, and is acknowledged only here.
            unsafe { self.verbs.ibv_ack_async_event(&mut event) };
            if failure.is_some() {
                return Ok(failure);
            }
        }
        Ok(None)
    }

    /// Returns a port's active MTU in bytes.
    pub fn mtu(&self, port: u8) -> io::Result<usize> {
        Ok(128 << self.port(port)?.active_mtu)
    }

    pub fn requires_grh(&self, port: u8) -> io::Result<bool> {
        /// `IBV_QPF_GRH_REQUIRED`
        const REQUIRED: u8 = 1;
        Ok(self.port(port)?.flags & REQUIRED != 0)
    }

    fn port(&self, port: u8) -> io::Result<ibv_port_attr> {
        let mut attributes = ibv_port_attr::default();
        let room = (&raw mut attributes).cast();
        // SAFETY: `self` keeps the context open. The exported function fills in an older
        // `ibv_port_attr`, which is a prefix of `attributes`.
        check(unsafe { self.verbs.ibv_query_port(self.context.as_ptr(), port, room) })?;
        Ok(attributes)
    }

    /// Returns the GIDs of all ports.
    pub fn gids(&self) -> io::Result<Vec<Gid>> {
        const MOST: usize = 1 << 14;
        let (context, size) = (self.context.as_ptr(), size_of::<ibv_gid_entry>());
        let mut room = 64;
        loop {
            let mut entries = vec![ibv_gid_entry::default(); room];
            // SAFETY: `self` keeps the context open, and `entries` holds `room` of that size.
            let count = unsafe {
                self.verbs
                    ._ibv_query_gid_table(context, entries.as_mut_ptr(), room, 0, size)
            };
            match usize::try_from(count) {
                Ok(count) => return Ok(entries.iter().take(count).map(Gid::from).collect()),
                // Too little room has no error number of its own.
                Err(_) if room < MOST => room *= 4,
                Err(_) => return Err(io::Error::from_raw_os_error(-count as i32)),
            }
        }
    }
}
