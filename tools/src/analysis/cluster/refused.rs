// SPDX-License-Identifier: GPL-2.0

//! The verbs whose refusal stopped a process.

use super::{
    directory::Directory,
    network::{self, NetworkCause, Way},
};
use crate::{
    analysis::history::{diagnose, is_failure, RefusalCause},
    model::{cluster::Host, history::Refusal, verbs::GidType},
};

pub struct Refused<'a> {
    pub refusal: &'a Refusal,
    pub cause: RefusalCause,
    /// Why its peer could not be reached, if that is the cause.
    pub network: Vec<NetworkCause<'a>>,
}

fn way<'a>(host: &'a Host, directory: &Directory<'a>, refusal: &'a Refusal) -> Option<Way<'a>> {
    let path = refusal.path.as_ref()?;
    Some(Way {
        host,
        device: &refusal.device,
        netdev: path.netdev.as_ref()?,
        source: path.source?,
        roce_v1: path.gid_type.as_ref()? != &GidType::RoceUdpEncap,
        destination: path.destination?,
        peer: directory.host(host.id, &path.peer()?),
    })
}

pub fn of_host<'a>(host: &'a Host, directory: &Directory<'a>) -> Vec<Refused<'a>> {
    use RefusalCause::{NeighbourUnresolved, NoRoute};
    let all = host
        .history()
        .into_iter()
        .flat_map(|history| &history.refusals);
    let failures = all.map(|refusal| (refusal, diagnose(refusal)));
    let failures = failures.filter(|&(refusal, cause)| is_failure(refusal, cause));
    Vec::from_iter(failures.map(|(refusal, cause)| {
        let unreached = matches!(cause, NeighbourUnresolved | NoRoute);
        let way = unreached.then(|| way(host, directory, refusal)).flatten();
        Refused {
            refusal,
            cause,
            network: way.map(network::causes).unwrap_or_default(),
        }
    }))
}
