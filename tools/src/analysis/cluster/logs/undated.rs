// SPDX-License-Identifier: GPL-2.0

//! Lines with no time all get about that of their file, which would pass for hosts that agree.

use crate::{
    analysis::cluster::{
        culprit::{Confidence, Doubt, Verdict},
        finding::Finding,
    },
    model::log::Dating,
};

fn is_undated(finding: &Finding) -> bool {
    (finding.only_logged()).is_some_and(|logged| logged.origin.dating == Dating::Missing)
}

/// Lowers the confidence in each verdict that rests mostly on such lines, unless there is nothing
/// else that it could have followed from.
pub fn doubt_undated(verdicts: &mut [Verdict], findings: &[Finding]) {
    for verdict in verdicts {
        let own = verdict.findings.len();
        let undated = (verdict.findings.iter()).filter(|&&at| is_undated(&findings[at]));
        if 2 * undated.count() > own && own < findings.len() {
            verdict.doubts.push(Doubt::NoTimes);
            let prevails = verdict.culprits.len() == 1 && 2 * own >= findings.len();
            verdict.confidence = verdict.confidence.min(match prevails {
                true => Confidence::Medium,
                false => Confidence::Low,
            });
        }
    }
}
