// SPDX-License-Identifier: GPL-2.0

//! One QP of a connection: what was posted to it, and what came back.

use super::recipe::{Key, RECEIVE_LENGTH};
use crate::{
    fabric::{
        sys::*,
        verbs::{Device, Domain, Memory, QueuePair, Region, Work},
    },
    model::{
        selftest::{ErrorCompletion, Observed, Posted},
        verbs::{Opcode, QpType, WcStatus},
    },
    source::clock::monotonic_ns,
};
use std::{io, rc::Rc};
use strum::VariantNames;

/// `WcStatus` is in the order of `enum ibv_wc_status`, as far as the kernel has that too.
fn status_name(status: ibv_wc_status) -> WcStatus {
    let name = WcStatus::VARIANTS.get(status as usize);
    let known = name
        .filter(|_| status <= IBV_WC_GENERAL_ERR)
        .and_then(|name| name.parse().ok());
    known.unwrap_or_else(|| WcStatus::Other(status.to_string()))
}

pub struct End {
    pub qp: QueuePair,
    pub seen: Observed,
    pub memory: Rc<Memory>,
    domain: Rc<Domain>,
    access: ibv_access_flags,
    region: Region,
    /// Those whose keys are wrong for the requests that have them.
    wrong_regions: Vec<Region>,
    outstanding: Vec<Posted>,
    last_wr_id: u64,
}

impl End {
    pub fn new(device: &Rc<Device>, kind: &QpType, access: ibv_access_flags) -> io::Result<Self> {
        let (domain, memory) = (Domain::new(device)?, Memory::new());
        let region = Region::new(&domain, &memory, access)?;
        let qp_type = if *kind == QpType::Ud {
            IBV_QPT_UD
        } else {
            IBV_QPT_RC
        };
        let before_ns = monotonic_ns();
        let qp = QueuePair::new(&domain, &memory, qp_type)?;
        Ok(Self {
            seen: Observed {
                kind: kind.clone(),
                qpn: qp.number(),
                dest_qpn: None,
                lifetime_ns: before_ns..=u64::MAX,
                first_error: None,
                flushed: Vec::new(),
                event: None,
            },
            qp,
            memory,
            domain,
            access,
            region,
            wrong_regions: Vec::new(),
            outstanding: Vec::new(),
            last_wr_id: 0,
        })
    }

    /// Returns a key of this kind for its memory. `which` takes the lkey or the rkey.
    pub fn key(
        &mut self,
        device: &Rc<Device>,
        kind: Key,
        which: fn(&Region) -> u32,
    ) -> io::Result<u32> {
        let region = match kind {
            Key::Valid => return Ok(which(&self.region)),
            Key::Deregistered => Region::new(&self.domain, &self.memory, self.access)?,
            Key::WrongPd => Region::new(&Domain::new(device)?, &self.memory, self.access)?,
            Key::NoAccess => Region::new(&self.domain, &self.memory, 0)?,
        };
        let key = which(&region);
        if kind != Key::Deregistered {
            self.wrong_regions.push(region);
        }
        Ok(key)
    }

    /// Returns a request with a valid lkey, which counts as outstanding from now on.
    pub fn work(&mut self, opcode: Opcode, length: u32, remote_addr: Option<u64>) -> Work {
        self.last_wr_id += 1;
        let request = Posted {
            wr_id: self.last_wr_id,
            opcode,
            length,
            remote_addr,
        };
        self.outstanding.push(request.clone());
        Work {
            request,
            lkey: self.region.lkey(),
            rkey: 0,
        }
    }

    /// Their lengths differ, so that a record of the wrong one does not match.
    pub fn post_receives(&mut self, count: u32) -> io::Result<()> {
        (0..count).try_for_each(|index| {
            let work = self.work(Opcode::Recv, RECEIVE_LENGTH + index, None);
            self.qp.post_receive(&work)
        })
    }

    /// Takes the completions that are there.
    pub fn poll(&mut self) -> io::Result<()> {
        while let Some(completion) = self.qp.poll()? {
            let wr_id = completion.wr_id;
            let index = self
                .outstanding
                .iter()
                .position(|posted| posted.wr_id == wr_id);
            let unknown =
                || io::Error::other(format!("request {wr_id} completed but was not outstanding"));
            let request = self.outstanding.remove(index.ok_or_else(unknown)?);
            match completion.status {
                IBV_WC_SUCCESS => {}
                IBV_WC_WR_FLUSH_ERR => self.seen.flushed.push(request),
                status => {
                    self.seen.first_error.get_or_insert(ErrorCompletion {
                        status,
                        name: status_name(status),
                        vendor_err: completion.vendor_err,
                        request,
                    });
                }
            }
        }
        Ok(())
    }

    pub fn is_drained(&self) -> bool {
        self.outstanding.is_empty()
    }

    /// Whether its sends have completed, and if it has failed its receives too.
    pub fn is_settled(&self) -> bool {
        let may_stay = |posted: &Posted| posted.is_receive() && !self.seen.has_failed();
        self.outstanding.iter().all(may_stay)
    }

    /// Destroys the QP.
    pub fn finish(self) -> Observed {
        let lifetime_ns = *self.seen.lifetime_ns.start()..=monotonic_ns();
        drop(self.qp);
        Observed {
            lifetime_ns,
            ..self.seen
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_have_the_names_of_the_header() {
        for (status, name) in [
            (IBV_WC_LOC_LEN_ERR, "LOC_LEN_ERR"),
            (IBV_WC_REM_ACCESS_ERR, "REM_ACCESS_ERR"),
            (IBV_WC_RNR_RETRY_EXC_ERR, "RNR_RETRY_EXC_ERR"),
            (IBV_WC_GENERAL_ERR, "GENERAL_ERR"),
            (IBV_WC_TM_ERR, "22"),
        ] {
            assert_eq!(status_name(status).to_string(), name);
        }
    }
}
