// SPDX-License-Identifier: GPL-2.0

//! Setting apart the failures of different times. A bundle may hold those of weeks.

use super::{
    aliases,
    clues::{Clock, Clue, WINDOW},
};
use crate::model::cluster::Ns;
use foldhash::HashSet;

/// Fewer failures on one host are most likely not what bundles were collected for.
const SEVERAL: usize = 3;

/// Returns the clues in groups, each in the order of time. The latest that matters comes first.
pub fn split(mut clues: Vec<Clue>) -> Vec<Vec<Clue>> {
    clues.sort_by_key(|clue| (clue.time(), clue.finding));
    let mut episodes = Vec::<Vec<Clue>>::new();
    for clue in clues {
        match episodes.last_mut() {
            Some(last) if clue.time() - last[last.len() - 1].time() <= WINDOW => last.push(clue),
            _ => episodes.push(vec![clue]),
        }
    }
    let Some(largest) = (0..episodes.len()).max_by_key(|&index| episodes[index].len()) else {
        return episodes;
    };
    let mut main = episodes.remove(largest);
    gather_strays(&mut main, &mut episodes);
    episodes.retain(|episode| !episode.is_empty());
    episodes.push(main);
    episodes.iter_mut().for_each(|one| aliases::merge(one));
    episodes.sort_by_key(|episode| {
        let is_lone = episode
            .iter()
            .all(|clue| clue.host.id == episode[0].host.id);
        (is_lone && episode.len() < SEVERAL, -episode[0].time())
    });
    episodes
}

/// A host whose clock is hours off seems to have failed at another time. It is taken in if it failed
/// towards a host of the main episode or in its job, about as long before its bundle as the others
/// did.
fn gather_strays<'a>(main: &mut Vec<Clue<'a>>, others: &mut [Vec<Clue<'a>>]) {
    let age = |clue: &Clue| clue.host.now - clue.onset;
    let mut ages: Vec<Ns> = main.iter().map(age).collect();
    let usual = *ages.select_nth_unstable(main.len() / 2).1;
    let middle = main[main.len() / 2].time();
    let witnesses = HashSet::from_iter(main.iter().map(|clue| clue.host.id));
    let involved = HashSet::from_iter(main.iter().flat_map(Clue::places).map(|place| place.node));
    let jobs = HashSet::from_iter(main.iter().map(|clue| clue.job.clone()));
    let is_stray = |clue: &Clue| {
        let of_job = clue.is_exit() && jobs.contains(&clue.job);
        (age(clue) - usual).abs() <= WINDOW
            && !witnesses.contains(&clue.host.id)
            && (of_job || clue.places().any(|place| involved.contains(&place.node)))
    };
    for episode in others {
        let strays: Vec<_>;
        (strays, *episode) = episode.drain(..).partition(is_stray);
        // Its time is not known, so it must not seem to be the first.
        main.extend(strays.into_iter().map(|clue| Clue {
            clock: Clock {
                shift: middle + WINDOW / 2 - clue.host.now + usual,
                checked: false,
                ..clue.clock
            },
            ..clue
        }));
    }
    main.sort_by_key(|clue| (clue.time(), clue.finding));
}
