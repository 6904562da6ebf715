// SPDX-License-Identifier: GPL-2.0

//! What `report` prints once the bundle is written.

use super::manifest::gap_line;
use crate::{
    model::bundle::format::{Item, Manifest, Outcome},
    render::{
        terminal::{self, printable},
        words,
    },
};
use anyhow::Result;
use serde_json::json;
use std::io::Write;

pub fn summary(out: &mut impl Write, path: &str, manifest: &Manifest, json: bool) -> Result<()> {
    let files = manifest.items.iter().filter(|item| item.path.is_some());
    let gaps: Vec<&Item> = manifest.gaps().collect();
    if json {
        let summary = json!({
            "file": path,
            "host": manifest.host,
            "files": files.count(),
            "keys_masked": manifest.keys_masked,
            "gaps": gaps,
        });
        return terminal::json(out, &summary);
    }
    let keys = match manifest.keys_masked {
        true => "memory keys are masked",
        false => "it holds memory keys, so keep it private",
    };
    let files = words::count(files.count() as u64, "file");
    writeln!(out, "Wrote {} with {files}; {keys}.", printable(path))?;
    if !gaps.is_empty() {
        writeln!(out, "Not collected, or not in full:")?;
    }
    for gap in &gaps {
        writeln!(out, "  {}", printable(&gap_line(gap)))?;
    }
    let unreadable = gaps.iter().any(|gap| gap.status == Outcome::Unreadable);
    if unreadable && !rustix::process::geteuid().is_root() {
        writeln!(out, "Much of that is for root only: run with sudo.")?;
    }
    Ok(())
}
