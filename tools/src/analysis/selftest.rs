// SPDX-License-Identifier: GPL-2.0

//! Comparing the selftest's records with what libibverbs returned.

use crate::model::{
    selftest::{Adapter, Case, Fault, Observed, Reaction, Side, Trial, RECORD_WITHIN},
    snapshot::{Capability, Class, DeviceStatus, Facts, Record, Status},
};
use serde::Serialize;
use serde_json::{json, Value};

/// Why the selftest would prove nothing, or would do harm.
#[derive(Debug, PartialEq)]
pub enum Obstacle {
    NotRecording,
    NotFollowed,
    /// No back end sees the completions of a process.
    Blind,
    /// Its records would push others out.
    NoRoom {
        needed: u64,
        capacity: u64,
    },
}

/// Returns the device's status, if the cases can run on it.
pub fn admit<'a>(
    device: &str,
    status: &'a Status,
    cases: &[Case],
) -> Result<&'a DeviceStatus, Obstacle> {
    let own = (status.devices.iter()).find(|own| own.present && own.device == device);
    let own = own.ok_or(Obstacle::NotFollowed)?;
    let words = own.capabilities.iter().flat_map(|words| words.split(','));
    let mut capabilities = words.flat_map(str::parse);
    let (needed, capacity) = (2 * cases.len() as u64, status.capacity);
    if status.level == 0 {
        Err(Obstacle::NotRecording)
    } else if !capabilities.any(|one| matches!(one, Capability::Failures | Capability::ErrorCqes)) {
        Err(Obstacle::Blind)
    } else if own.records + needed > capacity {
        Err(Obstacle::NoRoom { needed, capacity })
    } else {
        Ok(own)
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Match,
    Mismatch,
    /// The device lacks the operation, or did not fail it.
    Untested,
}

/// A field in which a record is wrong.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub field: &'static str,
    pub expected: Value,
    pub recorded: Value,
}

/// One end of one case.
pub struct Row<'a> {
    pub case: Case,
    pub side: Side,
    pub observed: Option<&'a Observed>,
    pub record: Option<&'a Facts>,
    pub differences: Vec<Difference>,
    pub verdict: Verdict,
}

pub struct Report<'a> {
    pub adapter: &'a Adapter,
    pub kernel: String,
    pub recorder: &'a DeviceStatus,
    pub missed_probes: u64,
    pub rows: Vec<Row<'a>>,
}

impl Report<'_> {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.rows
            .iter()
            .filter(|row| row.verdict == verdict)
            .count()
    }
}

fn differences(trial: &Trial, seen: &Observed, records: &[&Facts]) -> Vec<Difference> {
    let mut found = Vec::new();
    let mut compare = |field, expected: Value, recorded: Value| {
        if expected != recorded {
            found.push(Difference {
                field,
                expected,
                recorded,
            });
        }
    };
    compare(
        "records",
        json!(usize::from(seen.has_failed())),
        json!(records.len()),
    );
    let Some(facts) = records.first().filter(|_| seen.has_failed()) else {
        return found;
    };
    compare("type", json!(seen.kind), json!(facts.kind));
    if seen.dest_qpn.is_some() {
        compare("dest_qpn", json!(seen.dest_qpn), json!(facts.dest_qpn));
    }
    if seen.event.is_some() {
        compare("event", json!(seen.event), json!(facts.outcome.event));
    }
    // A software driver can know of an error that it shows its owner only as a flush.
    let error = facts.first_error.as_ref().filter(|error| !error.hidden);
    let status = seen.first_error.as_ref().map(|error| error.status);
    compare(
        "status",
        json!(status),
        json!(error.map(|error| error.status)),
    );
    if let Some((theirs, ours)) = seen.first_error.as_ref().zip(error) {
        let (posted, request) = (&theirs.request, &ours.request);
        compare("opcode", json!(posted.opcode), json!(request.opcode));
        compare("length", json!(posted.length), json!(request.length));
        compare(
            "remote_addr",
            json!(posted.remote_addr),
            json!(request.remote_addr),
        );
        if facts.sees(Capability::ErrorCqes) {
            let side = if posted.is_receive() {
                Side::Responder
            } else {
                Side::Requester
            };
            compare("side", json!(side.to_string()), json!(ours.side));
            compare(
                "vendor_err",
                json!(theirs.vendor_err),
                json!(ours.vendor_error),
            );
        } else {
            compare("wr_id", json!(posted.wr_id), json!(request.wr_id));
        }
    }
    if trial.case.reaction == Reaction::Stay {
        compare(
            "flushed",
            json!(seen.flushed.len()),
            json!(facts.outcome.flushed),
        );
        let delay_ns = facts.time_ns.saturating_sub(trial.completed_ns);
        let in_time = u128::from(delay_ns) <= RECORD_WITHIN.as_nanos();
        compare("in_time", json!(true), json!(in_time));
    }
    found
}

/// Returns two rows for each trial.
pub fn judge<'a>(trials: &'a [Trial], device: &str, records: &'a [Record]) -> Vec<Row<'a>> {
    let row = |trial: &'a Trial, index: usize, side| {
        let observed = trial.ends.as_ref().map(|ends| &ends[index]);
        let is_own = |facts: &&Facts| {
            let created = facts.owner.created_ns;
            let of = |seen: &Observed| {
                facts.qpn == seen.qpn && created.is_some_and(|ns| seen.lifetime_ns.contains(&ns))
            };
            facts.device == device && facts.class == Class::Failure && observed.is_some_and(of)
        };
        let own = Vec::from_iter(records.iter().map(|record| &record.facts).filter(is_own));
        let differences = observed.map_or(Vec::new(), |seen| differences(trial, seen, &own));
        let provoked = trial.ends.iter().flatten().any(Observed::has_failed);
        let verdict = if !differences.is_empty() {
            Verdict::Mismatch
        } else if provoked || trial.case.fault == Fault::Healthy {
            Verdict::Match
        } else {
            Verdict::Untested
        };
        Row {
            case: trial.case,
            side,
            observed,
            record: own.first().copied(),
            differences,
            verdict,
        }
    };
    let both = |trial| {
        [
            row(trial, 0, Side::Requester),
            row(trial, 1, Side::Responder),
        ]
    };
    trials.iter().flat_map(both).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        selftest::{ErrorCompletion, Posted},
        verbs::{Opcode, QpType, WcStatus},
    };

    fn trial(fails: bool) -> Trial {
        let end = |qpn| Observed {
            kind: QpType::Rc,
            qpn,
            dest_qpn: Some(3 - qpn),
            lifetime_ns: 100..=200,
            first_error: (fails && qpn == 1).then_some(ErrorCompletion {
                status: 12,
                name: WcStatus::RetryExcErr,
                vendor_err: 0x81,
                request: Posted {
                    wr_id: 2,
                    opcode: Opcode::RdmaWrite,
                    length: 200,
                    remote_addr: Some(64),
                },
            }),
            flushed: Vec::new(),
            event: None,
        };
        Trial {
            case: Case {
                fault: Fault::PeerGone,
                reaction: Reaction::Stay,
            },
            completed_ns: 150,
            ends: Some([end(1), end(2)]),
        }
    }

    /// Returns the fields that are found wrong in a true record with one change, and the verdicts.
    fn judged(fails: bool, pointer: &str, value: Value) -> (Vec<&'static str>, Vec<Verdict>) {
        let mut fields = json!({
            "id": 1, "device": "mlx5_0", "qpn": 1, "dest_qpn": 2, "type": "RC", "user": true,
            "comm": "", "class": "failure", "trigger": "completion", "time_ns": 160, "wall_ns": 0,
            "driver": "", "backend": "mlx5", "capabilities": "error_cqes", "polls_watched": false,
            "iwarp": false, "owner": { "created_ns": 110 }, "outcome": { "flushed": 0 },
            "first_error": {
                "status": 12, "name": "RETRY_EXC_ERR", "vendor_error": 0x81, "side": "requester",
                "opcode": "RDMA_WRITE", "length": 200, "remote_addr": 64,
            },
        });
        *fields.pointer_mut(pointer).unwrap() = value;
        let records = [Record::new(
            &fields,
            serde_json::from_value(fields.clone()).unwrap(),
        )];
        let trials = [trial(fails)];
        let rows = judge(&trials, "mlx5_0", &records);
        let wrong = rows.iter().flat_map(|row| &row.differences);
        (
            wrong.map(|difference| difference.field).collect(),
            rows.iter().map(|row| row.verdict).collect(),
        )
    }

    #[test]
    fn each_wrong_field_is_a_mismatch() {
        assert_eq!(
            judged(true, "/id", json!(1)),
            (vec![], vec![Verdict::Match; 2])
        );
        for (pointer, value, field) in [
            ("/first_error/status", json!(13), "status"),
            ("/first_error", Value::Null, "status"),
            ("/first_error/vendor_error", Value::Null, "vendor_err"),
            ("/first_error/side", json!("responder"), "side"),
            ("/first_error/opcode", json!("SEND"), "opcode"),
            ("/first_error/length", Value::Null, "length"),
            ("/first_error/remote_addr", json!(0), "remote_addr"),
            ("/dest_qpn", json!(9), "dest_qpn"),
            ("/outcome/flushed", json!(1), "flushed"),
            ("/time_ns", json!(2_000_000_000), "in_time"),
            ("/owner/created_ns", json!(99), "records"),
        ] {
            let expected = (vec![field], vec![Verdict::Mismatch, Verdict::Match]);
            assert_eq!(judged(true, pointer, value), expected);
        }
    }

    #[test]
    fn a_fault_that_the_device_let_pass_is_no_match() {
        assert_eq!(judged(false, "/qpn", json!(9)).1, [Verdict::Untested; 2]);
        assert_eq!(judged(false, "/qpn", json!(1)).0, ["records"]);
    }
}
