// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag explain` and `report` on a machine with no RDMA.
//!
//! The samples are the real bundles of two guests, from `tests/suites/pair.sh`. Every later release
//! must read them, so they are never changed.

mod arrivals;
mod findings;
mod history;
mod logs;
mod panics;
mod ranks;
mod reading;
mod refusals;
mod report;

use flate2::{read::GzDecoder, write::GzEncoder, Compression};
use rdmadiag::model::bundle::format;
use serde_json::Value;
use std::{
    collections::BTreeMap,
    fs,
    io::{Read, Write},
    process::Command,
};
use tempfile::TempDir;

const ALPHA: &[u8] = include_bytes!("../samples/bundle-v1/alpha.tar.gz");
const BRAVO: &[u8] = include_bytes!("../samples/bundle-v1/bravo.tar.gz");
const MANIFEST: &str = "manifest.json";

struct Run {
    status: i32,
    output: String,
    errors: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let result = command.output().unwrap();
        Self {
            status: result.status.code().unwrap(),
            output: String::from_utf8(result.stdout).unwrap(),
            errors: String::from_utf8(result.stderr).unwrap(),
        }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.output).expect(&self.errors)
    }
}

fn rdmadiag(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rdmadiag"));
    command.args(arguments.split(' ')).current_dir(folder);
    command.env("TMPDIR", folder.path());
    command
}

/// Explains bundles, and checks that this leaves nothing on disk.
fn explain(arguments: &str, bundles: &[&[u8]]) -> Run {
    let folder = TempDir::new().unwrap();
    let mut command = rdmadiag(&folder, arguments);
    for (index, bundle) in bundles.iter().enumerate() {
        let name = format!("{index}.tar.gz");
        fs::write(folder.path().join(&name), bundle).unwrap();
        command.arg(name);
    }
    let run = Run::of(&mut command);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), bundles.len());
    run
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A bundle's files, to be changed and packed again.
#[derive(Clone)]
struct Files(BTreeMap<String, Vec<u8>>);

impl Files {
    fn of(bundle: &[u8]) -> Self {
        let mut archive = tar::Archive::new(GzDecoder::new(bundle));
        let files = archive.entries().unwrap().map(|entry| {
            let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
            entry.read_to_end(&mut bytes).unwrap();
            let path = entry.path().unwrap();
            let (_, path) = path.to_str().unwrap().split_once('/').unwrap();
            (path.into(), bytes)
        });
        Self(files.collect())
    }

    /// A host that was recording, and on which nothing has happened.
    fn idle() -> Self {
        let status = |text: &str| text[..text.find("\nsnapshot ").unwrap()].to_owned();
        (Self::of(ALPHA).without(&[format::LIVE, format::RING])).edit(format::SNAPSHOTS, status)
    }

    fn text(&self, path: &str) -> &str {
        std::str::from_utf8(&self.0[path]).unwrap()
    }

    fn edit(mut self, path: &str, change: impl Fn(&str) -> String) -> Self {
        self.0.insert(path.into(), change(self.text(path)).into());
        self
    }

    fn replace(self, path: &str, old: &str, new: &str) -> Self {
        assert!(self.text(path).contains(old), "{path} has no {old}");
        self.edit(path, |text| text.replace(old, new))
    }

    fn without(mut self, paths: &[&str]) -> Self {
        paths
            .iter()
            .for_each(|path| drop(self.0.remove(*path).unwrap()));
        self
    }

    fn tar(&self, folder: &str) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, bytes) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            let path = format!("{folder}{path}");
            archive.append_data(&mut header, path, &bytes[..]).unwrap();
        }
        archive.into_inner().unwrap()
    }

    fn packed(&self) -> Vec<u8> {
        gzip(&self.tar("bundle/"))
    }
}
