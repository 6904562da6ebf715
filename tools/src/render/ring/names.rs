// SPDX-License-Identifier: GPL-2.0

//! The names of tracks, which tables and traces share.

use crate::analysis::ring::Owner;

pub fn track_name(owner: &Owner) -> String {
    match owner {
        Owner::Qp {
            device,
            qpn,
            life: 1,
        } => format!("{device} qp {qpn}"),
        Owner::Qp { device, qpn, life } => format!("{device} qp {qpn} #{life}"),
        Owner::Socket(ports) => format!("socket {ports}"),
        Owner::Device(device) => device.clone(),
        Owner::Connections => "cm".into(),
        Owner::Other => "other".into(),
    }
}
