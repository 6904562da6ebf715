// SPDX-License-Identifier: GPL-2.0

//! The ports, from the sysfs attributes of their devices.

use crate::model::bundle::{
    contents::{Gid, Port},
    format::{port_attribute, Devices},
};
use std::net::Ipv6Addr;

fn set(port: &mut Port, path: &str, value: &str) {
    match path {
        // "4: ACTIVE".
        "state" => port.state = value.rsplit(' ').next().and_then(|name| name.parse().ok()),
        "lid" => port.lid = u16::from_str_radix(value.trim_start_matches("0x"), 16).unwrap_or(0),
        "lid_mask_count" => port.lmc = Some(value.parse().unwrap_or(0)),
        _ if path.starts_with("gids/") => {
            port.gids
                .extend(value.parse().map(|gid: Ipv6Addr| gid.to_canonical()));
        }
        _ => {
            if let (Some((_, name)), Ok(count @ 1..)) =
                (path.split_once("counters/"), value.parse())
            {
                // rxe has link_downed in both folders.
                if port.counters.iter().all(|(known, _)| known != name) {
                    port.counters.push((name.into(), count));
                }
            }
        }
    }
}

pub fn ports(devices: &Devices) -> Vec<Port> {
    let mut ports = Vec::new();
    for (device, attributes) in devices {
        let of_ports = Vec::from_iter(attributes.iter().filter_map(|(path, value)| {
            let (number, rest) = port_attribute(path)?;
            Some((number.parse().ok()?, rest, value))
        }));
        for attributes in of_ports.chunk_by(|one, next| one.0 == next.0) {
            let mut port = Port {
                device: device.clone(),
                number: attributes[0].0,
                ..Port::default()
            };
            for (_, path, value) in attributes {
                set(&mut port, path, value);
            }
            let get = |path: String| devices[device].get(&format!("ports/{}/{path}", port.number));
            port.gid_table = Vec::from_iter(attributes.iter().filter_map(|(_, path, value)| {
                let index = path.strip_prefix("gids/")?;
                Some(Gid {
                    index: index.parse().ok()?,
                    address: value.parse::<Ipv6Addr>().ok()?.to_canonical(),
                    roce_v2: get(format!("gid_attrs/types/{index}"))?.ends_with("v2"),
                    netdev: get(format!("gid_attrs/ndevs/{index}")).cloned(),
                })
            }));
            ports.push(port);
        }
    }
    ports
}
