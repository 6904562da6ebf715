// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag report`: one host's RDMA state in one file.
//!
//! The host may be in a bad way, so nothing that is collected is trusted to end, to be small or to
//! be there. What could not be had is named in the manifest, and stops nothing else.

mod archive;
mod collection;
mod command;
mod files;
pub mod format;
pub mod mask;
mod patience;
mod plan;
mod reader;
mod sysfs;

use crate::{print, snap::units, text::printable};
use anyhow::{ensure, Result};
use archive::Destination;
use collection::Collection;
use format::{Item, Manifest, Outcome};
use patience::Patience;
use reader::Reader;
use rustix::time::{clock_gettime, ClockId};
use serde_json::json;
use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the bundle; "-" is standard output [default: rdmadiag-HOST-TIME.tar.gz]
    #[arg(short, long, value_name = "FILE.tar.gz")]
    output: Option<PathBuf>,

    /// Keep memory keys and the drivers' raw contexts, which give access to memory
    #[arg(long)]
    keys: bool,

    /// Time for each command or file, from 1 to 3600; the whole report gets ten times that
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,

    /// Be the child that reads files
    #[arg(long, hide = true)]
    reader: bool,
}

fn now_ns(clock: ClockId) -> u64 {
    let now = Duration::try_from(clock_gettime(clock)).unwrap_or_default();
    now.as_nanos() as u64
}

fn manifest(args: &Args) -> Manifest {
    let system = rustix::system::uname();
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    let wall_ns = now_ns(ClockId::Realtime);
    Manifest {
        format: format::NAME.into(),
        version: format::VERSION,
        monotonic_ns: now_ns(ClockId::Monotonic),
        wall_ns,
        time: units::time(wall_ns),
        tool: env!("CARGO_PKG_VERSION").into(),
        host: system.nodename().to_string_lossy().into(),
        kernel: system.release().to_string_lossy().into(),
        boot_id: boot_id.ok().map(|id| id.trim().into()),
        keys_masked: !args.keys,
        timeout_s: args.timeout,
        items: Vec::new(),
    }
}

pub fn run(args: &Args, json: bool) -> Result<ExitCode> {
    if args.reader {
        return Ok(reader::serve().map(|()| ExitCode::SUCCESS)?);
    }
    let mut manifest = manifest(args);
    let stamp = manifest.time.replace(['-', ':'], "");
    let stamp = stamp.split('.').next().unwrap_or_default();
    let name = plan::file_name(&format!("rdmadiag-{}-{stamp}Z", manifest.host));
    let path = (args.output.clone()).unwrap_or_else(|| format!("{name}.tar.gz").into());
    let destination = Destination::check(&path)?;

    let patience = Patience::new(Duration::from_secs(args.timeout))?;
    let (mut collection, mut reader) = (Collection::new(args.keys), Reader::new(&patience));
    // First what changes fastest, and matters most.
    files::modules(&mut collection, &mut reader);
    let devices = sysfs::collect(&mut collection, &mut reader);
    let namespaces = files::namespaces(&mut collection, &mut reader);
    let commands = plan::commands(&devices, &namespaces, args.keys);
    command::run_all(&commands, &patience, |command, result| {
        collection.add_output(command, result, &devices);
    });
    files::from_disk(&mut collection, &mut reader);
    drop(reader);
    ensure!(!patience.interrupted(), "interrupted; nothing was written");

    let files;
    (manifest.items, files) = collection.finish();
    destination.write(&name, &manifest, &files)?;

    let shown = path.to_string_lossy();
    match destination {
        Destination::Stdout => summary(&mut io::stderr(), &shown, &manifest, json)?,
        Destination::File(_) => summary(&mut io::stdout(), &shown, &manifest, json)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn summary(out: &mut impl Write, path: &str, manifest: &Manifest, json: bool) -> Result<()> {
    let files = manifest.items.iter().filter(|item| item.path.is_some());
    let gaps: Vec<&Item> = manifest.gaps().collect();
    if json {
        let summary = json!({
            "file": path,
            "host": manifest.host,
            "files": files.count(),
            "keys_masked": manifest.keys_masked,
            "gaps": gaps,
        });
        return print::json(out, &summary);
    }
    let keys = match manifest.keys_masked {
        true => "memory keys are masked",
        false => "it holds memory keys, so keep it private",
    };
    let files = units::count(files.count() as u64, "file");
    writeln!(out, "Wrote {} with {files}; {keys}.", printable(path))?;
    if !gaps.is_empty() {
        writeln!(out, "Not collected, or not in full:")?;
    }
    for gap in &gaps {
        writeln!(out, "  {}", printable(&gap.to_string()))?;
    }
    let unreadable = gaps.iter().any(|gap| gap.status == Outcome::Unreadable);
    if unreadable && !rustix::process::geteuid().is_root() {
        writeln!(out, "Much of that is for root only: run with sudo.")?;
    }
    Ok(())
}
