// SPDX-License-Identifier: GPL-2.0

//! Slurm's lists of hosts, such as `node[01-16,20],login1`.

/// Returns the numbers of `01-16` or `20`, each as wide as the first is written.
fn numbers(range: &str) -> Option<impl Iterator<Item = String>> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let (width, first, last) = (first.len(), first.parse::<u32>().ok()?, last.parse().ok()?);
    (first <= last).then(|| (first..=last).map(move |number| format!("{number:0width$}")))
}

/// Returns the names, or `None` if it is malformed. Of more than `most`, only some more are made.
pub fn expand(mut list: &str, most: usize) -> Option<Vec<String>> {
    /// No host has a longer name.
    const MAX_BYTES: usize = 255;

    let (mut done, mut names) = (Vec::new(), vec![String::new()]);
    while done.len() <= most {
        let (text, rest) = list.split_at(list.find(['[', ',']).unwrap_or(list.len()));
        if names.first()?.len() + text.len() > MAX_BYTES {
            return None;
        }
        names.iter_mut().for_each(|name| name.push_str(text));
        if let Some(rest) = rest.strip_prefix('[') {
            let (ranges, rest) = rest.split_once(']')?;
            let ranges = ranges
                .split(',')
                .map(|range| numbers(range).filter(|_| range.len() < 24));
            let all = ranges.collect::<Option<Vec<_>>>()?.into_iter().flatten();
            let all = Vec::from_iter(all.take(most + 1));
            let longer =
                (names.iter()).flat_map(|name| all.iter().map(move |n| format!("{name}{n}")));
            (names, list) = (longer.take(most + 1).collect(), rest);
        } else {
            done.append(&mut names);
            let Some(rest) = rest.strip_prefix(',') else {
                break;
            };
            (names, list) = (vec![String::new()], rest);
        }
    }
    Some(done)
}
