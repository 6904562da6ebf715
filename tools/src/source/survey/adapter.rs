// SPDX-License-Identifier: GPL-2.0

//! A device and its ports.

use crate::model::{
    bundle::contents::Gid,
    survey::{Adapter, PortSetup},
};
use crate::source::ports::{list, read};
use rustix::fs::{access, Access};
use std::{io, net::Ipv6Addr, path::Path};

/// A table has hundreds of slots, and fills from its start. So many empty ones end the search,
/// once there is a GID that routes.
const EMPTY_RUN: u32 = 16;

fn gids(port: &Path) -> Vec<Gid> {
    let (mut gids, mut empty) = (Vec::<Gid>::new(), 0);
    for index in 0..=u8::MAX.into() {
        let Some(address) = read(port.join(format!("gids/{index}"))) else {
            break;
        };
        let address = address
            .parse()
            .ok()
            .filter(|gid: &Ipv6Addr| !gid.is_unspecified());
        empty = address.map_or(empty + 1, |_| 0);
        if empty >= EMPTY_RUN && gids.iter().any(Gid::is_routable) {
            break;
        }
        let attribute = |name| read(port.join(format!("gid_attrs/{name}/{index}")));
        gids.extend(address.map(|address| Gid {
            index,
            address: address.to_canonical(),
            roce_v2: attribute("types").is_some_and(|kind| kind.ends_with("v2")),
            netdev: attribute("ndevs"),
        }));
    }
    gids
}

fn port(folder: &Path, number: u32) -> PortSetup {
    let get = |file| read(folder.join(file));
    let infiniband = get("link_layer").as_deref() == Some("InfiniBand");
    let downed = ["counters/link_downed", "hw_counters/link_downed"].into_iter();
    PortSetup {
        number,
        state: get("state").and_then(|state| state.rsplit(' ').next()?.parse().ok()),
        infiniband,
        rate: get("rate"),
        downed: downed
            .flat_map(get)
            .flat_map(|n| n.parse())
            .max()
            .unwrap_or(0),
        gids: if infiniband { Vec::new() } else { gids(folder) },
    }
}

fn node(root: &Path, device: &str) -> Option<(String, Option<io::ErrorKind>)> {
    let class = root.join("sys/class/infiniband_verbs");
    let is_own = |name: &String| read(class.join(name).join("ibdev")).as_deref() == Some(device);
    let path = format!("dev/infiniband/{}", list(&class).into_iter().find(is_own)?);
    let result = access(root.join(&path), Access::READ_OK | Access::WRITE_OK);
    let error = result.err().map(|errno| io::Error::from(errno).kind());
    Some((format!("/{path}"), error))
}

pub(super) fn adapter(root: &Path, name: String) -> Adapter {
    let folder = root.join("sys/class/infiniband").join(&name);
    let numbers = list(folder.join("ports"))
        .into_iter()
        .flat_map(|n| n.parse());
    let part = read(folder.join("device/device"));
    Adapter {
        board: part.map(|part| part + &read(folder.join("board_id")).unwrap_or_default()),
        iwarp: read(folder.join("node_type")).is_some_and(|kind| kind.ends_with("RNIC")),
        node: node(root, &name),
        ports: (numbers.map(|number| port(&folder.join(format!("ports/{number}")), number)))
            .collect(),
        pci: None,
        name,
    }
}
