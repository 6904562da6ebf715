// SPDX-License-Identifier: GPL-2.0

//! The selftest's table and JSON. Neither names the host or holds one of its addresses.

use super::{
    terminal::{json, say},
    words::optional,
};
use crate::{
    analysis::{
        selftest::{Obstacle, Report, Row, Verdict},
        snapshot::cause,
    },
    model::selftest::Observed,
};
use anyhow::Result;
use serde_json::{json, Value};
use std::io::Write;

pub fn obstacle(device: &str, obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::NotRecording => "nothing is being recorded: run rdmadiag snap level 1".into(),
        Obstacle::NotFollowed => format!("ib_qpsnap does not follow {device}: see dmesg"),
        Obstacle::Blind => format!(
            "no back end sees the completions of a process on {device}, so there is nothing \
             to compare: see rdmadiag snap status"
        ),
        Obstacle::NoRoom { needed, capacity } => format!(
            "the selftest needs room for {needed} of the {capacity} records of {device}: save them \
             with rdmadiag snap list --json, and run rdmadiag snap clear"
        ),
    }
}

fn returned(seen: &Observed) -> String {
    match (&seen.first_error, &seen.event) {
        (Some(error), _) => format!("{} {:#04x}", error.name, error.vendor_err),
        (_, Some(event)) => format!("event {event}"),
        _ if seen.has_failed() => "flushes".into(),
        _ => "-".into(),
    }
}

fn row_json(row: &Row) -> Value {
    json!({
        "case": row.case.fault.to_string(),
        "then": row.case.reaction.to_string(),
        "side": row.side.to_string(),
        "verdict": row.verdict,
        "libibverbs": row.observed.map(|seen| json!({
            "qpn": seen.qpn,
            "first_error": seen.first_error,
            "event": seen.event,
            "flushed": seen.flushed.len(),
        })),
        "record": row.record.map(|facts| facts.id),
        "cause": row.record.map(cause),
        "differences": row.differences,
    })
}

fn table(out: &mut impl Write, rows: &[Row]) -> Result<()> {
    let mut line = |[case, then, side, returned, record, result]: [&str; 6]| {
        say(
            out,
            &format!("{case:19} {then:7} {side:9} {returned:22} {record:24} {result}"),
        )
    };
    line(["CASE", "THEN", "END", "LIBIBVERBS", "RECORD", "RESULT"])?;
    for row in rows {
        let wrong = row.differences.iter().map(|difference| {
            let (field, recorded) = (difference.field, &difference.recorded);
            format!("; {field} is {recorded}, not {}", difference.expected)
        });
        let cause = row.record.map(|facts| cause(facts).to_string());
        line([
            &row.case.fault.to_string(),
            &row.case.reaction.to_string(),
            &row.side.to_string(),
            &row.observed.map_or("not supported".into(), returned),
            cause.as_deref().unwrap_or("-"),
            &format!("{}{}", row.verdict, String::from_iter(wrong)),
        ])?;
    }
    Ok(())
}

pub fn write(out: &mut impl Write, report: &Report, in_json: bool) -> Result<()> {
    let (adapter, recorder) = (report.adapter, report.recorder);
    let release = env!("CARGO_PKG_VERSION");
    let [matched, mismatched, untested] =
        [Verdict::Match, Verdict::Mismatch, Verdict::Untested].map(|verdict| report.count(verdict));
    if in_json {
        let all = json!({
            "format": "rdmadiag-selftest",
            "version": 1,
            "rdmadiag": release,
            "kernel": report.kernel,
            "adapter": adapter,
            "driver": recorder.driver,
            "backend": recorder.backend,
            "missed_probes": report.missed_probes,
            "matched": matched,
            "mismatched": mismatched,
            "untested": untested,
            "rows": Vec::from_iter(report.rows.iter().map(row_json)),
        });
        return json(out, &all);
    }
    say(out, &format!("rdmadiag {release}, Linux {}", report.kernel))?;
    let line = format!(
        "{} port {}, {}: driver {}, back end {}, part {:#x}:{:#x}{}",
        adapter.device,
        adapter.port,
        if adapter.infiniband {
            "InfiniBand"
        } else {
            "RoCE"
        },
        recorder.driver,
        recorder.backend,
        adapter.vendor_id,
        adapter.part_id,
        optional(", firmware ", adapter.firmware.as_ref(), ""),
    );
    say(out, &line)?;
    writeln!(out)?;
    table(out, &report.rows)?;
    let missed = report.missed_probes;
    Ok(writeln!(
        out,
        "\n{matched} match, {mismatched} do not, {untested} untested; {missed} probes missed"
    )?)
}
