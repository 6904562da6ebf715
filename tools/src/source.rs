// SPDX-License-Identifier: GPL-2.0

//! Everything that is read: procfs, saved files, bundles and applications' logs.

pub mod bundle;
pub mod clock;
mod compression;
pub mod fields;
pub mod file;
pub mod history;
pub mod host;
mod hostlist;
mod lines;
pub mod log;
pub mod mad;
pub mod modules;
pub mod panic;
pub mod ports;
mod prefix;
pub mod ring;
pub mod selftest;
pub mod snapshot;
pub mod survey;
pub mod targets;
pub mod text;
