// SPDX-License-Identifier: GPL-2.0

//! Reading each module that is loaded.

use super::{
    exposition::Metrics,
    failures::{self, Tally},
};
use crate::{
    mad::{
        class,
        kernel::{self as madstat, pairs, Sample},
    },
    prf::entry::STATS,
    snap::kernel::{self as qpsnap, Module},
};
use anyhow::{anyhow, Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::{fs, io::ErrorKind, path::Path};

const PINGD: &str = "/proc/driver/ib_pingd";

/// Adds the metrics of every module. Returns why any that is loaded could not be read.
pub fn add(metrics: &mut Metrics, mut tally: Option<&mut Tally>) -> Vec<String> {
    let mut errors = Vec::new();
    let mut one = |module, file, read: &mut dyn FnMut(&mut Metrics) -> Result<()>| {
        let result = read(metrics);
        // Asked afterwards, as it may have been unloaded meanwhile.
        let loaded = result.is_ok() || Path::new(file).exists();
        let error = result.err().filter(|_| loaded);
        for (name, help, value) in [
            (
                "module_loaded",
                "Whether the kernel module is loaded.",
                loaded,
            ),
            (
                "module_read_error",
                "Whether it is loaded, but could not be read.",
                error.is_some(),
            ),
        ] {
            metrics.add(name, help, &[("module", module)], u8::from(value).into());
        }
        errors.extend(error.map(|error| format!("{error:#}")));
    };
    one("ib_qpsnap", qpsnap::FILE, &mut |metrics| {
        let listing = Module::open()?.read()?;
        failures::add(metrics, &listing, tally.as_deref_mut());
        listing.damage()
    });
    one("ib_madstat", madstat::FILE, &mut |metrics| {
        Sample::read().map(|sample| add_mads(metrics, &sample))
    });
    one("ib_pingd", PINGD, &mut |metrics| {
        add_pingd(metrics, &read(PINGD)?).context(PINGD)
    });
    one("sdpprf", STATS, &mut |metrics| {
        add_ring(metrics, &read(STATS)?).context(STATS)
    });
    errors
}

fn read(file: &'static str) -> Result<String> {
    fs::read_to_string(file).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => anyhow!("only root may read {file}: run with sudo"),
        _ => anyhow!(error).context(file),
    })
}

pub fn add_missed(metrics: &mut Metrics, module: &str, count: u64) {
    let help = "Calls that a module's probes did not see.";
    metrics.add(
        "probes_missed_total",
        help,
        &[("module", module)],
        count as f64,
    );
}

/// Any peer can send any class, so those that no standard gives a use share one label.
fn class_label(number: u8) -> String {
    match class::name(number) {
        "vendor" => format!("vendor_{number:#04x}"),
        name => name.into(),
    }
}

pub fn add_mads(metrics: &mut Metrics, sample: &Sample) {
    let status = &sample.status;
    // What is not being counted is absent, and not zero.
    let umad = !status.umad_unseen();
    let families = [
        (
            "mad_umad_reads_total",
            "MADs and timeouts that processes have read.",
            umad,
        ),
        (
            "mad_umad_writes_total",
            "MADs that processes have written.",
            umad,
        ),
        (
            "mad_received_total",
            "MADs that the port has received.",
            status.core,
        ),
        (
            "mad_sent_total",
            "MADs that the port has sent, retries included.",
            status.core,
        ),
        (
            "mad_timeouts_total",
            "MAD requests that got no response.",
            status.timeouts,
        ),
    ];
    // The classes to alert on start at zero, so that their first events show as an increase.
    let ports = sample.ports.iter();
    let zeros =
        ports.flat_map(|p| [class::CM, class::SA].map(|class| (&p.device, p.port, class, [0; 5])));
    let rows = sample
        .rows
        .iter()
        .map(|r| (&r.device, r.port, r.class, r.counts.into_array()));
    for (device, port, class, counts) in zeros.chain(rows) {
        let (port, class) = (port.to_string(), class_label(class));
        let labels = [
            ("device", device.as_str()),
            ("port", &port),
            ("class", &class),
        ];
        for ((name, help, _), count) in families
            .into_iter()
            .zip(counts)
            .filter(|(family, _)| family.2)
        {
            metrics.add(name, help, &labels, count as f64);
        }
    }
    let help = "MAD events on a port that has no counts.";
    metrics.add("mad_unplaced_total", help, &[], status.unplaced as f64);
    add_missed(metrics, "ib_madstat", status.missed);
}

/// The keys of ib_pingd that are metrics. Others, such as a QP's number, are not.
#[rustfmt::skip]
const PINGD_KEYS: [(&str, &str, &str); 7] = [
    ("requests", "pingd_requests_total", "Requests that reached ib_pingd."),
    ("replies", "pingd_replies_total", "Requests that it answered."),
    ("short", "pingd_short_total", "Requests that it ignored for being too short."),
    ("ignored", "pingd_ignored_total", "MADs that it ignored for needing no answer."),
    ("dropped", "pingd_dropped_total", "Requests that it could not answer."),
    ("echoes", "pingd_echoes_total", "Datagrams that reached its echo QP."),
    ("backlog", "pingd_backlog", "Requests that wait for their answer."),
];

pub fn add_pingd(metrics: &mut Metrics, text: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Port {
        device: String,
        port: u32,
        state: String,
        #[serde(flatten)]
        rest: Map<String, Value>,
    }
    for line in text.lines().filter(|line| line.starts_with("device=")) {
        let line: Port = pairs(line)?;
        let port = line.port.to_string();
        let labels = [("device", line.device.as_str()), ("port", &port)];
        let help = "Whether ib_pingd answers on the port.";
        metrics.add(
            "pingd_serving",
            help,
            &labels,
            u8::from(line.state == "serving").into(),
        );
        let value = |key| line.rest.get(key).and_then(Value::as_f64);
        for (key, name, help) in PINGD_KEYS {
            if let Some(value) = value(key) {
                metrics.add(name, help, &labels, value);
            }
        }
        for reason in ["limited", "unresolved", "busy", "failed"] {
            if let Some(value) = value(reason) {
                let labels = [labels[0], labels[1], ("reason", reason)];
                let help = "Requests that it could not answer, by the reason.";
                metrics.add("pingd_drop_reasons_total", help, &labels, value);
            }
        }
    }
    Ok(())
}

pub fn add_ring(metrics: &mut Metrics, text: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Stats {
        logged: u64,
        lost: u64,
        missed: u64,
    }
    let stats: Stats = pairs(text.lines().next().unwrap_or_default())?;
    metrics.add(
        "ring_events_total",
        "Events logged into the ring.",
        &[],
        stats.logged as f64,
    );
    let help = "Events that the ring no longer holds, or never did.";
    metrics.add("ring_events_lost_total", help, &[], stats.lost as f64);
    add_missed(metrics, "sdpprf", stats.missed);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mad::kernel::tests::SAMPLE;
    use std::collections::HashSet;

    #[test]
    fn classes_have_few_labels() {
        let labels: HashSet<_> = (0..=u8::MAX).map(class_label).collect();
        assert_eq!(labels.len(), 53);
    }

    #[test]
    fn what_is_not_counted_is_absent() {
        let text = |sample: &str| {
            let mut metrics = Metrics::default();
            add_mads(&mut metrics, &Sample::parse(sample).unwrap());
            metrics.to_string()
        };
        let series = r#"mad_timeouts_total{device="rxe0",port="1",class="vendor_0x0a"} 2"#;
        assert!(text(SAMPLE).contains(series));
        assert!(!text(&SAMPLE.replace("timeouts=true", "timeouts=false")).contains("mad_timeouts"));
    }

    #[test]
    fn keys_that_pingd_gains_are_ignored() {
        let mut metrics = Metrics::default();
        let line = "device=\"a\\x22\" port=2 state=taken requests=5 new=word qpn=17 busy=3\n";
        add_pingd(&mut metrics, line).unwrap();
        let text = metrics.to_string();
        let series: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        let expected = [
            r#"rdmadiag_pingd_drop_reasons_total{device="a\"",port="2",reason="busy"} 3"#,
            r#"rdmadiag_pingd_requests_total{device="a\"",port="2"} 5"#,
            r#"rdmadiag_pingd_serving{device="a\"",port="2"} 0"#,
        ];
        assert_eq!(series, expected);
    }
}
