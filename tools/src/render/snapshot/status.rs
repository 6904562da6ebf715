// SPDX-License-Identifier: GPL-2.0

//! The module's settings, and what it has lost.

use super::{json::Versioned, phrases::when};
use crate::{
    analysis::snapshot::{gaps, Gap},
    model::snapshot::{Loss, OwnerLoss, Status},
    render::{
        terminal::{json, say},
        words::count,
    },
};
use anyhow::Result;
use std::io::Write;

pub fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Lost {
            device,
            loss,
            count,
        } => {
            let what = match loss {
                Loss::InBurst => {
                    "failures that came after their burst had filled its share of the ring"
                }
                Loss::Overwritten => "older failures that gave way to newer ones",
                Loss::Unrecorded => "records for which there was no memory or no room to wait",
                Loss::Unchecked => "QPs that were destroyed before their state could be checked",
                Loss::Routine => "level 2 records that had to give way",
                Loss::Manual => "snapshots on request that gave way to newer ones",
                Loss::Stall => "records of hangs that gave way to newer ones",
            };
            format!("{device} lost {count}: {what}")
        }
        Gap::Owner(owner) => {
            let OwnerLoss {
                device, lost, comm, ..
            } = owner;
            let who = match (owner.uid, &owner.cgroup, owner.pid) {
                (Some(uid), Some(cgroup), Some(pid)) => {
                    format!("user {uid} in cgroup {cgroup}, the last to {comm} (pid {pid})")
                }
                _ => format!("the module {comm}"),
            };
            format!("of those on {device}, {lost} belonged to {who}")
        }
        Gap::LostWithDevices { count } => format!("lost {count}: records of devices long gone"),
        Gap::NotRecording => "nothing is being recorded: run rdmadiag snap level 1".into(),
    }
}

pub fn status(out: &mut impl Write, status: &Status, in_json: bool) -> Result<()> {
    if in_json {
        return json(out, &Versioned::from(status));
    }
    writeln!(
        out,
        "Level {}; room for {} records a device; {} probes missed",
        status.level, status.capacity, status.missed_probes
    )?;
    for device in &status.devices {
        let line = format!(
            "{}{}: {}; driver {}, back end {}{}",
            device.device,
            when(!device.present, " (gone)"),
            count(device.records, "record"),
            device.driver,
            device.backend,
            when(device.polls_watched, ", kernel completions watched"),
        );
        say(out, &line)?;
    }
    for each in gaps(status) {
        say(out, &gap(&each))?;
    }
    Ok(())
}

pub fn cleared(out: &mut impl Write, records: u64, in_json: bool) -> Result<()> {
    match in_json {
        true => json(out, &serde_json::json!({ "cleared": records })),
        false => Ok(writeln!(out, "Cleared {}.", count(records, "record"))?),
    }
}
