// SPDX-License-Identifier: GPL-2.0

//! The explanation in words. `Documentation/bundle-format.rst` describes each key of its JSON.

use crate::model::{
    bundle::format::Item,
    job::Job,
    verbs::{Opcode, WcStatus},
};
use serde::Serialize;

#[derive(Serialize)]
pub struct Document<'a> {
    pub format: &'static str,
    pub version: u64,
    pub culprits: Vec<Culprit<'a>>,
    pub verdicts: Vec<Verdict>,
    pub hosts: Vec<Host<'a>>,
    pub first: Option<First>,
    pub findings: Vec<Finding<'a>>,
    pub refused: &'a [String],
}

#[derive(Serialize)]
pub struct Culprit<'a> {
    pub host: Option<&'a str>,
    pub address: Option<String>,
    pub reason: String,
    pub confidence: &'static str,
    pub device: Option<&'a str>,
    /// An index into the verdicts.
    pub verdict: usize,
}

#[derive(Serialize)]
pub struct Verdict {
    pub reason: String,
    pub confidence: &'static str,
    pub alternative: bool,
    pub time: String,
    pub text: String,
    pub evidence: Vec<String>,
    pub doubts: Vec<&'static str>,
    pub next: Vec<String>,
    /// Indices into the findings.
    pub findings: Vec<usize>,
    pub followers: Vec<Followers>,
}

#[derive(Serialize)]
pub struct Followers {
    pub why: &'static str,
    pub cause: String,
    pub text: String,
    pub findings: Vec<usize>,
}

#[derive(Serialize)]
pub struct Host<'a> {
    pub host: &'a str,
    pub files: &'a [String],
    pub kernel: Option<&'a str>,
    pub time: String,
    pub clock: Option<Clock<'a>>,
    pub gaps: Vec<&'a Item>,
    pub losses: Vec<String>,
    pub only_logged: bool,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Clock<'a> {
    pub reference: &'a str,
    pub ahead_ms: f64,
    pub low_ms: f64,
    pub high_ms: f64,
    pub certainty: &'static str,
}

#[derive(Serialize)]
pub struct First {
    pub certainty: &'static str,
    pub rivals: usize,
}

#[derive(Serialize)]
pub struct Finding<'a> {
    pub time: String,
    pub host: &'a str,
    pub device: &'a str,
    pub qpn: Option<u32>,
    pub cause: String,
    pub explanation: String,
    pub count: u64,
    pub job: Option<Job>,
    #[serde(flatten)]
    pub details: Details<'a>,
    pub timeline: Vec<Line<'a>>,
}

/// The parts that a kind of finding may or may not have.
#[derive(Default, Serialize)]
pub struct Details<'a> {
    /// What was seen on the hosts. What is only possible is among the suggestions.
    pub root_causes: Vec<Remark<'a>>,
    pub ends: Vec<End<'a>>,
    pub order: Option<Order>,
    pub disagreements: Vec<Remark<'a>>,
    pub suggestions: Vec<Remark<'a>>,
    pub next: Vec<String>,
}

impl<'a> Details<'a> {
    /// Adds something that lies behind a finding, or may, with its fix.
    pub fn add_cause(&mut self, seen: bool, remark: Remark<'a>, fix: String) {
        match seen {
            true => self.root_causes.push(remark),
            false => self.suggestions.push(remark),
        }
        self.next.push(fix);
    }
}

#[derive(Default, Serialize)]
pub struct End<'a> {
    pub host: Option<&'a str>,
    pub device: Option<&'a str>,
    pub qpn: Option<u32>,
    pub address: Option<String>,
    pub state: &'static str,
    pub paired: Option<&'static str>,
    /// Whether another QP may be the true end.
    #[serde(skip)]
    pub in_doubt: bool,
    pub id: Option<u64>,
    pub user: Option<bool>,
    pub owner: Option<String>,
    pub first_error: Option<FirstError<'a>>,
    pub log: Option<LogLine<'a>>,
    pub cause: Option<String>,
    pub explanation: String,
}

#[derive(Serialize)]
pub struct FirstError<'a> {
    pub status: u32,
    pub name: &'a WcStatus,
    pub wr_id: Option<u64>,
    pub opcode: Option<&'a Opcode>,
    pub vendor_err: Option<u32>,
}

#[derive(Serialize)]
pub struct LogLine<'a> {
    pub file: &'a str,
    pub line: u64,
    pub library: &'static str,
}

#[derive(Serialize)]
pub struct Order {
    /// An index into the ends.
    pub first: Option<usize>,
    pub certainty: &'static str,
    pub basis: Option<&'static str>,
    pub text: String,
}

#[derive(Serialize)]
pub struct Remark<'a> {
    pub what: &'static str,
    pub text: String,
    /// A command that would settle it, and where to run that.
    pub command: Option<String>,
    pub host: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Line<'a> {
    pub time: String,
    pub host: &'a str,
    pub message: String,
}
