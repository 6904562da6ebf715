// SPDX-License-Identifier: GPL-2.0

//! Which modules are loaded, and the counters of ib_pingd and of the ring.

use super::exposition::Metrics;
use crate::{
    model::counters::{AgentState, PingdPort, RingCounters},
    source::modules::Modules,
};

pub fn add(metrics: &mut Metrics, modules: &Modules) {
    for state in &modules.states {
        let labels = [("module", state.name)];
        let help = "Whether the kernel module is loaded.";
        metrics.add("module_loaded", help, &labels, state.loaded.into());
        let (help, failed) = (
            "Whether it is loaded, but could not be read.",
            state.error.is_some(),
        );
        metrics.add("module_read_error", help, &labels, failed.into());
    }
    for port in &modules.pingd {
        add_pingd(metrics, port);
    }
    if let Some(stats) = &modules.ring {
        add_ring(metrics, stats);
    }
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

fn add_pingd(metrics: &mut Metrics, port: &PingdPort) {
    let number = port.port.to_string();
    let labels = [("device", port.device.as_str()), ("port", &number)];
    let (help, serving) = (
        "Whether ib_pingd answers on the port.",
        port.state == AgentState::Serving,
    );
    metrics.add("pingd_serving", help, &labels, serving.into());

    #[rustfmt::skip]
    let counters = [
        (port.requests, "pingd_requests_total", "Requests that reached ib_pingd."),
        (port.replies, "pingd_replies_total", "Requests that it answered."),
        (port.short, "pingd_short_total", "Requests that it ignored for being too short."),
        (port.ignored, "pingd_ignored_total", "MADs that it ignored for needing no answer."),
        (port.dropped, "pingd_dropped_total", "Requests that it could not answer."),
        (port.echoes, "pingd_echoes_total", "Datagrams that reached its echo QP."),
        (port.backlog, "pingd_backlog", "Requests that wait for their answer."),
    ];
    for (count, name, help) in counters {
        if let Some(count) = count {
            metrics.add(name, help, &labels, count as f64);
        }
    }
    for (count, reason) in [
        (port.limited, "limited"),
        (port.unresolved, "unresolved"),
        (port.busy, "busy"),
        (port.failed, "failed"),
    ] {
        if let Some(count) = count {
            let labels = [labels[0], labels[1], ("reason", reason)];
            let help = "Requests that it could not answer, by the reason.";
            metrics.add("pingd_drop_reasons_total", help, &labels, count as f64);
        }
    }
}

fn add_ring(metrics: &mut Metrics, stats: &RingCounters) {
    let help = "Events logged into the ring.";
    metrics.add("ring_events_total", help, &[], stats.logged as f64);
    let help = "Events that the ring no longer holds, or never did.";
    metrics.add("ring_events_lost_total", help, &[], stats.lost as f64);
    add_missed(metrics, "sdpprf", stats.missed);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::modules::parse_pingd;

    #[test]
    fn keys_that_pingd_gains_are_ignored() {
        let mut metrics = Metrics::default();
        let line = "device=\"a\\x22\" port=2 state=taken requests=5 new=word qpn=17 busy=3\n";
        add_pingd(&mut metrics, &parse_pingd(line).unwrap()[0]);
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
