// SPDX-License-Identifier: GPL-2.0

//! Finding the largest payload that gets to ib_pingd's echo QP and back.

use super::{
    error::{Error, Result},
    link::Link,
    packet::{self, EchoQp},
    route::Route,
    session::{self, Plan},
    stop::Stop,
    ud::Datagrams,
    wire::ECHO_HEADER,
};
use crate::model::ping::{Direction, EchoFault, Finding, Sizes};
use std::time::{Duration, Instant};

/// A payload is padded to this on the wire, so only such sizes differ.
const STEP: usize = 4;

#[derive(PartialEq)]
enum Round {
    Passed,
    /// A small probe that followed came back alone.
    Lost,
    Silent,
}

struct Sweep<'a> {
    mads: &'a mut dyn Link,
    echoes: Datagrams,
    peer: EchoQp,
    route: &'a Route,
    plan: &'a Plan,
    stop: &'a Stop,
    /// How long a reply can be expected to take.
    patience: Duration,
}

fn no_echo(route: &Route, fault: EchoFault) -> Error {
    let host = route.path.destination;
    Finding::NoEcho { host, fault }.into()
}

/// Asks where the echo QP is. That also has the peer replace one that is broken.
fn locate(mads: &mut dyn Link, route: &Route, plan: &Plan, stop: &Stop) -> Result<EchoQp> {
    let request = |tid| packet::echo_qp_query(plan.oui, tid);
    let parse = |mad: &_| packet::echo_qp(plan.oui, mad);
    match session::call(mads, request, parse, plan.wait, stop)? {
        Some(Ok(Some(found))) => Ok(found),
        Some(_) => Err(no_echo(route, EchoFault::NoQp)),
        None => Err(no_echo(route, EchoFault::QueryUnanswered)),
    }
}

impl Sweep<'_> {
    /// Sends three probes that ask for `back` bytes, and then a small one to show that they have
    /// had their time.
    fn round(&mut self, size: usize, back: usize, wait: Duration) -> Result<Round> {
        let (tid, small_tid) = (self.echoes.tid()?, self.echoes.tid()?);
        let (probe, echo) = packet::echo(tid, size, back);
        let (small, small_echo) = packet::echo(small_tid, ECHO_HEADER, ECHO_HEADER);
        for payload in [&probe, &probe, &probe, &small] {
            self.echoes.send(self.peer.qpn, payload)?;
        }
        let (mut deadline, mut result) = (Instant::now() + wait, Round::Silent);
        while Instant::now() < deadline && !self.echoes.is_broken() {
            if !self.stop.sleep(&mut self.echoes, deadline)? {
                return Err(Finding::Interrupted.into());
            }
            while let Some(received) = self.echoes.receive()? {
                let from_peer = received.peer_qpn == Some(self.peer.qpn);
                if from_peer && received.payload == echo {
                    return Ok(Round::Passed);
                }
                if from_peer && received.payload == small_echo {
                    // The fabric or the peer's workers may have let it overtake.
                    deadline = deadline.min(Instant::now() + self.patience / 4);
                    result = Round::Lost;
                }
            }
        }
        Ok(result)
    }

    /// Makes sure that small probes pass, so that a loss can be put down to size.
    fn check_small(&mut self) -> Result<()> {
        for _ in 0..3 {
            if self.round(ECHO_HEADER, ECHO_HEADER, self.plan.wait)? == Round::Passed {
                return Ok(());
            }
            self.peer = locate(self.mads, self.route, self.plan, self.stop)?;
        }
        Err(no_echo(self.route, EchoFault::SmallProbesLost))
    }

    fn passes(&mut self, size: usize, back: usize) -> Result<bool> {
        for wait in [self.patience, self.plan.wait] {
            match self.round(size, back, wait)? {
                Round::Passed => return Ok(true),
                Round::Lost => {}
                Round::Silent => {
                    // On rxe, a packet that its own host refuses breaks the QP that sent it.
                    let before = self.peer.qpn;
                    self.peer = locate(self.mads, self.route, self.plan, self.stop)?;
                    let broke_theirs = self.peer.qpn != before;
                    self.check_small()?;
                    if broke_theirs {
                        break;
                    }
                }
            }
        }
        Ok(false)
    }
}

/// Returns the largest multiple of [`STEP`] from `good` up to `limit` that passes.
fn search(
    mut good: usize,
    limit: usize,
    mut passes: impl FnMut(usize) -> Result<bool>,
) -> Result<usize> {
    if passes(limit)? {
        return Ok(limit);
    }
    let mut bad = limit;
    while bad > good + STEP {
        let size = (good + bad) / 2 / STEP * STEP;
        *if passes(size)? { &mut good } else { &mut bad } = size;
    }
    Ok(good)
}

/// Sweeps up to the smaller of the ports' MTUs, and of `ceiling` if there is one.
pub fn run(
    mads: &mut dyn Link,
    route: &Route,
    ceiling: Option<usize>,
    plan: &Plan,
    stop: &Stop,
) -> Result<Sizes> {
    let peer = locate(mads, route, plan, stop)?;
    let echoes = Datagrams::open(route, peer.qkey)?;
    let (port_mtu, peer_mtu) = (echoes.mtu()?, peer.mtu);
    let limit = port_mtu.min(peer_mtu).min(ceiling.unwrap_or(usize::MAX));
    let mut sweep = Sweep {
        mads,
        echoes,
        peer,
        route,
        plan,
        stop,
        patience: plan.wait,
    };
    let start = Instant::now();
    sweep.check_small()?;
    let usual = (8 * start.elapsed()).max(Duration::from_millis(100));
    sweep.patience = usual.min(plan.wait);

    let largest = search(ECHO_HEADER, limit, |size| sweep.passes(size, size))?;
    let lost_on = match largest == limit {
        true => None,
        false if sweep.passes(largest + STEP, ECHO_HEADER)? => Some(Direction::Reply),
        false => Some(Direction::Request),
    };
    Ok(Sizes {
        largest_ok: largest,
        port_mtu,
        peer_mtu,
        lost_on,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_finds_every_threshold_in_few_probes() {
        for threshold in ECHO_HEADER..4200 {
            let mut probes = 0;
            let passes = |size| {
                probes += 1;
                Ok(size <= threshold)
            };
            let found = search(ECHO_HEADER, 4096, passes).unwrap();
            assert_eq!(found, (threshold / 4 * 4).min(4096));
            assert!(probes <= 11, "{probes} probes for {threshold}");
        }
    }
}
