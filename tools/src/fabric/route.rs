// SPDX-License-Identifier: GPL-2.0

//! A path that can be sent along.

use super::{error, verbs::Device};
use crate::{
    model::ping::{Finding, Flow, Path},
    source::ports::Port,
};
use anyhow::{anyhow, Error, Result};
use std::rc::Rc;

/// What the user has said of the way to a target.
#[derive(Clone, Default)]
pub struct Selector {
    pub device: Option<String>,
    pub port: Option<u8>,
    pub source: Option<String>,
    pub ipv4: bool,
    pub ipv6: bool,
    pub flow: Flow,
    pub pkey: Option<u16>,
}

#[derive(Clone)]
pub struct Route {
    pub path: Path,
    /// The device, if finding the path took opening it.
    pub opened: Option<Rc<Device>>,
}

impl Route {
    pub fn device(&self) -> Result<Rc<Device>> {
        self.opened
            .clone()
            .map_or_else(|| Device::open(&self.path.device), Ok)
    }

    pub fn with_default_flow(&self) -> Self {
        let mut route = self.clone();
        route.path.flow = Flow::default();
        route
    }
}

/// Puts a path into the partition of `pkey`, or else leaves it at its index.
pub fn in_partition(mut path: Path, pkey: Option<u16>) -> error::Result<Path> {
    let port = Port::new(&path.device, path.port);
    let Some(pkey) = pkey else {
        path.pkey = port.pkey(path.pkey_index);
        return Ok(path);
    };
    let (index, own) = port.membership(pkey).ok_or(Finding::NotInPartition {
        device: port.device,
        port: port.number,
        pkey,
    })?;
    (path.pkey_index, path.pkey) = (index, Some(own));
    Ok(path)
}

pub fn no_mads(device: &str) -> Error {
    anyhow!("{device} is an iWARP device, and iWARP has no MADs: it runs over TCP, so use ping(8)")
}
