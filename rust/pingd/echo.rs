// SPDX-License-Identifier: GPL-2.0

//! The echo QP, for probes that are larger than a MAD.

use crate::{
    counters::Fate,
    port::{Port, Task},
    wire,
};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};
use rdma::{
    ud::{Datagram, Endpoint, Handler, Origin, Path},
    MaySleep,
};

pub(crate) struct Echo(Arc<Port>);

/// A datagram that has been turned into its reply, and the length to send.
struct Reply(Datagram, usize);

impl Task for Reply {
    fn origin(&self) -> Origin {
        self.0.origin()
    }

    fn is_slow(&self) -> bool {
        false
    }

    fn answer(self, _: &Arc<Port>, path: &Path<'_>, sleep: &MaySleep) -> Result<(), Fate> {
        Ok(self.0.reply(self.1, path, sleep)?)
    }
}

impl Handler for Echo {
    fn received(&self, mut datagram: Datagram, sleep: &MaySleep) {
        self.0.counters.echoes.add(1, Relaxed);
        let source_qpn = datagram.origin().qpn();
        let length = wire::echo(datagram.payload(), source_qpn).ok_or(Fate::Ignored);
        Port::serve(&self.0, length.map(|n| Reply(datagram, n)), sleep);
    }

    fn sent(&self, success: bool) {
        self.0.sent(success);
    }

    fn dropped(&self) {
        self.0.counters.echoes.add(1, Relaxed);
        self.0.counters.begin();
        self.0.counters.end(Fate::Failed);
    }
}

/// Returns the number of the port's echo QP, which is made anew if it is missing or broken.
///
/// On rxe, a reply that is larger than the route's MTU breaks it.
pub(crate) fn ensure(port: &Arc<Port>, sleep: &MaySleep) -> Result<u32> {
    let mut echo = port.echo.lock();
    if let Some(endpoint) = echo.as_ref().filter(|endpoint| !endpoint.is_broken()) {
        return Ok(endpoint.number());
    }
    *echo = None;
    port.counters.echo_qpn.store(0, Relaxed);
    let (device, handler) = (&port.device, Echo(port.clone()));
    let endpoint = Endpoint::new(
        c"ib_pingd",
        device,
        port.number,
        wire::ECHO_QKEY,
        handler,
        sleep,
    )?;
    let number = echo.insert(endpoint).number();
    port.counters.echo_qpn.store(number, Relaxed);
    Ok(number)
}
