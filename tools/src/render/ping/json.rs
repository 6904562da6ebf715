// SPDX-License-Identifier: GPL-2.0

//! Reports as JSON. What is null was not found out.

use super::finding::finding;
use crate::analysis::ping::Report;
use serde_json::{json, Value};

/// `sweep` says that a sweep was asked for.
pub fn json(report: &Report, sweep: bool) -> Value {
    let probe = &report.probe;
    let (path, summary, sizes) = (probe.path.as_ref(), &probe.summary, probe.sizes);
    let flow = path.map_or(probe.flow, |path| path.flow);
    let mut object = json!({
        "target": probe.target,
        "address": path.map(|path| path.destination.to_string()),
        "source": path.map(|path| path.source.to_string()),
        "device": path.map(|path| &path.device),
        "port": path.map(|path| path.port),
        "gid_index": path.and_then(|path| Some(path.global?.gid_index)),
        "lid": path.and_then(|path| path.lid),
        "pkey": path.and_then(|path| path.pkey),
        "traffic_class": flow.traffic_class,
        "flow_label": flow.flow_label,
        "service_level": flow.service_level,
        "outcome": report.outcome.name(),
        "name": summary.name,
        "sent": summary.sent,
        "received": summary.received,
        "rtt_us": summary.rtt_us,
        "refused": summary.refused,
        "mad_status": summary.last_refusal.map(|refusal| refusal.status),
        "refused_rtt_us": summary.refused_rtt_us,
        "late": summary.late,
        "duplicates": summary.duplicates,
        "ignored": summary.ignored,
    });
    if sweep || probe.like.is_some() {
        object["largest_ok"] = json!(sizes.map(|sizes| sizes.largest_ok));
        object["largest_mtu"] = json!(sizes.and_then(|sizes| sizes.largest_mtu()));
        object["port_mtu"] = json!(sizes.map(|sizes| sizes.port_mtu));
        object["peer_mtu"] = json!(sizes.map(|sizes| sizes.peer_mtu));
        object["lost_on"] = json!(sizes.and_then(|sizes| sizes.lost_on));
    }
    if let Some(like) = &probe.like {
        object["like"] = json!({
            "snapshot": like.snapshot,
            "mtu": like.mtu,
            "works": report.qp_path_works,
            "default_passes": like.default_passes,
        });
    }
    if !probe.classes.is_empty() {
        let class = |&(class, passes)| json!({"traffic_class": class, "passes": passes});
        object["classes"] = probe.classes.iter().map(class).collect();
    }
    object["explanation"] = json!(report.finding.as_ref().map(finding));
    object
}
