// SPDX-License-Identifier: GPL-2.0

//! The explanation as one page that needs no network.
//!
//! All that comes from a bundle is in JSON, which the page's script shows only as text.

use super::{document, finding::finding, names::Names, overview, text, verdict};
use crate::analysis::cluster::Explanation;
use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use std::io::Write;

const PAGE: &str = include_str!("html/page.html");
const STYLE: &str = include_str!("html/page.css");
const SCRIPT: &str = include_str!("html/page.js");

#[derive(Serialize)]
struct Index<'a> {
    headline: String,
    culprits: Vec<document::Culprit<'a>>,
    verdicts: Vec<document::Verdict>,
    hosts: Vec<String>,
    refused: &'a [String],
    findings: Vec<Row<'a>>,
}

/// What the matrix, the timeline and the search need of a finding.
#[derive(Serialize)]
struct Row<'a> {
    time: String,
    host: &'a str,
    device: &'a str,
    qpn: Option<u32>,
    cause: String,
    owner: Option<String>,
    peer: Option<String>,
    address: Option<String>,
    /// Whether the other end has failed too.
    mutual: bool,
}

impl<'a> Row<'a> {
    fn of(finding: document::Finding<'a>) -> Self {
        let mut ends = finding.details.ends.into_iter();
        let (own, other) = (ends.next(), ends.next().unwrap_or_default());
        Self {
            time: finding.time,
            host: finding.host,
            device: finding.device,
            qpn: finding.qpn,
            cause: finding.cause,
            owner: own.and_then(|end| end.owner),
            peer: other.host.map(Into::into).or(other.address.clone()),
            address: other.address,
            mutual: other.cause.is_some(),
        }
    }
}

/// Without a `<`, nothing in it can end its element.
fn embedded(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?.replace('<', r"\u003c"))
}

/// `refused` has a message for each file that could not be read.
pub fn html(out: &mut impl Write, explanation: &Explanation, refused: &[String]) -> Result<()> {
    let names = Names::new(explanation);
    let all = explanation.findings.par_iter().enumerate();
    let all = all.map(|(index, one)| {
        let words = finding(&names, one);
        let lines = embedded(&text::evidence(index + 1, &words))?;
        Ok((Row::of(words), lines))
    });
    let (findings, evidence): (_, Vec<_>) = all.collect::<Result<_>>()?;
    let verdicts = explanation.verdicts.iter();
    let index = Index {
        headline: text::headline(explanation),
        culprits: verdict::culprits(&names, explanation),
        verdicts: (verdicts.map(|one| verdict::verdict(&names, explanation, one))).collect(),
        hosts: overview::hosts(&names, explanation),
        refused,
        findings,
    };

    let index = embedded(&index)?;
    writeln!(out, "{PAGE}<style>\n{STYLE}</style>")?;
    writeln!(
        out,
        r#"<script type="application/json" id="index">{index}</script>"#
    )?;
    // A line for each finding, which is parsed only when that is opened.
    write!(out, r#"<script type="application/jsonl" id="evidence">"#)?;
    evidence
        .iter()
        .try_for_each(|line| writeln!(out, "{line}"))?;
    Ok(writeln!(out, "</script>\n<script>\n{SCRIPT}</script>")?)
}
