// SPDX-License-Identifier: GPL-2.0

//! The echo QP, for probes that are larger than a MAD.

use crate::{
    counters::Outcome,
    port::{Port, Task},
    wire,
};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, new_mutex, Arc, Mutex},
};
use rdma::{
    address::{Origin, Path},
    ud::{Datagram, Endpoint, Handler},
};
use support::MaySleep;

struct Echo(Arc<Port>);

/// A datagram that has been turned into its reply, and the length to send.
struct Reply(Datagram, usize);

impl Task for Reply {
    fn origin(&self) -> Origin {
        self.0.origin()
    }

    fn is_slow(&self) -> bool {
        false
    }

    fn answer(self, _: &Port, path: &Path<'_>, sleep: &MaySleep) -> Result<(), Outcome> {
        Ok(self.0.reply(self.1, path, sleep)?)
    }
}

impl Handler for Echo {
    fn received(&self, mut datagram: Datagram, sleep: &MaySleep) {
        self.0.counters.echoes.add(1, Relaxed);
        let source_qpn = datagram.origin().qpn();
        let length = wire::echo(datagram.payload(), source_qpn).ok_or(Outcome::Ignored);
        Port::serve(&self.0, length.map(|n| Reply(datagram, n)), sleep);
    }

    fn sent(&self, success: bool) {
        self.0.sent(success);
    }

    fn dropped(&self) {
        self.0.counters.echoes.add(1, Relaxed);
        self.0.counters.begin();
        self.0.counters.end(Outcome::Failed);
    }
}

/// The echo QP of a port.
#[pin_data]
pub(crate) struct EchoQp {
    pub(crate) port: Arc<Port>,
    #[pin]
    endpoint: Mutex<Option<Endpoint<Echo>>>,
}

impl EchoQp {
    /// The queue pair itself is made by [`EchoQp::ensure`].
    pub(crate) fn new(port: Arc<Port>) -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self { port, endpoint <- new_mutex!(None) }),
            GFP_KERNEL,
        )
    }

    /// Returns the number of the queue pair, which is made anew if it is missing or broken.
    ///
    /// On rxe, a reply that is larger than the route's MTU breaks it.
    pub(crate) fn ensure(&self, sleep: &MaySleep) -> Result<u32> {
        let (port, mut echo) = (&self.port, self.endpoint.lock());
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

    /// Ends all work, once the MAD agents have gone. No worker then has a reference to the port.
    pub(crate) fn stop(&self) {
        // A worker could still make a new queue pair, and that could still queue work.
        self.port.flush();
        drop(self.endpoint.lock().take());
        self.port.flush();
    }
}
