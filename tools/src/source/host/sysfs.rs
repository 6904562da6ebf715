// SPDX-License-Identifier: GPL-2.0

//! The attributes of every device and port, whatever its link layer.

use super::{
    collection::Collection,
    mask::Rule,
    reader::{Kind, Mode, Reader},
};
use crate::model::bundle::{
    collected::Gap,
    format::{self, port_attribute, Attributes, Devices},
};
use std::time::Duration;

pub const CLASS: &str = "/sys/class/infiniband";
pub const ATTRIBUTE: Mode = Mode::Head(64 << 10);
pub const ATTRIBUTE_TIME: Duration = Duration::from_secs(5);
const MAX_DEPTH: usize = 5;
/// What the bus knows of the adapter, where there is one.
const OF_BUS: [&str; 5] = [
    "vendor",
    "device",
    "numa_node",
    "current_link_speed",
    "current_link_width",
];

/// The counters of a folder share a lock, and a device's folders share its firmware. So after this
/// many reads have hung the rest would too, and each would leave a process behind.
const HANGS_IN_FOLDER: u32 = 2;
const HANGS_IN_DEVICE: u32 = 5;
/// Tables of GIDs and P_Keys have hundreds of slots, and fill from the start. So many empty ones in
/// a row end a brief walk.
const EMPTY_RUN: u32 = 32;

struct Walk<'a, 'b> {
    collection: &'a mut Collection,
    reader: &'a mut Reader<'b>,
    root: String,
    attributes: Attributes,
    hangs: u32,
    brief: bool,
}

impl Walk<'_, '_> {
    fn attribute(&mut self, path: String) {
        let source = format!("{}/{path}", self.root);
        let capture = self.reader.read_within(&source, ATTRIBUTE, ATTRIBUTE_TIME);
        if let Some(bytes) = capture.bytes {
            let value = String::from_utf8_lossy(bytes.trim_ascii_end());
            if !is_empty_slot(&path, &value) {
                self.attributes.insert(path, value.into());
            }
        }
        if let Some(gap) = capture.gap.filter(|gap| !matches!(gap, Gap::NoSuchFile)) {
            self.hangs += u32::from(matches!(gap, Gap::TimedOut(_)));
            self.collection.add_gap(&source, gap);
        }
    }

    /// `folder` is empty, or ends in a slash.
    fn folder(&mut self, folder: &str, depth: usize) {
        let source = format!("{}/{folder}", self.root);
        let (mut names, gap) = self.reader.list(&source);
        if let Some(gap) = gap {
            self.collection.add_gap(&source, gap);
        }
        let slots = self.brief && (folder.ends_with("/gids/") || folder.ends_with("/pkeys/"));
        if slots {
            names.sort_by_key(|(name, _)| name.parse::<u32>().ok());
        }
        let (hangs_before, mut empty) = (self.hangs, 0);
        for (name, _) in names.iter().filter(|(_, kind)| *kind == Kind::File) {
            if self.hangs - hangs_before >= HANGS_IN_FOLDER || self.hangs >= HANGS_IN_DEVICE {
                self.collection
                    .add_gap(&source, Gap::AfterHangs(name.clone()));
                break;
            }
            if name == "uevent" || name.ends_with("_bin") {
                continue;
            }
            self.attribute(format!("{folder}{name}"));
            // These fail for a slot that is empty, and most are.
            let port = folder.strip_suffix("gids/");
            let used = self.attributes.contains_key(&format!("{folder}{name}"));
            empty = if used { 0 } else { empty + 1 };
            if slots && empty >= EMPTY_RUN {
                break;
            }
            if let Some(port) = port.filter(|port| used && self.is_ethernet(port)) {
                self.attribute(format!("{port}gid_attrs/types/{name}"));
                self.attribute(format!("{port}gid_attrs/ndevs/{name}"));
            }
        }
        let mut folders: Vec<_> = names.iter().filter(|name| name.1 == Kind::Folder).collect();
        // Counters ask the firmware, so they are the likeliest to hang.
        folders.sort_by_key(|(name, _)| name.ends_with("counters"));
        for (name, _) in folders {
            if depth < MAX_DEPTH && name != "power" && name != "gid_attrs" {
                self.folder(&format!("{folder}{name}/"), depth + 1);
            }
        }
    }

    fn is_ethernet(&self, port: &str) -> bool {
        let layer = self.attributes.get(&format!("{port}link_layer"));
        layer.is_none_or(|layer| layer != "InfiniBand")
    }
}

fn is_empty_slot(path: &str, value: &str) -> bool {
    match port_attribute(path).and_then(|(_, rest)| rest.split_once('/')) {
        // On InfiniBand an unused slot still has the subnet's prefix.
        Some(("gids", _)) => {
            value.ends_with(":0000:0000:0000:0000")
                && (value.starts_with("0000:") || value.starts_with("fe80:"))
        }
        Some(("pkeys", _)) => value == "0x0000",
        _ => false,
    }
}

pub fn collect(
    collection: &mut Collection,
    reader: &mut Reader,
    brief: bool,
    gid_table: impl Fn(&Devices) -> String,
) -> Devices {
    let (names, gap) = reader.list(CLASS);
    match gap {
        Some(Gap::NoSuchFile) => collection.add_gap(CLASS, Gap::NoRdmaCore),
        Some(gap) => collection.add_gap(CLASS, gap),
        None => {}
    }
    let mut devices = Devices::new();
    for (name, _) in names {
        let mut walk = Walk {
            collection,
            reader,
            root: format!("{CLASS}/{name}"),
            attributes: Attributes::new(),
            hangs: 0,
            brief,
        };
        for file in OF_BUS {
            walk.attribute(format!("device/{file}"));
        }
        walk.folder("", 0);
        devices.insert(name, walk.attributes);
    }
    let json = serde_json::to_vec_pretty(&devices).unwrap_or_default();
    collection.add(CLASS, format::DEVICES, json.into(), Rule::None);
    let table = gid_table(&devices).into_bytes();
    collection.add(CLASS, format::GID_TABLE, table.into(), Rule::None);
    devices
}
