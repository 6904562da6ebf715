// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag explain`: what failed first, from the bundles and logs of one or more hosts.

mod page;

use super::args;
use crate::{
    analysis::cluster::{self, Period, Selection},
    model::{
        bundle::{
            collected::{Collected, Options},
            contents::Bundle,
            format::MANIFEST,
        },
        cluster::Ns,
    },
    render::{
        self,
        terminal::{printable, warn},
    },
    source::{
        bundle::{self, Inputs},
        file, host,
        snapshot::Module,
    },
};
use anyhow::{bail, ensure, Result};
use std::{
    io::{self, BufWriter, Write},
    mem,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

#[derive(clap::Args)]
pub struct Args {
    /// Show every verdict, finding and host in full, and not only 100 lines
    #[arg(short, long)]
    all: bool,

    /// Also write one page for a browser, which needs no network; "-" writes only that, to standard
    /// output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Only what befell this Slurm job, or the pod with this UID
    #[arg(long, value_name = "ID", value_parser = args::job)]
    job: Option<String>,

    /// Only findings from then on, as for "snap list" [default: with no BUNDLE and no --all, those
    /// since the last ten minutes without any]
    #[arg(long, value_name = "WHEN", value_parser = args::time)]
    since: Option<SystemTime>,

    /// With no BUNDLE, time for each command or file, from 1 to 3600; the whole gets ten times that
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 10,
        conflicts_with = "bundles"
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,

    /// Bundles from "rdmadiag report", logs, or archives and folders of those; "-" is standard
    /// input [default: this host, as it is now]
    #[arg(value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,
}

impl Args {
    fn selection(&self) -> Selection {
        let since = self
            .since
            .map(|since| since.duration_since(UNIX_EPOCH).unwrap_or_default());
        let period = match since {
            Some(since) => Period::Since(since.as_nanos() as Ns),
            None if self.bundles.is_empty() && !self.all => Period::Latest,
            None => Period::All,
        };
        let job = self.job.clone();
        Selection { job, period }
    }
}

/// Collects what a bundle of this host would have for us, and writes none of it.
fn this_host(timeout: Duration) -> Result<Bundle> {
    let options = Options {
        keep_keys: false,
        timeout,
        brief: true,
    };
    let origin = host::origin();
    let Collected {
        attempts,
        mut files,
    } = host::collect(options, render::bundle::gid_table)?;
    let manifest = render::bundle::manifest(origin, options, attempts);
    files.insert(MANIFEST.into(), serde_json::to_vec(&manifest)?);
    bundle::of_files("this host", &files)
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let Inputs {
        mut bundles,
        mut logs,
        refused,
        passed,
    } = bundle::load_all(&args.bundles)?;
    let each_passed = passed.iter().map(|(file, why)| format!("{file}: {why}"));
    // A message may quote its file.
    let unread = refused.iter().cloned().chain(each_passed);
    let unread = Vec::from_iter(unread.map(|message| printable(&message)));

    if args.bundles.is_empty() {
        bundles.push(this_host(Duration::from_secs(args.timeout))?);
    }

    let (mut hosts, repeats) = cluster::gather(bundles, &mut logs);
    repeats.iter().map(render::cluster::repeat).for_each(warn);
    cluster::add_logs(&mut hosts, logs);
    let mut unwell = false;
    if !hosts.is_empty() {
        let explanation = cluster::explain(&hosts, &args.selection());
        let out = &mut BufWriter::new(io::stdout().lock());
        let page = args.html.as_deref();
        if let Some(path) = page.filter(|path| !file::is_standard(path)) {
            page::save(path, &explanation, &unread)?;
        }
        match json {
            _ if page.is_some_and(file::is_standard) => {
                render::cluster::html(out, &explanation, &unread)?
            }
            true => render::cluster::json(out, &explanation, &unread)?,
            false => render::cluster::text(out, &explanation, args.all)?,
        }
        out.flush()?;
        if explanation.earlier != 0 {
            warn(render::cluster::earlier(explanation.earlier));
        }
        unwell = !explanation.findings.is_empty();
        if !unwell && args.bundles.is_empty() && !explanation.was_recording() {
            // Says whether that is for want of the module, or of root.
            Module::open()?;
            bail!("nothing is being recorded: run rdmadiag snap level 1");
        }
        // Freeing it piece by piece would take a tenth of the time. The fuzzer's process lives on.
        if !cfg!(feature = "fuzz") {
            mem::forget(explanation);
            mem::forget(hosts);
        }
    }

    // Most ranks' logs have no error. Those fail only an all-clear, which they cannot back.
    let failed = !refused.is_empty() || (!passed.is_empty() && !unwell);
    let mut messages = render::log::passed(&passed);
    messages.extend(refused);
    if failed && messages.len() == 1 {
        bail!("{}", messages[0]);
    }
    messages.iter().for_each(warn);
    ensure!(!failed, "{} of the files could not be used", unread.len());
    Ok(ExitCode::from(u8::from(unwell)))
}
