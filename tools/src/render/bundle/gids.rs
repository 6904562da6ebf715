// SPDX-License-Identifier: GPL-2.0

//! The GID tables of all ports, for people.

use crate::model::bundle::format::{port_attribute, Devices};
use std::{fmt::Write, net::Ipv6Addr};

pub fn gid_table(devices: &Devices) -> String {
    let mut table = String::new();
    let mut row = |[device, port, index, gid, kind, netdev]: [&str; 6]| {
        let line = format!("{device:<12} {port:<4} {index:<5} {gid:<39} {kind:<12} {netdev}");
        let _ = writeln!(table, "{}", line.trim_end());
    };
    row(["DEVICE", "PORT", "INDEX", "GID", "TYPE", "NETDEV"]);
    for (device, attributes) in devices {
        let gids = attributes.iter().filter_map(|(path, gid)| {
            let (port, rest) = port_attribute(path)?;
            let index: u32 = rest.strip_prefix("gids/")?.parse().ok()?;
            Some((port, index, gid.parse::<Ipv6Addr>().ok()?.to_canonical()))
        });
        let mut gids: Vec<_> = gids.collect();
        gids.sort();
        for (port, index, gid) in gids {
            let of = |what| attributes.get(&format!("ports/{port}/gid_attrs/{what}/{index}"));
            let [kind, netdev] = ["types", "ndevs"].map(|what| of(what).map_or("", String::as_str));
            row([
                device,
                port,
                &index.to_string(),
                &gid.to_string(),
                kind,
                netdev,
            ]);
        }
    }
    table
}
