// SPDX-License-Identifier: GPL-2.0

//! Where a datagram came from, and the way back there.

use crate::{
    bindings,
    device::{Device, Gid},
};
use core::{net::Ipv6Addr, ptr};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::rcu,
};
use support::MaySleep;

/// The room for the network header at the start of a received datagram.
pub(crate) type Header = [u8; size_of::<bindings::ib_grh>()];

const NO_VLAN: u16 = 0xffff;
const UDP: u8 = 17;

/// What tells one sender from another. Nothing authenticates it.
#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    /// On InfiniBand.
    Lid(u32),
    /// On RoCE.
    Address(Ipv6Addr),
}

/// The addressing of a received datagram.
#[derive(Clone, Copy)]
pub struct Origin {
    /// Its pointers are never followed.
    wc: bindings::ib_wc,
    grh: bindings::ib_grh,
    port: u32,
    network: bindings::rdma_network_type,
}

// SAFETY: An `Origin` owns nothing, and the pointers in `wc` are never followed.
unsafe impl Send for Origin {}

impl Origin {
    pub(crate) fn new(device: &Device, port: u32, wc: &bindings::ib_wc, header: &Header) -> Self {
        // SAFETY: The two have the same size, and any bytes are valid for a GRH.
        let grh = unsafe { header.as_ptr().cast::<bindings::ib_grh>().read_unaligned() };
        // SAFETY: `grh` is a local, and as large as any network header.
        let version = || unsafe { bindings::ib_get_rdma_header_version((&raw const grh).cast()) };
        let network = if !device.is_roce(port) {
            bindings::RDMA_NETWORK_IB
        } else if wc.wc_flags as u32 & bindings::IB_WC_WITH_NETWORK_HDR_TYPE != 0 {
            wc.network_hdr_type.into()
        } else if version() == 4 {
            bindings::RDMA_NETWORK_IPV4
        } else if grh.next_hdr == UDP {
            bindings::RDMA_NETWORK_IPV6
        } else {
            bindings::RDMA_NETWORK_ROCE_V1
        };
        Self {
            wc: *wc,
            grh,
            port,
            network,
        }
    }

    fn has(&self, flag: bindings::ib_wc_flags) -> bool {
        self.wc.wc_flags as u32 & flag != 0
    }

    /// Returns the sender's GID and ours, if a network header came.
    fn gids(&self) -> Option<(Ipv6Addr, Ipv6Addr)> {
        let (mut remote, mut local) = Default::default();
        let header = (&raw const self.grh).cast();
        // SAFETY: `grh` is as large as any network header, and a GID is plain bytes.
        unsafe {
            let error =
                bindings::ib_get_gids_from_rdma_hdr(header, self.network, &mut remote, &mut local);
            (self.has(bindings::IB_WC_GRH) && error == 0)
                .then(|| (remote.raw.into(), local.raw.into()))
        }
    }

    /// Returns the sender's GID, if a network header came.
    pub fn gid(&self) -> Option<Ipv6Addr> {
        self.gids().map(|(remote, _)| remote)
    }

    /// Returns the sender, unless it claims to be nobody or a whole group.
    pub fn sender(&self) -> Option<Sender> {
        if self.network == bindings::RDMA_NETWORK_IB {
            let lid = self.wc.slid;
            return (!matches!(lid, 0 | 0xc000..=0xffff)).then_some(Sender::Lid(lid));
        }
        let gid = self.gid()?;
        let address = gid.to_canonical();
        let broadcast = gid.to_ipv4_mapped().is_some_and(|ip| ip.is_broadcast());
        (!address.is_unspecified() && !address.is_multicast() && !broadcast)
            .then_some(Sender::Address(gid))
    }

    /// Returns the number of the sender's queue pair.
    pub fn qpn(&self) -> u32 {
        self.wc.src_qp
    }

    /// Returns the index of its P_Key in the port's table, if it came to a QP1.
    pub fn pkey_index(&self) -> u16 {
        self.wc.pkey_index
    }

    /// Returns the traffic class and the flow label for a reply.
    ///
    /// The core would take both from bytes that IPv4 leaves undefined.
    fn flow(&self) -> (u8, u32) {
        const ECN: u8 = 0b11;
        const CONGESTED: u8 = 0b11;
        const CAPABLE: u8 = 0b10;
        let (class, label) = if self.network == bindings::RDMA_NETWORK_IPV4 {
            // SAFETY: A GID is plain bytes.
            let [.., tos, _, _] = unsafe { self.grh.sgid.raw };
            (tos, 0)
        } else {
            let word = u32::from_be(self.grh.version_tclass_flow);
            ((word >> 20) as u8, word & 0xf_ffff)
        };
        match class & ECN {
            CONGESTED if self.network != bindings::RDMA_NETWORK_IB => {
                (class & !ECN | CAPABLE, label)
            }
            _ => (class, label),
        }
    }

    /// Returns the way back. On RoCE this can wait a second for the neighbour.
    pub fn resolve<'a>(&self, device: &'a Device, _: &MaySleep) -> Result<Path<'a>> {
        if !device.ports().contains(&self.port) {
            return Err(ENODEV);
        }
        let (raw, mut attr) = (device.as_raw(), bindings::rdma_ah_attr::default());
        // SAFETY: `raw` is borrowed from `device`, which has this port. The function reads no
        // pointer of the completion.
        to_result(unsafe {
            bindings::ib_init_ah_attr_from_wc(raw, self.port, &self.wc, &self.grh, &mut attr)
        })?;
        if self.has(bindings::IB_WC_GRH) {
            (attr.grh.traffic_class, attr.grh.flow_label) = self.flow();
        }
        // INVARIANT: The function has taken the reference, if there is a GID.
        let path = Path { device, attr };
        // SAFETY: Each member of the union is plain bytes.
        let dmac = unsafe { attr.__bindgen_anon_1.roce.dmac };
        // The core resolves a subnet's broadcast address like any other.
        if device.is_roce(self.port) && is_group(dmac) {
            return Err(EINVAL);
        }
        Ok(path)
    }

    /// Returns the way back if that takes no waiting: on RoCE v2, if the next hop is known.
    ///
    /// The route is looked up each time. A handle that was kept could outlive it, and on rxe a send
    /// without a route breaks the queue pair for good.
    pub fn resolve_now<'a>(&self, device: &'a Device, sleep: &MaySleep) -> Option<Path<'a>> {
        match self.network {
            _ if !device.is_roce(self.port) => return self.resolve(device, sleep).ok(),
            bindings::RDMA_NETWORK_IPV4 | bindings::RDMA_NETWORK_IPV6 => {}
            _ => return None,
        }
        let (remote, local) = self.gids()?;
        // An IPv6 header can claim a mapped address, to which no reply could be routed.
        let ipv4 = self.network == bindings::RDMA_NETWORK_IPV4;
        if [remote, local].map(|gid| gid.to_ipv4_mapped().is_some()) != [ipv4; 2] {
            return None;
        }
        let gid = |address: Ipv6Addr| bindings::ib_gid {
            raw: address.octets(),
        };
        // SAFETY: `raw` is borrowed from `device`, and the function checks the port.
        let entry = from_err_ptr(unsafe {
            let (raw, kind) = (device.as_raw(), bindings::IB_GID_TYPE_ROCE_UDP_ENCAP);
            bindings::rdma_find_gid_by_port(raw, &gid(local), kind, self.port, ptr::null_mut())
                .cast_mut()
        })
        .ok()?;

        let mut attr = bindings::rdma_ah_attr {
            type_: bindings::RDMA_AH_ATTR_TYPE_ROCE,
            port_num: self.port,
            sl: self.wc.sl,
            ..Default::default()
        };
        let (class, label) = self.flow();
        // SAFETY: We own a reference to `entry`, and hand it to `attr`.
        unsafe {
            bindings::rdma_move_grh_sgid_attr(&mut attr, &mut gid(remote), label, 255, class, entry)
        };
        // INVARIANT: `attr` now owns the reference to `entry`.
        let mut path = Path { device, attr };

        let (mut vlan, mut dmac) = (NO_VLAN, [0; 6]);
        let _rcu = rcu::read_lock();
        // SAFETY: `path` keeps `entry`, and RCU its netdev. The arrays have the sizes that the
        // functions expect.
        let known = unsafe {
            to_result(bindings::rdma_read_gid_l2_fields(
                entry,
                &mut vlan,
                ptr::null_mut(),
            ))
            .ok()?;
            let netdev = from_err_ptr(bindings::rdma_read_gid_attr_ndev_rcu(entry)).ok()?;
            let mac = dmac.as_mut_ptr();
            match local.to_ipv4_mapped().zip(remote.to_ipv4_mapped()) {
                Some((from, to)) => {
                    let [from, to] = [from, to].map(|ip| u32::from_ne_bytes(ip.octets()));
                    bindings::rdma_helper_next_hop4(netdev, from, to, mac)
                }
                None => {
                    let [from, to] = [local, remote].map(|ip| ip.octets());
                    bindings::rdma_helper_next_hop6(netdev, from.as_ptr(), to.as_ptr(), mac)
                }
            }
        };
        path.attr.__bindgen_anon_1.roce = bindings::roce_ah_attr { dmac };
        // Several VLANs can have the address, and the first may be the wrong one.
        let tagged = self.has(bindings::IB_WC_WITH_VLAN);
        let same_vlan = vlan == if tagged { self.wc.vlan_id } else { NO_VLAN };
        (known && same_vlan && !is_group(dmac)).then_some(path)
    }
}

/// Whether a MAC address is for multicast or broadcast.
fn is_group([first, ..]: [u8; 6]) -> bool {
    first & 1 != 0
}

/// The way back to an [`Origin`].
///
/// # Invariants
///
/// `attr` is for a port of `device`, and owns a reference to its GID entry if that is not null.
pub struct Path<'a> {
    device: &'a Device,
    attr: bindings::rdma_ah_attr,
}

impl Path<'_> {
    /// Returns the GID at which the datagram arrived, if it had a network header.
    pub fn local(&self) -> Option<Gid> {
        let (port, grh) = (self.attr.port_num, &self.attr.grh);
        (!grh.sgid_attr.is_null()).then(|| self.device.gid(port, grh.sgid_index))?
    }

    /// Creates an address handle, which the caller must destroy before `pd` goes.
    ///
    /// # Safety
    ///
    /// `pd` is valid.
    pub(crate) unsafe fn create_handle(
        &self,
        pd: *mut bindings::ib_pd,
        _: &MaySleep,
    ) -> Result<*mut bindings::ib_ah> {
        let mut attr = self.attr;
        // SAFETY: The caller keeps `pd`, and `attr` is used only if it is for that device. The copy
        // borrows our reference to the GID entry, and the handle takes one of its own.
        unsafe {
            if (*pd).device != self.device.as_raw() {
                return Err(EINVAL);
            }
            let flags = bindings::RDMA_CREATE_AH_SLEEPABLE;
            from_err_ptr(bindings::rdma_create_ah(pd, &mut attr, flags))
        }
    }
}

impl Drop for Path<'_> {
    fn drop(&mut self) {
        // SAFETY: Gives up the reference that `attr` owns, if any.
        unsafe { bindings::rdma_destroy_ah_attr(&mut self.attr) }
    }
}
