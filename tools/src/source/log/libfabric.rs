// SPDX-License-Identifier: GPL-2.0

//! The failed completions of libfabric's verbs provider, as RxM and fabtests print them.

use super::{codes, line::Line, pattern::pattern};
use crate::model::log::{Details, Library, Message};

pattern!(
    ERROR,
    r"(?:libfabric:(?:(?<pid>[0-9]+):)?(?:(?<time>[0-9]{{10}}):)?[^ ]*<warn> fi_cq_readerr: .*prov_err: |\[error\] fabtests:[^ ]* cq_readerr .*provider errno: [0-9]+ \()(?<status>.*)"
);

/// The status goes by its words, since other providers have other meanings for the same numbers.
pub fn message(line: &Line) -> Option<Message> {
    let found = ERROR.captures(line.text)?;
    let symptom = codes::status(&found["status"])?;
    Some((line.head(Library::Libfabric, &found)).says(symptom, Details::default()))
}
