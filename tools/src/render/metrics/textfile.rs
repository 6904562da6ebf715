// SPDX-License-Identifier: GPL-2.0

//! The file for node_exporter's textfile collector.

use crate::source::file;
use anyhow::{ensure, Result};
use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
};

/// Replaces a file such that a reader gets all of the old text or all of the new.
pub fn replace(path: &Path, text: &str) -> Result<()> {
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
