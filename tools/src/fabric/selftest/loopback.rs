// SPDX-License-Identifier: GPL-2.0

//! The way from a port to itself.

use crate::{
    fabric::{
        roce::HOP_LIMIT,
        sys::{ibv_ah_attr, ibv_gid, ibv_global_route, ibv_mtu, IBV_ATOMIC_NONE},
        verbs::{Device, Gid},
    },
    model::selftest::Adapter,
    source::ports::{self, Port},
};
use anyhow::{ensure, Context, Result};
use std::rc::Rc;

pub struct Loopback {
    pub adapter: Adapter,
    pub(super) device: Rc<Device>,
    pub(super) address: ibv_ah_attr,
    pub(super) mtu: ibv_mtu,
    pub(super) has_atomics: bool,
}

/// Returns the port with this number, or else the first that is active.
fn choose_port(name: &str, number: Option<u8>) -> Result<Port> {
    let mut ports = Port::all();
    ports.retain(|port| port.device == name);
    ensure!(
        !ports.is_empty(),
        "there is no RDMA device \"{name}\": rdma dev lists them"
    );
    ensure!(
        !ports::is_iwarp(name),
        "{name} is an iWARP device: give an InfiniBand or RoCE one"
    );
    if let Some(number) = number {
        ports.retain(|port| port.number == number);
        ensure!(
            !ports.is_empty(),
            "{name} has no port {number}: rdma link lists them"
        );
    }
    let number = ports[0].number;
    ports.into_iter().find(Port::is_active).with_context(|| {
        format!("port {number} of {name} is not active: bring its link up, and see rdma link")
    })
}

/// Returns the GID with this index, or else the one that RoCE is likeliest to be set up for.
fn choose_gid(device: &Device, port: &Port, index: Option<u8>) -> Result<ibv_global_route> {
    let gids = device.gids().context("cannot read the GID table")?;
    let usable = gids.iter().filter(|gid| gid.port == u32::from(port.number));
    let usable = usable.filter_map(|gid| Some((u8::try_from(gid.index).ok()?, gid)));
    let rank = |gid: &Gid| {
        let ipv6 = gid.address.to_ipv4_mapped().is_none();
        (!gid.is_roce_v2, gid.address.is_unicast_link_local(), ipv6)
    };
    let chosen = usable
        .filter(|&(own, _)| index.is_none_or(|index| index == own))
        .min_by_key(|(_, gid)| rank(gid));
    let Port { device, number } = port;
    let (sgid_index, gid) = chosen.with_context(|| match index {
        Some(index) => {
            format!("port {number} of {device} has no GID {index}: ibv_devinfo -v lists them")
        }
        None => format!("port {number} of {device} has no GID: give its interface an address"),
    })?;
    Ok(ibv_global_route {
        dgid: ibv_gid {
            raw: gid.address.octets(),
        },
        sgid_index,
        hop_limit: HOP_LIMIT,
        ..Default::default()
    })
}

impl Loopback {
    /// InfiniBand goes by LID, with a global header only if a GID is asked for. RoCE goes by GID.
    pub fn open(name: &str, port: Option<u8>, gid_index: Option<u8>) -> Result<Self> {
        let port = choose_port(name, port)?;
        let (device, infiniband) = (Device::open(name)?, port.is_infiniband());
        let global = !infiniband || gid_index.is_some();
        let grh = global
            .then(|| choose_gid(&device, &port, gid_index))
            .transpose()?;
        let attributes = device.attributes().context("cannot query the device")?;
        let mtu = device.mtu(port.number).context("cannot query the port")?;
        let firmware = attributes.fw_ver.map(|c| c.to_ne_bytes()[0]);
        let firmware = firmware
            .split(|&byte| byte == 0)
            .next()
            .filter(|text| !text.is_empty());
        Ok(Self {
            adapter: Adapter {
                device: name.into(),
                port: port.number,
                infiniband,
                gid_index: grh.map(|grh| grh.sgid_index),
                vendor_id: attributes.vendor_id,
                part_id: attributes.vendor_part_id,
                firmware: firmware.map(|text| String::from_utf8_lossy(text).into()),
            },
            device,
            address: ibv_ah_attr {
                is_global: global.into(),
                grh: grh.unwrap_or_default(),
                dlid: port.lid(),
                port_num: port.number,
                ..Default::default()
            },
            mtu: (mtu / 128).ilog2(),
            has_atomics: attributes.atomic_cap != IBV_ATOMIC_NONE,
        })
    }
}
