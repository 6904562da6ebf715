// SPDX-License-Identifier: GPL-2.0

//! The echo QPs, for probes that are larger than a MAD.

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

    fn answer(self, port: &Port, path: &Path<'_>, sleep: &MaySleep) -> Result<(), Outcome> {
        Ok(port.with_handle(|| self.0.reply(self.1, path, sleep))?)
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

/// How many partitions of a port have an echo QP at a time.
const PARTITIONS: usize = 8;
/// One keeps its place for this long after it was asked for, which is longer than a sweep takes.
const LEASE_NS: u64 = 60_000_000_000;

struct Partition {
    pkey_index: u16,
    endpoint: Endpoint<Echo>,
    until_ns: u64,
}

/// The echo QPs of a port. A UD queue pair takes datagrams of only one partition.
#[pin_data]
pub(crate) struct EchoQps {
    pub(crate) port: Arc<Port>,
    /// The first is for index 0 alone.
    #[pin]
    partitions: Mutex<[Option<Partition>; PARTITIONS]>,
}

impl EchoQps {
    /// The queue pairs themselves are made by [`EchoQps::ensure`].
    pub(crate) fn new(port: Arc<Port>) -> Result<Arc<Self>> {
        let this = pin_init!(Self { port, partitions <- new_mutex!([const { None }; PARTITIONS]) });
        Arc::pin_init(this, GFP_KERNEL)
    }

    /// Returns the number of a partition's queue pair, which is made if it is missing or broken.
    ///
    /// On rxe, a reply that is larger than the route's MTU breaks it.
    pub(crate) fn ensure(&self, pkey_index: u16, sleep: &MaySleep) -> Result<u32> {
        let (port, mut partitions) = (&self.port, self.partitions.lock());
        let now_ns = support::monotonic_ns();
        let [first, others @ ..] = &mut *partitions;
        let is_own =
            |place: &Option<Partition>| place.as_ref().is_some_and(|p| p.pkey_index == pkey_index);
        let is_free =
            |place: &Option<Partition>| place.as_ref().is_none_or(|p| p.until_ns < now_ns);
        let other = (others.iter().position(is_own)).or_else(|| others.iter().position(is_free));
        let place = match pkey_index {
            0 => first,
            _ => other.and_then(|index| others.get_mut(index)).ok_or(EBUSY)?,
        };

        let usable = |old: &Partition| old.pkey_index == pkey_index && !old.endpoint.is_broken();
        let show =
            |number| _ = (pkey_index == 0).then(|| port.counters.echo_qpn.store(number, Relaxed));
        let endpoint = match place.take().filter(usable) {
            Some(old) => old.endpoint,
            None => {
                show(0);
                let (at, handler) = ((port.number, pkey_index), Echo(port.clone()));
                Endpoint::in_partition(
                    c"ib_pingd",
                    &port.device,
                    at,
                    wire::ECHO_QKEY,
                    handler,
                    sleep,
                )?
            }
        };
        let number = endpoint.number();
        show(number);
        *place = Some(Partition {
            pkey_index,
            endpoint,
            until_ns: now_ns.saturating_add(LEASE_NS),
        });
        Ok(number)
    }

    /// Ends all work, once the MAD agents have gone. No worker then has a reference to the port.
    pub(crate) fn stop(&self) {
        // A worker could still make a new queue pair, and that could still queue work.
        self.port.flush();
        let partitions = core::mem::take(&mut *self.partitions.lock());
        drop(partitions);
        self.port.flush();
    }
}
