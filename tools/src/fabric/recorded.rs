// SPDX-License-Identifier: GPL-2.0

//! The route that a snapshot's queue pair had, as it is now.

use super::{
    error::Result,
    infiniband,
    roce::{gid_of, HOP_LIMIT},
    route::{in_partition, no_mads, Route},
    verbs::Device,
};
use crate::{
    model::{
        ping::{Address, Finding, Flow, Global, Path},
        snapshot::Facts,
        verbs::GidType,
    },
    source::ports::{self, Port},
};
use anyhow::Context;

pub fn route(facts: &Facts) -> Result<Route> {
    let (device, recorded) = (&facts.device, &facts.path);
    if facts.iwarp {
        return Err(no_mads(device).into());
    }
    let flow = Flow {
        traffic_class: recorded.traffic_class.unwrap_or(0),
        flow_label: recorded.flow_label.unwrap_or(0) & 0xf_ffff,
        service_level: recorded.service_level.unwrap_or(0) & 0xf,
    };
    let gid = |text: &Option<String>| text.as_ref()?.parse().ok().map(gid_of);
    let (source, destination) = (gid(&recorded.source), gid(&recorded.destination));
    let port = facts
        .port
        .and_then(|port| u8::try_from(port).ok())
        .filter(|_| destination.is_some() || recorded.dlid.is_some())
        .with_context(|| {
            format!(
                "the QP of record {} was not connected, so it has no path",
                facts.id
            )
        })?;
    let gone = || Finding::SourceGone {
        address: recorded.source.clone(),
        device: device.clone(),
        port,
    };

    let (mut path, opened) = if let Some(lid) = recorded.dlid {
        let port = Port::new(device, port);
        let mut path = infiniband::path_to_lid(&port, lid, flow)?;
        if let Some(destination) = destination {
            let gid_index = source.and_then(|gid| port.index_of(gid)).ok_or_else(gone)?;
            path.global = Some(Global {
                gid_index,
                destination,
            });
        }
        (path, None)
    } else {
        let (source, destination) = source.zip(destination).ok_or_else(gone)?;
        let opened = Device::open(device)?;
        // The index can have changed, if the address was removed and added again.
        let found = opened.gids()?.into_iter().find(|gid| {
            (gid.address, gid.port) == (source, u32::from(port))
                && gid.is_roce_v2 == (recorded.gid_type != Some(GidType::Roce))
                && (recorded.netdev.is_none()
                    || recorded.netdev == ports::netdev(device, gid.port, gid.index))
        });
        let gid_index = found
            .and_then(|gid| u8::try_from(gid.index).ok())
            .ok_or_else(gone)?;
        let path = Path {
            device: device.clone(),
            port,
            source: Address::Ip(source.to_canonical()),
            destination: Address::Ip(destination.to_canonical()),
            lid: None,
            global: Some(Global {
                gid_index,
                destination,
            }),
            flow,
            hop_limit: HOP_LIMIT,
            pkey_index: 0,
            pkey: None,
        };
        (path, Some(opened))
    };
    path.hop_limit = recorded.hop_limit.unwrap_or(path.hop_limit);
    // RoCE has one P_Key, which the first release could record in place of its index.
    path.pkey_index = path.lid.and(facts.attributes.pkey_index).unwrap_or(0);
    let path = in_partition(path, None)?;
    Ok(Route { path, opened })
}
