// SPDX-License-Identifier: GPL-2.0

//! The tool's own source under libFuzzer. `scripts/build/fuzz.sh` builds and runs this.
//!
//! `FUZZ_TARGET` names the target, and its seeds are written into the folder `FUZZ_SEEDS`.

#![no_main]

mod allocator;
mod command;
mod mutate;
mod seeds;
mod targets;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use std::{env, fs, path::Path, sync::LazyLock};

struct Target {
    name: &'static str,
    run: fn(&[u8]),
    seeds: fn() -> Vec<Vec<u8>>,
    /// Whether its input is lines of words, which [`mutate`] can change.
    is_text: bool,
}

macro_rules! targets {
    ($($name:ident: $is_text:literal),*) => {
        [$(Target {
            name: stringify!($name),
            run: targets::$name,
            seeds: seeds::$name,
            is_text: $is_text,
        }),*]
    };
}

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let all = targets!(
        ring: true, snapshots: true, journal: true, bundle: true, archive: false, replies: false,
        counters: true, http: false, hosts: true, mask: true, log: true
    );
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let target = all.into_iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("there is no target {name:?}"))
});

fn start() {
    command::show_panics();
    let seeds = (TARGET.seeds)();
    if let Some(folder) = env::var_os("FUZZ_SEEDS") {
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

fuzz_target!(init: start(), |data: &[u8]| {
    command::capture();
    (TARGET.run)(data);
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let changed = TARGET.is_text.then(|| mutate::text(&data[..size], seed));
    match changed.flatten().filter(|text| text.len() <= most) {
        Some(text) => {
            data[..text.len()].copy_from_slice(&text);
            text.len()
        }
        None => fuzzer_mutate(data, size, most),
    }
});
