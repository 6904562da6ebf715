// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag explain`: what failed first, from the bundles of one or more hosts.
//!
//! Each file is [`unpack`]ed into a [`bundle`], and those of one boot make a [`host`], whose QPs each
//! have a [`life`]. [`pairing`] finds each connection's other end, and with that how the [`clock`]s
//! differ. A [`finding`] is a failed [`connection`], or one of the ring's [`incidents`].

mod bundle;
mod clock;
mod compare;
mod connection;
mod finding;
mod host;
mod incidents;
mod life;
mod order;
mod output;
mod pairing;
mod ring;
mod unpack;

use crate::{
    print::{self, warn},
    text::printable,
};
use anyhow::{bail, ensure, Context, Result};
use bundle::{Bundle, Room};
use std::{
    io::{self, BufWriter, Write},
    num::NonZero,
    path::PathBuf,
    process::ExitCode,
    sync::Mutex,
    thread,
};

const MAX_BUNDLES: usize = 4096;
/// Each may hold a whole bundle unpacked.
const MAX_THREADS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// Show every finding in full, and not only the first twenty
    #[arg(short, long)]
    all: bool,

    /// Files from "rdmadiag report"; "-" is standard input
    #[arg(value_name = "BUNDLE", required = true)]
    bundles: Vec<PathBuf>,
}

/// Returns the bundles in the order of their paths, or why each was refused.
fn load(paths: &[PathBuf]) -> Vec<Result<Bundle>> {
    let (room, mut results) = (Room::default(), Vec::new());
    results.resize_with(paths.len(), || None);
    let queue = Mutex::new(paths.iter().zip(&mut results));
    let next = || queue.lock().ok()?.next();
    let work = || {
        while let Some((path, result)) = next() {
            let name = path.to_string_lossy();
            *result = Some(Bundle::load(path, &room).with_context(|| name.into_owned()));
        }
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        for _ in 1..threads.min(MAX_THREADS).min(paths.len()) {
            scope.spawn(work);
        }
        work();
    });
    results.into_iter().flatten().collect()
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let count = args.bundles.len();
    ensure!(count <= MAX_BUNDLES, "give at most {MAX_BUNDLES} bundles");
    let (mut bundles, mut refusals) = (Vec::new(), Vec::new());
    for result in load(&args.bundles) {
        match result {
            Ok(bundle) => bundles.push(bundle),
            // The message may quote the bundle.
            Err(error) => refusals.push(printable(&format!("{error:#}"))),
        }
    }

    let mut status = ExitCode::SUCCESS;
    if !bundles.is_empty() {
        let hosts = host::gather(bundles);
        let fabric = pairing::Fabric::new(&hosts);
        let explanation = finding::explain(&fabric, &refusals);
        let out = &mut BufWriter::new(io::stdout().lock());
        match json {
            true => print::json(out, &explanation)?,
            false => output::write(out, &explanation, args.all)?,
        }
        out.flush()?;
        if !explanation.findings.is_empty() {
            status = ExitCode::FAILURE;
        }
    }
    match refusals.as_slice() {
        [] => Ok(status),
        [only] => bail!("{only}"),
        all => {
            all.iter().for_each(warn);
            bail!("{} of {count} bundles were refused", all.len())
        }
    }
}
