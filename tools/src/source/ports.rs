// SPDX-License-Identifier: GPL-2.0

//! What sysfs says of this host's RDMA devices and their ports.

use super::text;
use std::{
    fs,
    net::Ipv6Addr,
    path::{Path, PathBuf},
};

const DEVICES: &str = "/sys/class/infiniband";
const UMAD: &str = "/sys/class/infiniband_mad";

pub(super) fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim_end().into())
}

/// Returns the names in a folder, sorted.
pub(super) fn list(path: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.flat_map(|e| e.file_name().into_string()).collect();
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    names
}

pub fn is_iwarp(device: &str) -> bool {
    read(format!("{DEVICES}/{device}/node_type")).is_some_and(|kind| kind.ends_with("RNIC"))
}

pub fn is_umad_loaded() -> bool {
    Path::new(UMAD).exists()
}

/// Returns the interface of a GID.
pub fn netdev(device: &str, port: u32, index: u32) -> Option<String> {
    read(format!(
        "{DEVICES}/{device}/ports/{port}/gid_attrs/ndevs/{index}"
    ))
}

/// A port. Each attribute is read when it is asked for, and a number that cannot be is 0.
pub struct Port {
    pub device: String,
    pub number: u8,
}

impl Port {
    pub fn new(device: &str, number: u8) -> Self {
        let device = device.into();
        Self { device, number }
    }

    pub fn all() -> Vec<Self> {
        let mut ports = Vec::new();
        for device in list(DEVICES) {
            let numbers = list(format!("{DEVICES}/{device}/ports"));
            let numbers = numbers.iter().flat_map(|number| number.parse());
            ports.extend(numbers.map(|number| Self::new(&device, number)));
        }
        ports
    }

    fn get(&self, file: &str) -> Option<String> {
        read(format!(
            "{DEVICES}/{}/ports/{}/{file}",
            self.device, self.number
        ))
    }

    fn get_number<T: Default + TryFrom<u32>>(&self, file: &str) -> T {
        let number = self.get(file).and_then(|text| text::number(&text));
        number
            .and_then(|number| number.try_into().ok())
            .unwrap_or_default()
    }

    pub fn is_infiniband(&self) -> bool {
        self.get("link_layer").as_deref() == Some("InfiniBand")
    }

    pub fn is_active(&self) -> bool {
        self.get("state")
            .is_some_and(|state| state.ends_with(" ACTIVE"))
    }

    pub fn lid(&self) -> u16 {
        self.get_number("lid")
    }

    /// Returns the LID and the service level that reach the subnet manager.
    pub fn subnet_manager(&self) -> (u16, u8) {
        (self.get_number("sm_lid"), self.get_number("sm_sl"))
    }

    pub fn gid(&self, index: u8) -> Option<Ipv6Addr> {
        self.get(&format!("gids/{index}"))?.parse().ok()
    }

    pub fn index_of(&self, gid: Ipv6Addr) -> Option<u8> {
        (0..=u8::MAX).find(|&index| self.gid(index) == Some(gid))
    }

    pub fn pkey(&self, index: u16) -> Option<u16> {
        text::number(&self.get(&format!("pkeys/{index}"))?)?
            .try_into()
            .ok()
    }

    /// Returns the index and the P_Key by which it is in a partition, as a full member if it is one.
    pub fn membership(&self, pkey: u16) -> Option<(u16, u16)> {
        const FULL: u16 = 0x8000;
        let mut limited = None;
        // Each entry can take a firmware command, so this stops as soon as it can.
        for (index, own) in (0..).map_while(|index| Some((index, self.pkey(index)?))) {
            if own == pkey | FULL {
                return Some((index, own));
            }
            limited = limited.or((own == pkey & !FULL && own != 0).then_some((index, own)));
        }
        limited
    }

    /// Returns its file in `/dev`.
    pub fn umad(&self) -> Option<PathBuf> {
        let is_ours = |name: &String| {
            let read = |file| read(format!("{UMAD}/{name}/{file}"));
            name.starts_with("umad")
                && read("ibdev").as_ref() == Some(&self.device)
                && read("port") == Some(self.number.to_string())
        };
        Some(Path::new("/dev/infiniband").join(list(UMAD).into_iter().find(is_ours)?))
    }
}
