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
///
/// # Examples
///
/// Logging the requests of one vendor class, on every port that has a QP1.
///
/// ```
/// use kernel::{prelude::*, sync::Arc};
/// use rdma::{
///     client::Client,
///     device::Device,
///     mad::{Agents, Filter, Handler, MadClient, Registration, Request},
///     MaySleep,
/// };
///
/// const FILTER: Filter = Filter {
///     class: 0x3f,
///     version: 1,
///     oui: [0x00, 0x14, 0x05],
/// };
///
/// struct Logger;
///
/// impl Handler for Logger {
///     fn received(&self, request: Request, _: &MaySleep) {
///         pr_debug!("a request from QP {}\n", request.origin().qpn());
///     }
///
///     fn sent(&self, _: bool) {}
/// }
///
/// struct Vendor;
///
/// impl Client for Vendor {
///     type Data<'a> = &'a Device;
///
///     fn add<'a>(&'a self, device: &'a Device, _: &MaySleep) -> Result<&'a Device> {
///         Ok(device)
///     }
/// }
///
/// impl MadClient for Vendor {
///     type Handler = Logger;
///
///     fn register_agents(
///         &self,
///         device: &mut &Device,
///         mut agents: Agents<'_, Logger>,
///         _: &MaySleep,
///     ) -> Result {
///         let mut ports = device.ports().filter(|&port| device.has_qp1(port));
///         ports.try_for_each(|port| agents.register(port, &FILTER, Logger))
///     }
/// }
///
/// fn register() -> Result<Pin<KBox<Registration<Vendor>>>> {
///     let client = Arc::new(Vendor, GFP_KERNEL)?;
///     KBox::pin_init(Registration::new(c"vendor", client), GFP_KERNEL)
/// }
/// ```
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
