// SPDX-License-Identifier: GPL-2.0

//! A set of metrics, in Prometheus's text format and as JSON.

use crate::render::terminal::printable;
use serde_json::{json, Map, Value};
use std::{collections::BTreeMap, fmt};

const PREFIX: &str = "rdmadiag_";
/// The most series of one metric. Any more are dropped, and counted.
const MAX_SERIES: usize = 4096;

type Labels = Vec<(&'static str, String)>;

struct Family {
    help: &'static str,
    series: BTreeMap<Labels, f64>,
}

/// A metric whose name ends in `_total` is a counter, and any other a gauge.
#[derive(Default)]
pub struct Metrics {
    families: BTreeMap<&'static str, Family>,
    dropped: u64,
}

fn kind(name: &str) -> &'static str {
    match name.ends_with("_total") {
        true => "counter",
        false => "gauge",
    }
}

impl Metrics {
    /// Adds to a series. Prometheus would refuse two with the same labels.
    pub fn add(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: &[(&'static str, &str)],
        value: f64,
    ) {
        let series = BTreeMap::new();
        let series = &mut self
            .families
            .entry(name)
            .or_insert(Family { help, series })
            .series;
        let labels = labels
            .iter()
            .map(|&(key, text)| (key, printable(text)))
            .collect();
        if series.len() < MAX_SERIES || series.contains_key(&labels) {
            *series.entry(labels).or_default() += value;
        } else {
            self.dropped += 1;
        }
    }

    /// Adds the metric that says how many series did not fit.
    pub fn finish(mut self) -> Self {
        let help = "Series that were left out, since their metric had too many.";
        self.add("series_dropped", help, &[], self.dropped as f64);
        self
    }

    pub fn to_json(&self) -> Value {
        let sample = |(labels, value): (&Labels, &f64)| {
            let labels = labels
                .iter()
                .map(|(key, text)| (key.to_string(), json!(text)));
            json!({ "labels": labels.collect::<Map<_, _>>(), "value": value })
        };
        let families = self.families.iter().map(|(name, family)| {
            json!({
                "name": format!("{PREFIX}{name}"),
                "type": kind(name),
                "help": family.help,
                "samples": family.series.iter().map(sample).collect::<Value>(),
            })
        });
        families.collect()
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, family) in &self.families {
            writeln!(f, "# HELP {PREFIX}{name} {}", family.help)?;
            writeln!(f, "# TYPE {PREFIX}{name} {}", kind(name))?;
            for (labels, value) in &family.series {
                write!(f, "{PREFIX}{name}")?;
                for (index, (key, text)) in labels.iter().enumerate() {
                    // `printable` has left no line break.
                    let text = text.replace('\\', r"\\").replace('"', r#"\""#);
                    write!(f, "{}{key}=\"{text}\"", if index == 0 { '{' } else { ',' })?;
                }
                writeln!(f, "{} {value}", if labels.is_empty() { "" } else { "}" })?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_stay_text_and_equal_series_add_up() {
        let mut metrics = Metrics::default();
        for value in [1.0, 2.5] {
            metrics.add(
                "x_total",
                "Help.",
                &[("a", "q\"} 1\n\\"), ("b", "é")],
                value,
            );
        }
        let expected = r#"# HELP rdmadiag_x_total Help.
# TYPE rdmadiag_x_total counter
rdmadiag_x_total{a="q\"} 1\\n\\",b="é"} 3.5
"#;
        assert_eq!(metrics.to_string(), expected);
        assert_eq!(metrics.to_json()[0]["samples"][0]["labels"]["b"], "é");
    }

    #[test]
    fn series_are_bounded() {
        let mut metrics = Metrics::default();
        for n in 0..MAX_SERIES + 7 {
            metrics.add("x", "Help.", &[("n", &n.to_string())], 1.0);
        }
        let text = metrics.finish().to_string();
        assert_eq!(text.matches("\nrdmadiag_x{").count(), MAX_SERIES);
        assert!(text.contains("\nrdmadiag_series_dropped 7\n"));
    }
}
