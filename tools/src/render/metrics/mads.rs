// SPDX-License-Identifier: GPL-2.0

//! The metrics of ib_madstat.

use super::{exposition::Metrics, modules::add_missed};
use crate::model::mad::{class, Sample};

/// Any peer can send any class, so those that no standard gives a use share one label.
fn class_label(number: u8) -> String {
    match class::name(number) {
        "vendor" => format!("vendor_{number:#04x}"),
        name => name.into(),
    }
}

pub fn add(metrics: &mut Metrics, sample: &Sample) {
    let status = &sample.status;
    // What is not being counted is absent, and not zero.
    let umad = !sample.umad_unseen();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::mad::{parse, tests::SAMPLE};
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
            add(&mut metrics, &parse(sample).unwrap());
            metrics.to_string()
        };
        let series = r#"mad_timeouts_total{device="rxe0",port="1",class="vendor_0x0a"} 2"#;
        assert!(text(SAMPLE).contains(series));
        assert!(!text(&SAMPLE.replace("timeouts=true", "timeouts=false")).contains("mad_timeouts"));
    }
}
