// SPDX-License-Identifier: GPL-2.0

//! Writing the bundle, so that it is either whole or not there.

use crate::{
    model::bundle::format::{Files, Manifest, MANIFEST},
    source::file::{folder_of, is_standard},
};
use anyhow::{ensure, Context, Result};
use flate2::{write::GzEncoder, Compression};
use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, IsTerminal, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};
use tempfile::NamedTempFile;

const MODE: u32 = 0o600;

pub enum Destination<'a> {
    Stdout,
    File(&'a Path),
}

fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let file = (tempfile::Builder::new().prefix(".rdmadiag-")).tempfile_in(folder_of(path))?;
    file.as_file()
        .set_permissions(Permissions::from_mode(MODE))?;
    Ok(file)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl<'a> Destination<'a> {
    /// Finds out now, and not after minutes of collecting, whether writing can work.
    pub fn check(path: &'a Path) -> Result<Self> {
        if is_standard(path) {
            let is_terminal = io::stdout().is_terminal();
            ensure!(
                !is_terminal,
                "a bundle is not text: redirect it, or give -o FILE"
            );
            return Ok(Self::Stdout);
        }
        let check = || {
            // Renaming over /dev/null, or over a link, would replace that.
            let replaceable = fs::symlink_metadata(path).map_or(true, |old| old.is_file());
            let named = path.file_name().is_some() && !path.to_string_lossy().ends_with('/');
            ensure!(
                replaceable && named,
                "it is not a plain file: give -o FILE.tar.gz, or -o -"
            );
            ensure!(folder_of(path).is_dir(), "its folder does not exist");
            beside(path).map_err(|error| io::Error::from(error.kind()))?;
            Ok(Self::File(path))
        };
        check().with_context(|| cannot_write(path))
    }

    pub fn write(&self, folder: &str, manifest: &Manifest, files: &Files) -> Result<()> {
        let Self::File(path) = *self else {
            return Ok(pack(io::stdout().lock(), folder, manifest, files)?);
        };
        let write = || -> io::Result<()> {
            let file = beside(path)?;
            pack(file.as_file(), folder, manifest, files)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            // The host may be about to be reset. Not every file system can sync a folder.
            let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
            Ok(())
        };
        write().with_context(|| cannot_write(path))
    }
}

fn pack(out: impl Write, folder: &str, manifest: &Manifest, files: &Files) -> io::Result<()> {
    let gzip = GzEncoder::new(BufWriter::new(out), Compression::default());
    let mut archive = tar::Builder::new(gzip);
    let mut append = |path: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(MODE);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(manifest.wall_ns / 1_000_000_000);
        archive.append_data(&mut header, format!("{folder}/{path}"), bytes)
    };
    // It comes first, so that a reader knows the version before the rest.
    append(MANIFEST, &serde_json::to_vec_pretty(manifest)?)?;
    for (path, bytes) in files {
        append(path, bytes)?;
    }
    archive.into_inner()?.finish()?.flush()
}
