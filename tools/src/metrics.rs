// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag metrics`: Prometheus metrics on standard output, in a file or over HTTP.

pub mod exposition;
pub mod failures;
pub mod http;
pub mod modules;
mod peers;

use crate::{
    file,
    mad::parse_interval,
    ping,
    print::{self, warn},
};
use anyhow::{ensure, Context, Result};
use exposition::Metrics;
use failures::Tally;
use peers::Peers;
use serde_json::json;
use std::{
    fs::{self, Permissions},
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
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
    #[arg(short, long, requires = "sink", value_parser = parse_interval)]
    interval: Option<Duration>,
    /// Ping this peer, as "rdmadiag ping" would; may be given several times
    #[arg(short, long, value_name = "TARGET", value_delimiter = ',', value_parser = peers::parse)]
    peer: Vec<String>,
    /// Ping the peers in this file, one a line
    #[arg(short = 'f', long, value_name = "FILE")]
    peers_file: Vec<PathBuf>,
    /// Pings to each peer in a round
    #[arg(short, long, value_name = "N", default_value_t = 5,
        value_parser = clap::value_parser!(u32).range(1..=100))]
    count: u32,
    /// How long to wait for each reply
    #[arg(short = 'W', long, default_value = "1", value_parser = parse_interval)]
    timeout: Duration,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    port.map(on_loopback)
        .or_else(|_| text.parse())
        .map_err(|_| "give a port, or an IP address and a port: 19750, 0.0.0.0:19750, [::]:19750")
}

impl Args {
    fn targets(&self) -> Result<Vec<String>> {
        let mut targets = ping::gather(&self.peer, &self.peers_file)?;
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
    peers: Mutex<Peers>,
}

impl Pinger {
    fn peers(&self) -> MutexGuard<'_, Peers> {
        self.peers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn round(&self) {
        if !self.targets.is_empty() {
            let findings = ping::survey(&self.targets, self.count, self.timeout);
            self.peers().record(findings);
        }
    }
}

struct Exporter {
    pinger: Arc<Pinger>,
    /// Only an exporter that stays has counters of its own.
    tally: Option<Tally>,
    /// The errors that have been told of, and still last.
    told: Vec<String>,
    unreadable: bool,
}

impl Exporter {
    fn collect(&mut self) -> Metrics {
        let mut metrics = Metrics::default();
        let mut errors = modules::add(&mut metrics, self.tally.as_mut());
        self.unreadable = !errors.is_empty();
        {
            let peers = self.pinger.peers();
            peers.add(&mut metrics, self.tally.is_some());
            errors.extend(peers.errors());
        }
        errors
            .iter()
            .filter(|error| !self.told.contains(error))
            .for_each(warn);
        self.told = errors;

        let version = [("version", env!("CARGO_PKG_VERSION"))];
        metrics.add("build_info", "The version of rdmadiag.", &version, 1.0);
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let help = "When these metrics were collected.";
        metrics.add(
            "collected_timestamp_seconds",
            help,
            &[],
            now.as_secs() as f64,
        );
        metrics.finish()
    }

    fn listen(mut self, address: SocketAddr, interval: Duration, json: bool) -> Result<()> {
        let listener = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}: choose another with --listen"))?;
        let url = format!("http://{}/metrics", listener.local_addr()?);
        match json {
            true => print::json_line(&mut io::stdout(), &json!({ "url": url }))?,
            false => warn(format!("serving {url}")),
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

/// Replaces a file such that a reader gets all of the old text or all of the new.
fn replace(path: &Path, text: &str) -> Result<()> {
    // A link is refused too: /dev/stdout is one.
    if let Ok(old) = fs::symlink_metadata(path) {
        ensure!(
            old.is_file(),
            "it is not a regular file: name one that ends in .prom"
        );
    }
    // The collector reads only names that end in ".prom", and does not run as root.
    let mut file = tempfile::Builder::new()
        .prefix(".rdmadiag-")
        .tempfile_in(file::folder_of(path))?;
    file.as_file()
        .set_permissions(Permissions::from_mode(0o644))?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    let mut exporter = Exporter {
        pinger: Arc::new(Pinger {
            targets: args.targets()?,
            count: args.count,
            timeout: args.timeout,
            peers: Mutex::default(),
        }),
        tally: (args.listen.is_some() || args.interval.is_some()).then(Tally::default),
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
            replace(path, &metrics.to_string()).with_context(|| file::name(path))?;
        }
        match (json, &args.output) {
            (true, Some(_)) => print::json_line(out, &metrics.to_json())?,
            (true, None) => print::json(out, &metrics.to_json())?,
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
