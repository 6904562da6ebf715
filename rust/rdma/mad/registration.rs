// SPDX-License-Identifier: GPL-2.0

//! Clients that have MAD agents.

use super::agent::{Agent, Filter, Handler};
use crate::{
    client::{self, Client},
    device::Device,
};
use kernel::{prelude::*, sync::Arc};
use support::MaySleep;

/// A [`Client`] that answers MADs.
pub trait MadClient: Client {
    /// What its agents do.
    type Handler: Handler;

    /// Called after [`Client::add`] has succeeded. The agents are unregistered before `data` is
    /// dropped, after an error too.
    fn register_agents(
        &self,
        data: &mut Self::Data<'_>,
        agents: Agents<'_, Self::Handler>,
        sleep: &MaySleep,
    ) -> Result;
}

/// The agents that a [`MadClient`] has on one device.
///
/// # Invariants
///
/// `list` is dropped before `device` is taken from the MAD core.
pub struct Agents<'a, H: Handler> {
    device: &'a Device,
    list: &'a mut KVec<Agent<H>>,
}

impl<H: Handler> Agents<'_, H> {
    /// Registers an agent on `port`. Fails with `EINVAL` if another has taken these requests.
    pub fn register(&mut self, port: u32, filter: &Filter, handler: H) -> Result {
        // SAFETY: The agent goes into `list`, which no other code can reach and which is dropped
        // before the MAD core closes the ports of `device`; or it is dropped right here.
        let agent = unsafe { Agent::register(self.device, port, filter, handler) }?;
        Ok(self.list.push(agent, GFP_KERNEL)?)
    }
}

/// Private, so that only a [`client::Registration`] can call its `add` and own the result.
struct WithAgents<T>(Arc<T>);

/// The agents come first, and so are dropped first.
struct Attached<'a, T: MadClient> {
    agents: KVec<Agent<T::Handler>>,
    data: T::Data<'a>,
}

impl<T: MadClient> Client for WithAgents<T> {
    type Data<'a> = Attached<'a, T>;

    fn add<'a>(&'a self, device: &'a Device, sleep: &MaySleep) -> Result<Attached<'a, T>> {
        let mut attached = Attached::<T> {
            agents: KVec::new(),
            data: self.0.add(device, sleep)?,
        };
        let list = &mut attached.agents;
        // INVARIANT: The registration drops a client's data before the device is taken from any
        // earlier client, and the MAD core registers when `ib_core` is loaded.
        self.0
            .register_agents(&mut attached.data, Agents { device, list }, sleep)?;
        Ok(attached)
    }

    fn renamed(&self, attached: &mut Attached<'_, T>, device: &Device) {
        self.0.renamed(&mut attached.data, device);
    }
}

/// A registered [`MadClient`]. Dropping it unregisters its agents, and then drops its data.
#[pin_data]
pub struct Registration<T: MadClient> {
    #[pin]
    client: client::Registration<WithAgents<T>>,
}

impl<T: MadClient> Registration<T> {
    /// Is [`client::Registration::new`] for a client that has agents.
    pub fn new(name: &'static CStr, client: Arc<T>) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            client <- client::Registration::new(name, Arc::new(WithAgents(client), GFP_KERNEL)?),
        })
    }
}
