// SPDX-License-Identifier: GPL-2.0

//! The MAD agents of one port, and their answers.

use crate::{
    counters::{Counters, Outcome},
    echo::EchoQps,
    params::{ASK_PEER, OUI, SYSSTAT},
    port::{Port, Task},
    wire::{self, LiveQp, Looked, Mad, Presence, Question},
};
use core::{fmt::Write, ops::RangeInclusive};
use kernel::{prelude::*, sync::Arc};
use rdma::{
    address::{Origin, Path},
    device::{Device, DeviceName},
    driver::Driver,
    mad::{Agents, Filter, Handler, Reply, Request},
    peer,
    qp::QpRef,
};
use support::{
    host::{cpus, host_names},
    text::Text,
    MaySleep,
};

/// `ibsysstat`'s own server lists no more.
const MAX_CPUS: usize = 256;
const MAX_CPU_LINE: usize = 128;

struct MadTask {
    request: Request,
    question: Question,
    echo: Arc<EchoQps>,
}

impl Task for MadTask {
    fn origin(&self) -> Origin {
        self.request.origin()
    }

    fn is_slow(&self) -> bool {
        match self.question {
            Question::Name | Question::Alive | Question::Unsupported(_) => false,
            Question::Cpus(_) | Question::EchoQp | Question::Qp(..) => true,
        }
    }

    fn answer(self, port: &Port, path: &Path<'_>, sleep: &MaySleep) -> Result<(), Outcome> {
        let request = self.request.mad().ok_or(Outcome::Short)?;
        let reply = match self.question {
            Question::Name => {
                let (host, domain) = host_names();
                wire::name(request, host.as_bytes(), domain.as_bytes())
            }
            Question::Alive => wire::reply(request, 0, &[]),
            Question::Unsupported(status) => wire::reply(request, status, &[]),
            Question::EchoQp => {
                let qpn = self
                    .echo
                    .ensure(self.origin().pkey_index(), sleep)
                    .unwrap_or(0);
                wire::echo_qp(request, qpn, port.mtu(sleep).ok_or(Outcome::Failed)?)
            }
            Question::Qp(ours, theirs) => {
                let (at, origin) = ((&*port.device, port.number), self.origin());
                let question = peer::Query::new(at, &origin, path, (ours, theirs));
                describe_qp(request, port, &question, sleep)
            }
            Question::Cpus(ref wanted) => return self.list_cpus(wanted.clone(), port, path, sleep),
        };
        Ok(port.with_handle(|| self.request.reply(&reply, path, sleep))?)
    }
}

impl MadTask {
    /// Each segment after the first counts as one more request.
    fn list_cpus(
        &self,
        wanted: RangeInclusive<u32>,
        port: &Port,
        path: &Path<'_>,
        sleep: &MaySleep,
    ) -> Result<(), Outcome> {
        let (request, text) = (self.request.mad().ok_or(Outcome::Short)?, cpu_list()?);
        let send = |mad: Mad| Ok(port.with_handle(|| self.request.reply(&mad, path, sleep))?);
        let mut segments = wanted.map_while(|n| wire::segment(request, text.as_bytes(), n));
        send(segments.next().ok_or(Outcome::Ignored)?)?;
        for segment in segments {
            port.counters.begin();
            if let Err(outcome) = port.admit(&self.origin()).and_then(|()| send(segment)) {
                port.counters.end(outcome);
                break;
            }
        }
        Ok(())
    }
}

fn cpu_list() -> Result<Text> {
    let mut text = Text::with_capacity(MAX_CPUS * MAX_CPU_LINE)?;
    for cpu in cpus().take(MAX_CPUS) {
        let (mhz, khz) = (cpu.khz / 1000, cpu.khz % 1000);
        writeln!(
            text,
            "cpu {}: model {} MHZ {mhz}.{khz:03}",
            cpu.number, cpu.model
        )?;
    }
    text.push(b"\0")?;
    Ok(text)
}

/// A queue pair that is connected to someone else gets the same answer as one that does not exist,
/// unless its driver cannot tell to whom.
fn presence(device: &Device, question: &peer::Query, sleep: &MaySleep) -> Presence {
    let Some(qp) = QpRef::numbered(device, question.qpn, sleep).next() else {
        return Presence::Absent;
    };
    let attributes = Driver::of(device)
        .reports_path()
        .then(|| qp.query(sleep).ok());
    let Some(qp) = attributes.flatten() else {
        return Presence::Unknown;
    };
    match qp.state.zip(qp.dest_qpn) {
        Some((state, dest_qpn)) if question.matches_path(qp.port, qp.path.as_ref()) => {
            Presence::Live(LiveQp {
                state: state as u8,
                mtu: qp.mtu.unwrap_or(0) as u16,
                dest_qpn,
            })
        }
        _ => Presence::Absent,
    }
}

fn describe_qp(request: &Mad, port: &Port, question: &peer::Query, sleep: &MaySleep) -> Mad {
    if ASK_PEER.get() == 0 {
        return wire::qp(request, Looked::Nowhere, Presence::Absent, &[]);
    }
    let live = port.query(|| sleep.without_io(|| presence(&port.device, question, sleep)));
    let mut facts = [0; wire::FACTS_SIZE];
    let looked = match question.ask(&mut facts, sleep) {
        Ok(_) => Looked::AtRecordsToo,
        Err(_) => Looked::AtLiveQps,
    };
    wire::qp(request, looked, live, &facts)
}

pub(crate) struct Listener(Arc<EchoQps>);

impl Handler for Listener {
    fn received(&self, request: Request, sleep: &MaySleep) {
        let mad = request.mad().ok_or(Outcome::Short);
        let question = mad.and_then(|mad| wire::parse(mad).ok_or(Outcome::Ignored));
        let task = question.map(|question| MadTask {
            request,
            question,
            echo: self.0.clone(),
        });
        Port::serve(&self.0.port, task, sleep);
    }

    fn sent(&self, success: bool) {
        self.0.port.sent(success);
    }

    fn retire(&self, reply: Reply, sleep: &MaySleep) {
        Port::retire(&self.0.port, reply, sleep);
    }
}

/// Answers on one port. It is dropped after its agents have gone.
pub(crate) struct Responder(Arc<EchoQps>);

impl Responder {
    pub(crate) fn new(device: &Device, number: u32) -> Result<Self> {
        let counters = Arc::new(Counters::new(), GFP_KERNEL)?;
        EchoQps::new(Port::new(device, number, counters)?).map(Self)
    }

    pub(crate) fn port(&self) -> &Arc<Port> {
        &self.0.port
    }

    /// Registers the agents, and returns the states of the ping class and the sysstat class.
    ///
    /// A class that cannot be served is logged.
    pub(crate) fn start(
        &self,
        agents: &mut Agents<'_, Listener>,
        sleep: &MaySleep,
    ) -> [&'static str; 2] {
        let (name, number): (DeviceName, _) = (self.port().device.name(), self.port().number);
        let mut listen = |class, what| {
            let [_, oui @ ..] = OUI.get().to_be_bytes();
            let filter = Filter {
                class,
                version: wire::VERSION,
                oui,
            };
            let result = agents.register(number, &filter, Listener(self.0.clone()));
            result.inspect_err(|&error| match error == EINVAL {
                true => pr_warn!(
                    "{} port {}: the {} class is taken, perhaps by ib{} -S; skipping it\n",
                    name,
                    number,
                    what,
                    what
                ),
                false => pr_warn!("{} port {}: no MAD agent: {:?}\n", name, number, error),
            })
        };
        let ping = listen(wire::PING, "ping");
        let sysstat = (SYSSTAT.get() != 0).then(|| listen(wire::SYSSTAT, "sysstat"));
        if let Some(Err(error)) = ping.is_ok().then(|| self.0.ensure(0, sleep)) {
            pr_warn!("{} port {}: no echo QP: {:?}\n", name, number, error);
        }
        [Some(ping), sysstat].map(|result| match result {
            Some(Ok(())) => "serving",
            Some(Err(error)) if error == EINVAL => "taken",
            Some(Err(_)) => "failed",
            None => "off",
        })
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.0.stop();
    }
}
