// SPDX-License-Identifier: GPL-2.0

//! The order in which the cases run.

use super::{connection::Connection, loopback::Loopback};
use crate::model::selftest::{Case, Reaction, Trial, PROCESS_NAME, RECORD_WITHIN};
use anyhow::{Context, Result};
use std::{fs, thread};

/// Runs the cases, and returns their trials in the same order.
///
/// Those that stay run last, and wait together.
pub fn run(loopback: &Loopback, cases: &[Case]) -> Result<Vec<Trial>> {
    fs::write("/proc/self/comm", PROCESS_NAME).context("cannot rename the process")?;
    let (mut trials, mut staying) = (Vec::new(), Vec::new());
    let mut order = cases.to_vec();
    order.sort_by_key(|case| case.reaction == Reaction::Stay);
    for case in order {
        let in_case = || format!("{}, case {}", loopback.adapter.device, case.fault);
        match Connection::provoke(loopback, case).with_context(in_case)? {
            None => trials.push(Trial {
                case,
                completed_ns: 0,
                ends: None,
            }),
            Some(connection) if case.reaction == Reaction::Stay => staying.push(connection),
            Some(mut connection) => {
                connection.await_responder().with_context(in_case)?;
                trials.push(connection.close().with_context(in_case)?);
            }
        }
    }

    thread::sleep(RECORD_WITHIN);
    Connection::collect(loopback, &mut staying).context("lost the device")?;
    for connection in staying {
        trials.push(connection.close()?);
    }
    trials.sort_by_key(|trial| cases.iter().position(|&case| case == trial.case));
    Ok(trials)
}
