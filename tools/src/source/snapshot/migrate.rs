// SPDX-License-Identifier: GPL-2.0

//! Records from before the kernel declared what it sees, and what a driver means.

use crate::model::snapshot::{
    Backend,
    Capability::*,
    Facts,
    Quirk::{self, *},
    Set,
};

/// Fills in what a record lacks, from the names of its back end and its driver.
///
/// The table is frozen: it describes the two back ends that wrote such records, as they were then.
pub(super) fn migrate(mut facts: Facts) -> Facts {
    let name = match &facts.backend {
        Backend::Other(name) => name.as_str(),
        _ => "",
    };
    let (capabilities, quirks): (&[_], &[_]) = match name {
        "rxe" => (
            &[Failures, Queues, Keys, CqEntries, Retries],
            &[EndlessRetries],
        ),
        "siw" => (&[Failures, Queues, Keys], &[EarlyCompletion]),
        _ => (&[], Quirk::of_driver(&facts.driver)),
    };
    if facts.quirks.is_none() && facts.driver == "irdma" && facts.attributes.queried {
        // Its query gave those of the set-up.
        (facts.attributes.sq_psn, facts.attributes.rq_psn) = (None, None);
    }
    (facts.capabilities).get_or_insert_with(|| Set(capabilities.to_vec()));
    facts.quirks.get_or_insert_with(|| Set(quirks.to_vec()));
    facts
}

#[cfg(test)]
mod tests {
    use crate::source::snapshot::{facts_of_line, facts_of_text, RECORD_START};

    /// Returns the capabilities and the quirks of a stored record, given another back end.
    fn migrated(backend: &str) -> String {
        let text = include_str!("../../../tests/samples/snapshots-v1.txt");
        let text = &text[text.find(RECORD_START).unwrap()..];
        let text = text.replace("backend=rxe", &format!("backend={backend}"));
        let facts = facts_of_text(&text).unwrap();
        format!(
            "{:?} {:?}",
            facts.capabilities.unwrap().0,
            facts.quirks.unwrap().0
        )
    }

    #[test]
    fn the_name_of_a_back_end_gives_what_it_saw() {
        assert_eq!(
            migrated("rxe"),
            "[Failures, Queues, Keys, CqEntries, Retries] [EndlessRetries]"
        );
        assert_eq!(
            migrated("siw"),
            "[Failures, Queues, Keys] [EarlyCompletion]"
        );
        for backend in ["none", "not_built", "mismatch", "off", "later"] {
            assert_eq!(migrated(backend), "[] []");
        }
    }

    #[test]
    fn the_name_of_a_driver_gives_what_its_events_meant() {
        assert_eq!(
            migrated(r#"none driver="bnxt_re""#),
            "[] [VagueEvents, VagueStatuses]"
        );
    }

    #[test]
    fn what_a_record_declares_is_left_alone() {
        assert_eq!(
            migrated(r#"rxe capabilities="later,keys" quirks="""#),
            "[Keys] []"
        );
    }

    #[test]
    fn a_line_of_json_is_migrated_too() {
        let lines = include_str!("../../../tests/samples/snapshots-v1.jsonl");
        let facts = facts_of_line(lines.lines().next().unwrap()).unwrap();
        assert!(facts.unwrap().has_backend());
    }
}
