// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag snap watch`.

use super::{
    filter::Filter,
    kernel::Module,
    listing::Listing,
    output::{self, Report},
    saved::{Journal, Versioned, STATUS},
    timeline::Timeline,
};
use anyhow::{Context, Result};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};
use std::{
    io::Write,
    path::PathBuf,
    sync::mpsc::{self, SyncSender},
    thread,
    time::Duration,
};

/// Flushes and the other end's record follow a failure closely, and are worth waiting for.
const SETTLE: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Args {
    /// Also append the records to this JSON Lines file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Begin with the records that are there already, as --since does
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

enum Wake {
    Changed,
    Stop,
    Failed(anyhow::Error),
}

/// Sleeps in the kernel, and says whenever there is something new.
fn follow(mut module: Module, mut seen: u64, wake: &SyncSender<Wake>) -> Result<()> {
    loop {
        module.wait(seen)?;
        thread::sleep(SETTLE);
        let changes = module.status()?.changes;
        if std::mem::replace(&mut seen, changes) != changes && wake.send(Wake::Changed).is_err() {
            return Ok(());
        }
    }
}

struct Watcher<'a> {
    filter: &'a Filter,
    journal: Option<Journal<'a>>,
    json: bool,
    last_id: u64,
    /// The gaps that have been told of.
    gaps: Vec<String>,
}

impl Watcher<'_> {
    fn report(&mut self, out: &mut impl Write, listing: &Listing) -> Result<()> {
        let status = listing
            .statuses
            .last()
            .context("ib_qpsnap gave no status")?;
        self.last_id = status.last_id;

        let wanted: Vec<_> = listing
            .records
            .iter()
            .filter(|r| self.filter.admits(&r.facts))
            .collect();
        let in_json = self.json || self.journal.is_some();
        let timeline = (in_json && !wanted.is_empty()).then(Timeline::read);
        let peers = listing.peers();
        let reports = wanted
            .iter()
            .map(|r| Report::new(r, &peers).with_events(timeline.as_ref()));
        let reports: Vec<_> = reports.collect();

        let mut lines = Vec::new();
        for report in reports.iter().filter(|_| in_json) {
            output::json_line(&mut lines, report)?;
        }
        let gaps = status.gaps();
        let news: Vec<_> = gaps.iter().filter(|gap| !self.gaps.contains(gap)).collect();
        // The file comes first: it must not lose records to a closed terminal.
        if let Some(journal) = &self.journal {
            let mut lines = lines.clone();
            if !news.is_empty() {
                output::json_line(&mut lines, &Versioned::new(STATUS, status))?;
            }
            journal.append(&lines)?;
        }
        match self.json {
            true => out.write_all(&lines)?,
            false => reports
                .iter()
                .try_for_each(|report| output::row(out, report))?,
        }
        out.flush()?;
        news.into_iter().for_each(output::warn);
        self.gaps = gaps;
        Ok(())
    }
}

pub fn run(out: &mut impl Write, args: &Args, json: bool) -> Result<()> {
    let mut module = Module::open()?;
    let status = module.status()?;
    let mut watcher = Watcher {
        filter: &args.filter,
        journal: args.output.as_deref().map(Journal::new).transpose()?,
        json,
        last_id: if args.all || args.filter.looks_back() {
            0
        } else {
            status.last_id
        },
        gaps: Vec::new(),
    };

    let (wake, woken) = mpsc::sync_channel(0);
    let (stop, mut signals) = (wake.clone(), Signals::new([SIGINT, SIGTERM, SIGHUP])?);
    thread::spawn(move || signals.forever().next().map(|_| stop.send(Wake::Stop)));
    let waiter = Module::open()?;
    thread::spawn(move || {
        follow(waiter, status.changes, &wake).map_err(|e| wake.send(Wake::Failed(e)))
    });

    output::warn("watching for new records; stop with Ctrl-C");
    // One more read after a signal leaves nothing behind.
    for reason in std::iter::once(Wake::Changed).chain(woken) {
        if let Wake::Failed(error) = reason {
            return Err(error);
        }
        let listing = module.read_after(watcher.last_id)?;
        watcher.report(out, &listing)?;
        if matches!(reason, Wake::Stop) {
            break;
        }
    }
    Ok(())
}
