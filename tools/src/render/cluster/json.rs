// SPDX-License-Identifier: GPL-2.0

//! The explanation as JSON.

use super::{
    document::{Document, First},
    finding::finding,
    hosts::host,
    names::Names,
    verdict,
};
use crate::{analysis::cluster::Explanation, render::terminal};
use anyhow::Result;
use std::io::Write;

const FORMAT: &str = "rdmadiag-explanation";
/// Keys may be added without a new version.
const VERSION: u64 = 1;

/// `refused` has a message for each bundle that could not be read.
pub fn json(out: &mut impl Write, explanation: &Explanation, refused: &[String]) -> Result<()> {
    let Explanation {
        hosts,
        findings,
        first,
        verdicts,
        ..
    } = explanation;
    let names = Names::new(explanation);
    let document = Document {
        format: FORMAT,
        version: VERSION,
        culprits: verdict::culprits(&names, explanation),
        verdicts: (verdicts.iter())
            .map(|one| verdict::verdict(&names, explanation, one))
            .collect(),
        hosts: hosts.iter().map(|one| host(&names, one)).collect(),
        first: first.as_ref().map(|first| First {
            certainty: first.certainty.into(),
            rivals: first.rivals,
        }),
        findings: findings.iter().map(|one| finding(&names, one)).collect(),
        refused,
    };
    terminal::json(out, &document)
}
