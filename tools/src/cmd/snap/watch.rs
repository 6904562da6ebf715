// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag snap watch`.

use super::{filter::Filter, ring};
use crate::{
    analysis::snapshot::{gaps, Gap, Peers},
    render::{
        snapshot::{gap, journal_line, row, Report, Versioned},
        terminal::{json_line, warn},
        words::count,
    },
    source::snapshot::{parse_size, Journal, Listing, Module, Past, FILE},
};
use anyhow::{ensure, Context, Result};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};
use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};

/// Flushes and the other end's record follow a failure closely, and are worth waiting for.
const SETTLE: Duration = Duration::from_millis(300);
/// How often `--wait` looks for the module.
const RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Also append the records to this JSON Lines file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep FILE and its parts FILE.old1 to FILE.old3 within this size, such as 64M
    #[arg(long, value_name = "SIZE", requires = "output", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Begin with the records that are there already, as --since does; FILE gets those it lacks
    #[arg(short, long)]
    all: bool,
    /// Wait for ib_qpsnap whenever it is not loaded
    #[arg(short, long)]
    wait: bool,
    #[command(flatten)]
    filter: Filter,
}

enum Wake {
    Changed,
    Stop,
    Failed(anyhow::Error),
}

enum End {
    Stopped,
    /// The module has gone, or was never there.
    Lost(anyhow::Error),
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
    past: Past,
    json: bool,
    last_id: u64,
    /// The gaps that have been told of.
    gaps: Vec<Gap>,
    /// How many records could not be read.
    damaged: u64,
}

impl Watcher<'_> {
    fn report(&mut self, out: &mut impl Write, listing: &Listing) -> Result<()> {
        let status = listing
            .statuses
            .last()
            .context("ib_qpsnap gave no status")?;
        self.last_id = status.last_id;
        listing
            .warnings
            .iter()
            .chain(&listing.damaged)
            .for_each(warn);
        self.damaged += listing.damaged.len() as u64;

        let wanted: Vec<_> = listing
            .records
            .iter()
            .filter(|r| self.filter.admits(&r.facts))
            .collect();
        let in_json = self.json || self.journal.is_some();
        let timeline = in_json.then(|| ring::timeline(&wanted)).flatten();
        let peers = Peers::new(&listing.records);
        let reports = wanted
            .iter()
            .map(|r| Report::new(r, &peers).live(timeline.as_ref()));
        let reports: Vec<_> = reports.collect();

        let gaps = gaps(status);
        let news: Vec<_> = gaps.iter().filter(|gap| !self.gaps.contains(gap)).collect();
        // The file comes first: it must not lose records to a closed terminal.
        if let Some(journal) = &self.journal {
            let mut lines = Vec::new();
            for (record, report) in wanted.iter().zip(&reports) {
                if !self.past.has(&record.facts) {
                    journal_line(&mut lines, report, journal.boot_id())?;
                }
            }
            if !news.is_empty() {
                journal_line(&mut lines, Versioned::from(status), journal.boot_id())?;
            }
            journal.append(&lines)?;
        }
        // It speaks of the records that were there at the start.
        self.past = Past::default();
        for report in &reports {
            match self.json {
                true => json_line(out, report)?,
                false => row(out, report)?,
            }
        }
        out.flush()?;
        news.into_iter().map(gap).for_each(warn);
        self.gaps = gaps;
        Ok(())
    }
}

/// Follows the module until a signal comes, or it is unloaded.
fn session(
    out: &mut impl Write,
    watcher: &mut Watcher,
    from_start: bool,
    (wake, woken): &(SyncSender<Wake>, Receiver<Wake>),
) -> Result<End> {
    let opened =
        Module::open().and_then(|mut module| Ok((module.status()?, module, Module::open()?)));
    let (status, mut module, waiter) = match opened {
        Ok(opened) => opened,
        Err(error) if Path::new(FILE).exists() => return Err(error),
        Err(error) => return Ok(End::Lost(error)),
    };
    watcher.last_id = if from_start { 0 } else { status.last_id };
    watcher.gaps.clear();

    let wake = wake.clone();
    let follower = thread::spawn(move || {
        follow(waiter, status.changes, &wake).map_err(|e| wake.send(Wake::Failed(e)))
    });
    warn("watching for new records; stop with Ctrl-C");
    let mut reason = Wake::Changed;
    loop {
        if let Wake::Failed(error) = reason {
            let _ = follower.join();
            return Ok(End::Lost(error));
        }
        // One more read after a signal leaves nothing behind.
        match module.read_after(watcher.last_id) {
            Ok(listing) => watcher.report(out, &listing)?,
            // The follower meets the same end, and says so.
            Err(_) if module.status().is_err() => {}
            Err(error) => return Err(error),
        }
        if matches!(reason, Wake::Stop) {
            return Ok(End::Stopped);
        }
        reason = woken.recv()?;
    }
}

pub fn run(out: &mut impl Write, args: &Args, json: bool) -> Result<()> {
    ensure!(
        !args.filter.needs_saved(),
        "--boot is for saved records: use snap list --file"
    );
    if let Err(error) = Module::open() {
        if !args.wait || Path::new(FILE).exists() {
            return Err(error);
        }
    }
    let mut from_start = args.all || args.filter.looks_back();
    let journal = args
        .output
        .as_deref()
        .map(|path| Journal::new(path, args.max_size));
    let journal = journal.transpose()?;
    let past = journal.as_ref().filter(|_| from_start).map(Journal::past);
    let mut watcher = Watcher {
        filter: &args.filter,
        past: past.transpose()?.unwrap_or_default(),
        journal,
        json,
        last_id: 0,
        gaps: Vec::new(),
        damaged: 0,
    };

    let channel = mpsc::sync_channel(0);
    let (stop, mut signals) = (channel.0.clone(), Signals::new([SIGINT, SIGTERM, SIGHUP])?);
    thread::spawn(move || signals.forever().next().map(|_| stop.send(Wake::Stop)));

    'sessions: while let End::Lost(error) = session(out, &mut watcher, from_start, &channel)? {
        if !args.wait {
            return Err(error);
        }
        warn(format!("waiting: {error:#}"));
        loop {
            if channel.1.recv_timeout(RETRY).is_ok() {
                break 'sessions;
            }
            if Path::new(FILE).exists() {
                break;
            }
        }
        // Whatever the module has when it comes is new.
        from_start = true;
    }
    ensure!(
        watcher.damaged == 0,
        "{} could not be read",
        count(watcher.damaged, "record")
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::snapshot::add_text;
    use clap::Parser;

    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        filter: Filter,
    }

    #[test]
    fn a_damaged_record_is_told_of_and_costs_only_itself() {
        let text = include_str!("../../../tests/samples/snapshots-v1.txt");
        let mut listing = Listing::default();
        add_text(
            &mut listing,
            &text.replacen(" qpn=", " qpn=x", 1),
            FILE,
            None,
        )
        .unwrap();
        let mut watcher = Watcher {
            filter: &Cli::parse_from([""]).filter,
            journal: None,
            past: Past::default(),
            json: true,
            last_id: 0,
            gaps: Vec::new(),
            damaged: 0,
        };
        let mut out = Vec::new();
        watcher.report(&mut out, &listing).unwrap();
        assert_eq!(
            (
                watcher.damaged,
                String::from_utf8(out).unwrap().lines().count()
            ),
            (1, 9)
        );
    }
}
