// SPDX-License-Identifier: GPL-2.0

//! A setting in which one host differs from its peers.

use super::{
    clues::Node,
    suspect::{common, culprits, Suspect},
    verdict::{Confidence, Doubt, Reason, Setting},
};
use crate::model::cluster::{End, Host};
use foldhash::HashMap;
use std::cell::OnceCell;

/// Those that break a connection for certain come first.
const SETTINGS: [Setting; 5] = [
    Setting::GidType,
    Setting::PathMtu,
    Setting::InterfaceMtu,
    Setting::TrafficClass,
    Setting::ServiceLevel,
];

fn value(setting: Setting, end: End) -> Option<String> {
    let facts = end.life.facts().filter(|facts| !facts.iwarp)?;
    let number = match setting {
        Setting::GidType => return facts.path.gid_type.as_ref().map(ToString::to_string),
        Setting::PathMtu => facts.attributes.mtu,
        Setting::InterfaceMtu => end.interface_mtu(),
        Setting::TrafficClass => facts.path.traffic_class.map(Into::into),
        Setting::ServiceLevel => facts.path.service_level.map(Into::into),
    };
    number.map(|number| number.to_string())
}

/// Returns a setting that has one value at a node's ends, and another at all the other ends.
fn odd(suspect: &Suspect, node: Node) -> Option<(Setting, String, String)> {
    SETTINGS.into_iter().find_map(|setting| {
        let side = |own: bool| {
            let places = suspect.clues.iter().flat_map(|clue| clue.places());
            let places = places.filter(|place| (place.node == node) == own);
            common(places.filter_map(|place| value(setting, place.end?)))
        };
        let (own, others) = (side(true)?, side(false)?);
        (own != others).then_some((setting, own, others))
    })
}

fn set(suspect: &mut Suspect, (setting, own, others): (Setting, String, String)) {
    if !matches!(setting, Setting::GidType | Setting::PathMtu) {
        suspect.doubt(Doubt::Harmless, Confidence::Medium);
    }
    suspect.reason = Reason::Setting {
        setting,
        own,
        others,
    };
}

/// Gives the reason of a host that many failed paths have in common, if it is a setting.
pub fn of_hub(suspect: &mut Suspect, node: Node) -> bool {
    odd(suspect, node).map(|odd| set(suspect, odd)).is_some()
}

/// How many hosts use each value of each setting.
pub struct Census<'a> {
    hosts: &'a [Host],
    counts: [OnceCell<HashMap<String, usize>>; SETTINGS.len()],
}

impl<'a> Census<'a> {
    pub fn new(hosts: &'a [Host]) -> Self {
        let counts = Default::default();
        Self { hosts, counts }
    }

    fn users(&self, setting: Setting, wanted: &str) -> usize {
        let counts = self.counts[setting as usize].get_or_init(|| {
            let mut counts = HashMap::default();
            for host in self.hosts {
                let values =
                    (host.lives.iter()).filter_map(|life| value(setting, End { host, life }));
                if let Some(value) = common(values) {
                    *counts.entry(value).or_default() += 1;
                }
            }
            counts
        });
        counts.get(wanted).copied().unwrap_or(0)
    }

    /// Gives the reason of two hosts that differ. The other hosts may show which is the odd one.
    pub fn of_pair(&self, suspect: &mut Suspect, [one, other]: [Node; 2]) -> bool {
        let Some((setting, ours, theirs)) = odd(suspect, one) else {
            return false;
        };
        let (nodes, values) = match (self.users(setting, &ours), self.users(setting, &theirs)) {
            (1, 3..) => (vec![one], (ours, theirs)),
            (3.., 1) => (vec![other], (theirs, ours)),
            _ => (vec![one, other], (ours, theirs)),
        };
        suspect.culprits = culprits(&nodes, &suspect.clues);
        if nodes.len() == 2 {
            suspect.doubt(Doubt::EitherEnd, Confidence::Medium);
        }
        suspect.nodes = nodes;
        set(suspect, (setting, values.0, values.1));
        true
    }
}
