// SPDX-License-Identifier: GPL-2.0

//! What the module's records leave out.

use crate::model::snapshot::{Loss, OwnerLoss, Status};

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Gap {
    Lost {
        device: String,
        loss: Loss,
        count: u64,
    },
    /// Whose part of a device's losses those were.
    Owner(OwnerLoss),
    /// Records of devices that were removed long ago.
    LostWithDevices {
        count: u64,
    },
    NotRecording,
}

/// Returns the gaps, each device's gravest first.
pub fn gaps(status: &Status) -> Vec<Gap> {
    use Loss::*;
    let mut gaps = Vec::new();
    for device in &status.devices {
        for loss in [
            InBurst,
            Overwritten,
            Unrecorded,
            Unchecked,
            Stall,
            Routine,
            Manual,
        ] {
            let count = device.lost(loss);
            if count != 0 {
                let device = device.device.clone();
                gaps.push(Gap::Lost {
                    device,
                    loss,
                    count,
                });
            }
        }
        let owners = status
            .owners
            .iter()
            .filter(|owner| owner.device == device.device);
        gaps.extend(owners.cloned().map(Gap::Owner));
    }
    let count = status.lost_with_devices;
    gaps.extend((count != 0).then_some(Gap::LostWithDevices { count }));
    gaps.extend((status.level == 0).then_some(Gap::NotRecording));
    gaps
}
