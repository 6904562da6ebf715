// SPDX-License-Identifier: GPL-2.0

//! The addresses of one host that sent no bundle. With eight ports it would count as eight hosts.

use super::{
    clues::{Clue, Node},
    suspect::common,
};
use crate::model::cluster::{HostId, SECOND};
use foldhash::HashMap;
use std::collections::BTreeMap;

/// Makes one node of the addresses that a host lost at once, one on each of its devices.
pub fn merge(episode: &mut [Clue]) {
    let mut lost = BTreeMap::<HostId, BTreeMap<&str, Vec<(Node, _)>>>::new();
    for clue in episode
        .iter()
        .filter(|clue| clue.early && clue.fate().is_some())
    {
        let node = clue.peer.map(|peer| peer.node);
        if let (Some(node @ Node::Unknown(_)), Some(device)) = (node, clue.own.device) {
            let of_host = lost.entry(clue.host.id).or_default();
            of_host.entry(device).or_default().push((node, clue.onset));
        }
    }

    // Each group has one address on a device, and goes by its first.
    let mut leaders = HashMap::<Node, Node>::default();
    let mut groups = HashMap::<Node, BTreeMap<&str, Node>>::default();
    for by_device in lost.into_values().filter(|by_device| by_device.len() > 1) {
        let each = by_device
            .iter()
            .map(|(device, all)| Some((*device, common(all.iter().map(|one| one.0))?, all[0].1)));
        let Some(each) = each.collect::<Option<Vec<_>>>() else {
            continue;
        };
        let known = each.iter().find_map(|(_, node, _)| leaders.get(node));
        let leader = *known.unwrap_or(&each[0].1);
        for &(device, node, onset) in &each {
            let group = groups.entry(leader).or_default();
            let is_new = !leaders.contains_key(&node) && !group.contains_key(device);
            if is_new && (onset - each[0].2).abs() <= SECOND {
                group.insert(device, node);
                leaders.insert(node, leader);
            }
        }
    }
    for peer in episode.iter_mut().filter_map(|clue| clue.peer.as_mut()) {
        peer.node = *leaders.get(&peer.node).unwrap_or(&peer.node);
    }
}
