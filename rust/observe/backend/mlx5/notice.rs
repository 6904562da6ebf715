// SPDX-License-Identifier: GPL-2.0

//! Applying what the driver's probes have seen to a reader.

use super::{
    command::{field, Command},
    cq::CqLayout,
    devx::{self, QpLayout},
    hooks::{Kind, Notice},
    qp::Followed,
    reader::{atomic, Reader, MAX_OBJECTS},
    verbs,
};
use crate::backend::buffer::Buffer;
use crate::{
    backend::reader::{Direct, DirectQp},
    bindings,
};
use kernel::prelude::*;
use rdma::{
    names::QpType,
    qp::{SharedQueue, SharedQueues},
};
use support::{identity::Identity, memory::read_nofault};

/// `struct devx_umem`, which no header has.
#[derive(FromBytes)]
#[repr(C)]
struct DevxUmem {
    _mdev: usize,
    umem: usize,
    length: u32,
    /// The command that destroys it.
    command: [u8; 16],
}

impl DevxUmem {
    /// Returns its ID and its memory, unless the driver lays it out otherwise.
    fn read(object: *mut c_void) -> Option<((u16, u32), *const bindings::ib_umem)> {
        let this = read_nofault::<Self>(object.expose_provenance())?;
        let command = Command(this.command.get(..this.length as usize)?);
        let id = devx::umem_key(command, field!(mlx5_ifc_destroy_umem_in_bits, umem_id))?;
        (command.opcode()? == bindings::MLX5_CMD_OP_DESTROY_UMEM)
            .then(|| (id, core::ptr::with_exposed_provenance(this.umem)))
    }
}

impl Reader {
    pub(super) fn apply(&mut self, notice: &Notice) -> Option<(Identity, Direct)> {
        match *notice.kind() {
            Kind::CqCreated(cq, flags) => {
                let ignores_overruns = flags & bindings::IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN != 0;
                // SAFETY: The notice keeps the CQ, which has just been created.
                self.cq_created(unsafe { verbs::cq_layout(cq) }?, ignores_overruns);
            }
            Kind::Resizing(cq) => {
                self.catch_up(Identity::of(cq));
                // SAFETY: The notice keeps the CQ.
                unsafe { self.verbs_cq(cq) }?.begin_resize();
            }
            Kind::Resized(cq, result) => {
                // SAFETY: The notice keeps the CQ.
                let layout = || unsafe { verbs::cq_layout(cq) };
                let identity = Identity::of(cq);
                self.cqs
                    .get_mut(&identity)?
                    .end_resize(result.is_ok(), layout);
                self.release_cq(identity);
            }
            Kind::UmemCreated(object) if self.umem_count < MAX_OBJECTS => {
                let (id, umem) = DevxUmem::read(object)?;
                self.forget_umem(id);
                let memory = Buffer::of_umem(umem, self.device)?.revocable()?;
                self.umems
                    .try_create_and_insert(id, memory, atomic())
                    .ok()?;
                self.umem_count = self.umem_count.saturating_add(1);
            }
            Kind::UmemCreated(_) => {}
            Kind::UmemDestroying(object) => self.forget_umem(DevxUmem::read(object)?.0),
            Kind::Created(object, command) => {
                // SAFETY: The notice keeps both. `obj_id` is near the start of an object that is
                // larger in every version of the driver, and `created` checks what it holds.
                let (id, command) = unsafe { ((*object).obj_id, Command(&*command)) };
                let identity = Identity::of(object);
                return Some((
                    identity,
                    Direct::Created(self.created(identity, id, command)?),
                ));
            }
            Kind::Modifying(object, command) => {
                // SAFETY: The notice keeps the command, which only this task uses.
                let command = Command(unsafe { &*command });
                if devx::is_resize(command) {
                    self.catch_up(object);
                    self.cqs.get_mut(&object)?.close();
                }
                self.qps.get(&object)?;
                return Some((object, Direct::Modifying(devx::next_state(command)?)));
            }
            Kind::Modified(object, command, result) => {
                // SAFETY: The notice keeps the command, which only this task uses.
                let command = Command(unsafe { &*command });
                let set = devx::change(command, self.qps.get(&object)?.connected, self.roce)?;
                return Some((object, Direct::Modified(set, result)));
            }
            Kind::Destroying(object) if self.qps.get(&object).is_some() => {
                return Some((object, Direct::Destroying));
            }
            Kind::Destroying(object) => self.cq_destroying(object),
            Kind::Event(number, event) => {
                let identity = *self.qpns.get(&number)?;
                // The core tells of the others' events.
                let direct = self.qps.get(&identity)?.direct;
                return direct.then_some((identity, Direct::Event(event)));
            }
        }
        None
    }

    /// Firmware keeps a umem that is in use, but the driver of a dead card does not ask it.
    fn forget_umem(&mut self, id: (u16, u32)) {
        if let Some(memory) = self.umems.remove(&id) {
            memory.revoke();
            self.umem_count = self.umem_count.saturating_sub(1);
        }
    }

    /// Takes in a DEVX object. `id` has the opcode that created it above its number.
    fn created(&mut self, identity: Identity, id: u64, command: Command<'_>) -> Option<DirectQp> {
        let (opcode, number) = (command.opcode()?, id as u32);
        if id >> 32 != u64::from(opcode) {
            return None;
        }
        let layout = match opcode {
            bindings::MLX5_CMD_OP_CREATE_QP => devx::qp_layout(command, &self.umems, number)?,
            bindings::MLX5_CMD_OP_CREATE_DCT => devx::dct_layout(command),
            bindings::MLX5_CMD_OP_CREATE_CQ => {
                let queue = SharedQueue {
                    identity,
                    id: number,
                    size: devx::cq_size(command),
                };
                let ring = devx::cq_ring(command, &self.umems);
                let layout = CqLayout {
                    queue,
                    number,
                    ring,
                };
                self.cq_created(layout, devx::ignores_overruns(command));
                return None;
            }
            _ => return None,
        };
        Some(self.qp_created(identity, number, layout))
    }

    fn qp_created(&mut self, identity: Identity, number: u32, layout: QpLayout) -> DirectQp {
        let cq = |id| {
            let queue = self.cqs.get(self.cqns.get(&id)?)?.queue;
            Some(SharedQueue { id, ..queue })
        };
        let [send_cq, recv_cq] = layout.cqns.map(|cqn| cqn.and_then(cq));
        // No CQ has the identity `NONE`, so one that we do not know counts as unreadable.
        let known = |cqn| cq(cqn).map_or(Identity::NONE, |cq| cq.identity);
        let cqs = layout.cqns.map(|cqn| cqn.map(known));
        let mut qp = Followed::new(number, cqs, layout.queues);
        qp.connected = matches!(layout.kind, QpType::Rc | QpType::Uc);
        qp.direct = true;
        self.follow(identity, qp);
        DirectQp {
            number,
            kind: layout.kind,
            transport: layout.transport,
            queues: SharedQueues {
                send_cq,
                recv_cq,
                srq: None,
            },
            attributes: layout.attributes,
        }
    }
}
