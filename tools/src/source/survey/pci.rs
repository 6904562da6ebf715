// SPDX-License-Identifier: GPL-2.0

//! An adapter's PCIe link, and the switches above it.

use crate::{model::survey::Pci, source::ports::read};
use std::{fs, iter::successors, path::Path};

const EXTENDED_CAPABILITIES: usize = 0x100;
const ACS: u32 = 0x000d;
/// In the word after its header: the controls that send peers' requests and completions upstream.
const REDIRECTS: u32 = (0x4 | 0x8) << 16;

/// Returns `None` if the extended configuration space cannot be read, as without root.
fn redirects(bridge: &Path) -> Option<bool> {
    let config = fs::read(bridge.join("config")).ok()?;
    let word = |at: usize| Some(u32::from_le_bytes(*config.get(at..)?.first_chunk()?));
    word(EXTENDED_CAPABILITIES)?;
    let next = |&at: &usize| Some(word(at)? as usize >> 20).filter(|&n| n >= EXTENDED_CAPABILITIES);
    // The list may be a circle.
    let mut capabilities = successors(Some(EXTENDED_CAPABILITIES), next).take(1024);
    let acs = capabilities.find(|&at| word(at).is_some_and(|header| header & 0xffff == ACS));
    Some(
        acs.and_then(|at| word(at + 4))
            .is_some_and(|controls| controls & REDIRECTS != 0),
    )
}

pub(super) fn place(root: &Path, device: &str) -> Option<Pci> {
    let link = root
        .join("sys/class/infiniband")
        .join(device)
        .join("device");
    let folder = fs::canonicalize(link).ok()?;
    let is_function = |folder: &&Path| folder.join("config").exists();
    let name = |folder: &Path| Some(folder.file_name()?.to_string_lossy().into_owned());
    let mut above = Vec::from_iter(folder.ancestors().take_while(is_function));
    // The last is the root port, through which traffic between peers goes in any case.
    above.pop()?;
    // A virtual function has no link of its own, and says 0, 255 or "Unknown".
    let number = |file: String| {
        let value: f32 = read(folder.join(file))?.split(' ').next()?.parse().ok()?;
        (value > 0.0 && value < 255.0).then_some(value)
    };
    let both = |what| {
        Some([
            number(format!("current_{what}"))?,
            number(format!("max_{what}"))?,
        ])
    };
    Some(Pci {
        address: name(&folder)?,
        width: both("link_width"),
        speed: both("link_speed"),
        switches: (above.into_iter().skip(1))
            .filter_map(|bridge| Some((name(bridge)?, redirects(bridge))))
            .collect(),
    })
}
