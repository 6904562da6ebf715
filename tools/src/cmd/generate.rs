// SPDX-License-Identifier: GPL-2.0

//! `rdmadiag generate`: manual pages and shell completions, made from the command line's definition.

use anyhow::{Context, Result};
use clap::{Command, Subcommand};
use clap_complete::Shell;
use clap_mangen::Man;
use serde_json::json;
use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

/// The sections that end every page.
const CLOSING: &str = r".SH EXIT STATUS
.TP
.B 0
Success.
.TP
.B 1
From ping, explain and snap show \-\-ask\-peer: a bad path, a finding or no answer.
From selftest: a mismatch.
.TP
.B 2
A wrong call or missing set\-up. The message names the fix.
.SH SEE ALSO
.BR rdma (8),
and the manual in
.I share/doc/rdmadiag
under the prefix that the tool was installed to.
";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// Write a manual page for each command into DIR
    Man { dir: PathBuf },
    /// Print a shell's completions
    Completions { shell: Shell },
}

/// The command line without its hidden commands, which clap_complete would offer.
fn public_command(all: &Command) -> Command {
    Command::new(env!("CARGO_PKG_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|c| !c.is_hide_set()).cloned())
        .subcommand_required(true)
        .disable_help_subcommand(true)
}

/// Writes the pages of `command` and of all below it, and adds their paths to `written`.
fn write_pages(command: &Command, dir: &Path, written: &mut Vec<PathBuf>) -> Result<()> {
    let man = Man::new(command.clone()).source(concat!("rdmadiag ", env!("CARGO_PKG_VERSION")));
    let path = dir.join(man.get_filename());
    let mut page = Vec::new();
    man.render(&mut page)?;
    page.extend(CLOSING.as_bytes());
    fs::write(&path, page).with_context(|| format!("cannot write {}", path.display()))?;
    written.push(path);
    command
        .get_subcommands()
        .try_for_each(|below| write_pages(below, dir, written))
}

/// Describes the command line `all`.
pub fn run(args: &Args, all: &Command, json: bool) -> Result<ExitCode> {
    let mut command = public_command(all);
    let out = &mut io::stdout().lock();
    match &args.what {
        What::Man { dir } => {
            fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
            command.build();
            let mut written = Vec::new();
            write_pages(&command, dir, &mut written)?;
            if json {
                let pages: Vec<_> = written.iter().map(|path| path.to_string_lossy()).collect();
                writeln!(out, "{}", json!({ "pages": pages }))?;
            }
        }
        What::Completions { shell } => {
            // clap_complete panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut command, env!("CARGO_PKG_NAME"), &mut script);
            if json {
                let script = String::from_utf8_lossy(&script);
                writeln!(out, "{}", json!({ "script": script }))?;
            } else {
                out.write_all(&script)?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
