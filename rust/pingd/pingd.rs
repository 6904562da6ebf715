// SPDX-License-Identifier: GPL-2.0

//! Answers `ibping` on every port that has a QP1.
//!
//! Each port has a [`responder`] for MADs and [`echo`] QPs. Both hand their requests to the
//! [`port`], which applies the [`limit`]s.

mod counters;
mod echo;
mod limit;
mod params;
mod port;
mod responder;
mod wire;

use core::fmt::Write;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
    InPlaceModule,
};
use port::Port;
use rdma::{
    client::Client,
    device::{Device, DeviceName},
    mad::{self, Agents, MadClient},
};
use responder::{Listener, Responder};
use support::{
    identity::Identity,
    procfs::{self, Place},
    text::Text,
    MaySleep,
};

module! {
    type: PingModule,
    name: "ib_pingd",
    description: "Answers ibping on every RDMA port",
    license: "GPL",
}

#[pin_data]
struct PingModule {
    _file: procfs::Entry<Ports>,
    #[pin]
    _client: mad::Registration<Ports>,
}

impl InPlaceModule for PingModule {
    fn init(_: &'static ThisModule) -> impl PinInit<Self, Error> {
        pin_init::pin_init_scope(|| {
            rdma::ib_core::check(c"ib_pingd")?;
            let ports = pin_init!(Ports { list <- new_mutex!(KVec::new()) });
            let ports = Arc::pin_init(ports, GFP_KERNEL)?;
            Ok(try_pin_init!(Self {
                _file: procfs::Entry::new(Place::Root(c"driver/ib_pingd"), 0o444, ports.clone())?,
                _client <- mad::Registration::new(c"pingd", ports),
            }))
        })
    }
}

/// One line of `/proc/driver/ib_pingd`.
struct Line {
    device: Identity,
    name: DeviceName,
    states: [&'static str; 2],
    port: Arc<Port>,
}

#[pin_data]
struct Ports {
    #[pin]
    list: Mutex<KVec<Line>>,
}

/// The responders of one device.
struct Served<'a> {
    ports: &'a Ports,
    device: Identity,
    responders: KVec<Responder>,
}

impl Client for Ports {
    type Data<'a> = Served<'a>;

    fn add<'a>(&'a self, device: &'a Device, _: &MaySleep) -> Result<Served<'a>> {
        let mut served = Served {
            ports: self,
            device: device.identity(),
            responders: KVec::new(),
        };
        for number in device.ports().filter(|&number| device.has_qp1(number)) {
            served
                .responders
                .push(Responder::new(device, number)?, GFP_KERNEL)?;
        }
        Ok(served)
    }

    fn renamed(&self, served: &mut Served<'_>, device: &Device) {
        let mut list = self.list.lock();
        for port in list.iter_mut().filter(|port| port.device == served.device) {
            port.name = device.name();
        }
    }
}

impl MadClient for Ports {
    type Handler = Listener;

    fn register_agents(
        &self,
        served: &mut Served<'_>,
        mut agents: Agents<'_, Listener>,
        sleep: &MaySleep,
    ) -> Result {
        for responder in &served.responders {
            let port = responder.port();
            let line = Line {
                device: served.device,
                name: port.device.name(),
                states: responder.start(&mut agents, sleep),
                port: port.clone(),
            };
            self.list.lock().push(line, GFP_KERNEL)?;
        }
        Ok(())
    }
}

impl Drop for Served<'_> {
    fn drop(&mut self) {
        let mut list = self.ports.list.lock();
        list.retain(|port| port.device != self.device);
    }
}

impl procfs::File for Ports {
    const PIECE: usize = 512;

    /// The index of the next line.
    type Cursor = usize;

    fn open(&self) -> Result<usize> {
        Ok(0)
    }

    fn read(&self, index: &mut usize, text: &mut Text, sleep: &MaySleep) -> Result {
        if let Some(line) = self.list.lock().get(*index) {
            let (name, port) = (line.name, &line.port);
            let deaf = port.has_lost_qp1(sleep);
            let [state, sysstat] = line.states.map(|state| match state {
                "serving" if deaf => "qp1_failed",
                state => state,
            });
            writeln!(
                text,
                "device=\"{name}\" port={} state={state} {} sysstat={sysstat}",
                port.number, *port.counters
            )?;
            *index = index.saturating_add(1);
        }
        Ok(())
    }
}
