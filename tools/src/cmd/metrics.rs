// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag metrics`: Prometheus metrics on standard output, in a file or over HTTP.

use super::{args, ping::gather};
use crate::{
    analysis::{
        metrics::{FailureTally, PeerTally},
        ping::judge,
    },
    fabric,
    render::{
        metrics::{http, page, serving, textfile, warnings, Metrics},
        terminal::{self, warn},
    },
    source::{file, modules::Modules, snapshot::Mirror},
};
use anyhow::{ensure, Context, Result};
use serde_json::json;
use std::{
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, UNIX_EPOCH},
};

const MAX_PEERS: usize = 1024;
const PING_INTERVAL: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    /// Replace this file atomically, for node_exporter's textfile collector
    #[arg(
        short,
        long,
        visible_alias = "textfile",
        value_name = "FILE",
        group = "sink"
    )]
    output: Option<PathBuf>,
    /// Serve /metrics over HTTP; a port alone is on loopback [default: 127.0.0.1:19750]
    #[arg(short, long, value_name = "[ADDRESS:]PORT", num_args = 0..=1, group = "sink",
        default_missing_value = "19750", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Write the file again at this interval; with --listen, ping at it [default there: 15s]
    #[arg(short, long, requires = "sink", value_parser = args::interval)]
    interval: Option<Duration>,
    /// Ping this peer, as "rdmadiag ping" would; may be given several times
    #[arg(short, long, value_name = "TARGET", value_delimiter = ',', value_parser = parse_peer)]
    peer: Vec<String>,
    /// Ping the peers in this file, one a line
    #[arg(short = 'f', long, value_name = "FILE")]
    peers_file: Vec<PathBuf>,
    /// Pings to each peer in a round
    #[arg(short, long, value_name = "N", default_value_t = 5,
        value_parser = clap::value_parser!(u32).range(1..=100))]
    count: u32,
    /// How long to wait for each reply
    #[arg(short = 'W', long, default_value = "1", value_parser = args::interval)]
    timeout: Duration,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    port.map(on_loopback)
        .or_else(|_| text.parse())
        .map_err(|_| "give a port, or an IP address and a port: 19750, 0.0.0.0:19750, [::]:19750")
}

/// Checks that a target could be an address or a host name, since it becomes a label.
fn parse_peer(text: &str) -> Result<String, &'static str> {
    let fits = |c: char| c.is_ascii_alphanumeric() || ".:%-_".contains(c);
    let possible = (1..=255).contains(&text.len()) && text.chars().all(fits);
    possible
        .then(|| text.into())
        .ok_or("it is not one address, host name, GID or LID")
}

impl Args {
    fn targets(&self) -> Result<Vec<String>> {
        let mut targets = gather(&self.peer, &self.peers_file)?;
        targets.sort();
        targets.dedup();
        let count = targets.len();
        ensure!(
            count <= MAX_PEERS,
            "{count} peers are too many: give at most {MAX_PEERS}"
        );
        Ok(targets)
    }
}

/// Pings the peers, a round at a time.
struct Pinger {
    targets: Vec<String>,
    count: u32,
    timeout: Duration,
    peers: Mutex<PeerTally>,
}

impl Pinger {
    fn peers(&self) -> MutexGuard<'_, PeerTally> {
        self.peers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn round(&self) {
        if !self.targets.is_empty() {
            let probes = fabric::ping::survey(&self.targets, self.count, self.timeout);
            self.peers().update(probes.into_iter().map(judge).collect());
        }
    }
}

struct Exporter {
    pinger: Arc<Pinger>,
    /// Only an exporter that stays has counters of its own.
    tally: Option<FailureTally>,
    mirror: Mirror,
    /// The warnings that have been printed, and still last.
    told: Vec<String>,
    unreadable: bool,
}

impl Exporter {
    fn collect(&mut self) -> Metrics {
        let modules = Modules::read(&mut self.mirror);
        if let Some((tally, listing)) = self.tally.as_mut().zip(modules.snapshots.as_ref()) {
            tally.update(listing);
        }
        self.unreadable = modules.errors().next().is_some();

        let peers = self.pinger.peers();
        let warnings = warnings(&modules, &peers);
        let new = warnings.iter().filter(|line| !self.told.contains(line));
        new.for_each(warn);
        self.told = warnings;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let page = page(&modules, &peers, self.tally.as_ref(), now);
        self.mirror.keep(modules.snapshots);
        page
    }

    fn listen(mut self, address: SocketAddr, interval: Duration, json: bool) -> Result<()> {
        let listener = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}: choose another with --listen"))?;
        let url = format!("http://{}/metrics", listener.local_addr()?);
        match json {
            true => terminal::json_line(&mut io::stdout(), &json!({ "url": url }))?,
            false => warn(serving(&url)),
        }
        // Scrapes never wait for a peer, and cannot cause traffic on the fabric.
        let pinger = self.pinger.clone();
        thread::spawn(move || {
            while !pinger.targets.is_empty() {
                pinger.round();
                thread::sleep(interval);
            }
        });
        Ok(http::serve(&listener, http::PATIENCE, || {
            self.collect().to_string()
        })?)
    }
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let mut exporter = Exporter {
        pinger: Arc::new(Pinger {
            targets: args.targets()?,
            count: args.count,
            timeout: args.timeout,
            peers: Mutex::default(),
        }),
        tally: (args.listen.is_some() || args.interval.is_some()).then(FailureTally::default),
        mirror: Mirror::default(),
        told: Vec::new(),
        unreadable: false,
    };
    if let Some(address) = args.listen {
        exporter.listen(address, args.interval.unwrap_or(PING_INTERVAL), json)?;
        return Ok(ExitCode::SUCCESS);
    }
    loop {
        exporter.pinger.round();
        let (metrics, out) = (exporter.collect(), &mut io::stdout());
        if let Some(path) = &args.output {
            textfile::replace(path, &metrics.to_string()).with_context(|| file::name(path))?;
        }
        match (json, &args.output) {
            (true, Some(_)) => terminal::json_line(out, &metrics.to_json())?,
            (true, None) => terminal::json(out, &metrics.to_json())?,
            (false, Some(_)) => {}
            (false, None) => out.write_all(metrics.to_string().as_bytes())?,
        }
        let Some(interval) = args.interval else {
            ensure!(!exporter.unreadable, "the metrics are incomplete");
            return Ok(ExitCode::SUCCESS);
        };
        thread::sleep(interval);
    }
}
