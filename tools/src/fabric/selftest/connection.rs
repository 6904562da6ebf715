// SPDX-License-Identifier: GPL-2.0

//! Two QPs that are connected, shown to work, and then broken.

use super::{
    end::End,
    loopback::Loopback,
    recipe::{Recipe, Responder},
};
use crate::{
    fabric::{sys::*, verbs::Region},
    model::{
        selftest::{Case, Reaction, Trial},
        verbs::{Opcode, QpType},
    },
    source::clock::monotonic_ns,
};
use anyhow::{ensure, Context, Result};
use std::{
    io, thread,
    time::{Duration, Instant},
};

const QKEY: u32 = 0x5e1f_7e57;
/// Longer than the retries to a peer that is gone, even where the device has a least timeout.
const COMPLETION_WITHIN: Duration = Duration::from_secs(5);
/// The lengths of the sends that wait behind the faulty request.
const FOLLOWERS: [u32; 2] = [120, 136];
/// Enough for the followers, and some to flush.
const SPARE_RECEIVES: u32 = 4;
const PATH_ADVICE: &str =
    "run this in the network namespace of its interface, or choose a GID with --gid-index";

pub struct Connection<'a> {
    loopback: &'a Loopback,
    case: Case,
    completed_ns: u64,
    // The requester goes first, so that it never sends to a number that has been given up.
    requester: End,
    responder: End,
}

/// Takes a QP from RESET to RTS.
fn connect(end: &mut End, peer: u32, attributes: &ibv_qp_attr) -> io::Result<()> {
    let masks = if end.seen.kind == QpType::Ud {
        end.qp.send_to(attributes.ah_attr, peer, QKEY)?;
        [IBV_QP_QKEY, 0, 0]
    } else {
        end.seen.dest_qpn = Some(peer);
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        [
            IBV_QP_ACCESS_FLAGS,
            path | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
            IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
        ]
    };
    let attributes = &ibv_qp_attr {
        dest_qp_num: peer,
        ..*attributes
    };
    let [init, rtr, rts] = masks;
    end.qp.modify(
        IBV_QPS_INIT,
        attributes,
        init | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    )?;
    end.qp.modify(IBV_QPS_RTR, attributes, rtr)?;
    end.qp.modify(IBV_QPS_RTS, attributes, rts | IBV_QP_SQ_PSN)
}

impl<'a> Connection<'a> {
    /// Runs a case until the requester has its completions. `None` if the device lacks the means.
    pub fn provoke(loopback: &'a Loopback, case: Case) -> Result<Option<Self>> {
        let recipe = Recipe::of(case.fault);
        if recipe.is_atomic() && !loopback.has_atomics {
            return Ok(None);
        }
        let mut this = Self::open(loopback, case, &recipe)?;
        this.exchange()?;
        this.inject(&recipe).context("cannot post the requests")?;
        this.wait(COMPLETION_WITHIN, |this| Ok(this.requester.is_settled()))?;
        this.completed_ns = monotonic_ns();
        Ok(Some(this))
    }

    fn open(loopback: &'a Loopback, case: Case, recipe: &Recipe) -> Result<Self> {
        let atomic = if recipe.is_atomic() {
            IBV_ACCESS_REMOTE_ATOMIC
        } else {
            0
        };
        let remote = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | atomic;
        let end = || {
            End::new(
                &loopback.device,
                &recipe.kind,
                IBV_ACCESS_LOCAL_WRITE | remote,
            )
            .context("cannot create a QP: see ulimit -l and rdma resource")
        };
        let (mut requester, mut responder) = (end()?, end()?);
        // 0.4 s in all where the retries are to run out, and else 3.8 s.
        let (timeout, retry_cnt) = match recipe.responder {
            Responder::Gone => (15, 2),
            _ => (17, 6),
        };
        let attributes = ibv_qp_attr {
            port_num: loopback.adapter.port,
            ah_attr: loopback.address,
            path_mtu: loopback.mtu,
            qkey: QKEY,
            qp_access_flags: if recipe.responder == Responder::NoAccess {
                0
            } else {
                remote
            },
            max_rd_atomic: 1,
            max_dest_rd_atomic: 1,
            timeout,
            retry_cnt,
            // One more try, after 1.28 ms.
            rnr_retry: 1,
            min_rnr_timer: 14,
            ..Default::default()
        };
        connect(&mut requester, responder.seen.qpn, &attributes)
            .and_then(|()| connect(&mut responder, requester.seen.qpn, &attributes))
            .map_err(|error| {
                anyhow::anyhow!("cannot connect the port to itself ({error}): {PATH_ADVICE}")
            })?;
        Ok(Self {
            loopback,
            case,
            completed_ns: 0,
            requester,
            responder,
        })
    }

    /// Sends one good message, so that what fails later is the fault and not the path.
    fn exchange(&mut self) -> Result<()> {
        self.responder.post_receives(1)?;
        let work = self.requester.work(Opcode::Send, 96, None);
        self.requester.qp.post_sends(&[work])?;
        let failed =
            |this: &Self| this.requester.seen.has_failed() || this.responder.seen.has_failed();
        let arrived = |this: &Self| this.requester.is_drained() && this.responder.is_drained();
        self.wait(COMPLETION_WITHIN, |this| Ok(arrived(this) || failed(this)))?;
        let error = self.requester.seen.first_error.as_ref();
        ensure!(
            arrived(self) && !failed(self),
            "a send from the port to itself did not arrive{}: {PATH_ADVICE}",
            error.map_or(String::new(), |error| format!(" ({})", error.name))
        );
        Ok(())
    }

    fn inject(&mut self, recipe: &Recipe) -> io::Result<()> {
        let (requester, responder) = (&mut self.requester, &mut self.responder);
        let device = &self.loopback.device;
        match recipe.responder {
            Responder::Receives(length, key) => {
                let mut work = responder.work(Opcode::Recv, length, None);
                work.lkey = responder.key(device, key, Region::lkey)?;
                responder.qp.post_receive(&work)?;
                responder.post_receives(SPARE_RECEIVES)?;
            }
            Responder::NoAccess => responder.post_receives(SPARE_RECEIVES)?,
            Responder::NoReceive => {}
            Responder::Gone => responder.qp.modify(IBV_QPS_RESET, &Default::default(), 0)?,
        }
        // A UD QP whose send fails may keep its receives, so there is no knowing when it is done.
        if recipe.kind == QpType::Rc {
            requester.post_receives(SPARE_RECEIVES)?;
        }

        let target = responder.memory.address() + u64::from(recipe.offset);
        let target = (recipe.opcode != Opcode::Send).then_some(target);
        let mut faulty = requester.work(recipe.opcode.clone(), recipe.length(), target);
        faulty.lkey = requester.key(device, recipe.lkey, Region::lkey)?;
        faulty.rkey = responder.key(device, recipe.rkey, Region::rkey)?;
        let mut works = vec![faulty];
        works.extend(FOLLOWERS.map(|length| requester.work(Opcode::Send, length, None)));
        requester.qp.post_sends(&works)
    }

    fn poll(&mut self) -> io::Result<()> {
        self.requester.poll()?;
        self.responder.poll()
    }

    /// Polls until `done`, or for `limit`.
    fn wait(
        &mut self,
        limit: Duration,
        done: impl Fn(&mut Self) -> io::Result<bool>,
    ) -> io::Result<()> {
        let deadline = Instant::now() + limit;
        loop {
            let last_try = Instant::now() >= deadline;
            self.poll()?;
            if done(self)? || last_try {
                return Ok(());
            }
            thread::sleep(Duration::from_micros(200));
        }
    }

    /// Takes the completions and the events of all the connections that are open.
    pub fn collect(loopback: &Loopback, all: &mut [Self]) -> io::Result<()> {
        all.iter_mut().try_for_each(Self::poll)?;
        while let Some((qpn, event)) = loopback.device.next_qp_failure()? {
            let mut ends = all
                .iter_mut()
                .flat_map(|one| [&mut one.requester, &mut one.responder]);
            if let Some(end) = ends.find(|end| end.seen.qpn == qpn) {
                end.seen.event.get_or_insert(event);
            }
        }
        Ok(())
    }

    /// Waits until a responder that refused the request has been told why. No other may be open.
    pub fn await_responder(&mut self) -> io::Result<()> {
        let error = self.requester.seen.first_error.as_ref();
        let refused = error.is_some_and(|error| error.name.is_remote());
        self.wait(COMPLETION_WITHIN / 5, |this| {
            Self::collect(this.loopback, std::slice::from_mut(this))?;
            let seen = &this.responder.seen;
            let told = seen.first_error.is_some() || seen.event.is_some();
            Ok(!refused || told && this.responder.is_drained())
        })
    }

    /// Reacts as the case says, and destroys the QPs.
    pub fn close(self) -> Result<Trial> {
        let state = match self.case.reaction {
            Reaction::MoveToError => Some(IBV_QPS_ERR),
            Reaction::Reset => Some(IBV_QPS_RESET),
            Reaction::Stay | Reaction::Destroy => None,
        };
        if let Some(state) = state {
            // Verbs has no move from RESET to ERR.
            let gone = Recipe::of(self.case.fault).responder == Responder::Gone;
            for end in [&self.requester]
                .into_iter()
                .chain((!gone).then_some(&self.responder))
            {
                end.qp
                    .modify(state, &Default::default(), 0)
                    .context("cannot stop a QP")?;
            }
        }
        Ok(Trial {
            case: self.case,
            completed_ns: self.completed_ns,
            ends: Some([self.requester.finish(), self.responder.finish()]),
        })
    }
}
