// SPDX-License-Identifier: GPL-2.0

//! The firmware commands with which a process makes and changes queues through DEVX.
//!
//! The fields that name a umem are reserved in the kernel's header. UCX's has them.

use super::{
    command::{field, Command, Field},
    cursor::Ring,
    wqe::{Header, Shape, WorkQueues},
};
use crate::backend::buffer::{Buffer, Doorbell};
use crate::{backend::reader::Transport, bindings};
use kernel::rbtree::RBTree;
use rdma::{
    attr::{Attributes, Path, Route},
    names::{QpState, QpType},
};

/// The memory that processes have registered for queues, by [`umem_key`].
pub(super) type Umems = RBTree<(u16, u32), Buffer>;

/// Returns the ID in a field, with the command's context, which the driver has filled in.
pub(super) fn umem_key(command: Command<'_>, id: Field) -> Option<(u16, u32)> {
    let context = command.get(field!(mlx5_ifc_create_qp_in_bits, uid))?;
    Some((context, command.get(id)?))
}

/// A field of the QP context, which is in the same place in the creation and in each transition.
macro_rules! qpc {
    ($($name:ident).+) => { field!(mlx5_ifc_create_qp_in_bits, qpc.$($name).+) };
}
macro_rules! ads {
    ($name:ident) => {
        qpc!(primary_address_path.$name)
    };
}
macro_rules! cqc {
    ($name:ident) => {
        field!(mlx5_ifc_create_cq_in_bits, cq_context.$name)
    };
}
macro_rules! dctc {
    ($name:ident) => {
        field!(mlx5_ifc_create_dct_in_bits, dct_context_entry.$name)
    };
}

fn doorbell(command: Command<'_>, umems: &Umems, id: Field, offset: Field) -> Option<Doorbell> {
    umems
        .get(&umem_key(command, id)?)?
        .doorbell(command.get(offset)?)
}

pub(super) fn cq_size(command: Command<'_>) -> Option<u32> {
    command.power(cqc!(log_cq_size))
}

/// Returns the ring of a CREATE_CQ, unless its entries are collapsed or may be compressed.
pub(super) fn cq_ring(command: Command<'_>, umems: &Umems) -> Option<Ring> {
    if command.flag(cqc!(cc))? || command.flag(cqc!(cqe_comp_en))? {
        return None;
    }
    let place = field!(mlx5_ifc_create_cq_in_bits, reserved_at_280);
    Ring::new(
        umems.get(&umem_key(command, place.part(0x40, 32))?)?,
        command.get(place.part(0, 64))?,
        cq_size(command)?,
        if command.flag(cqc!(cqe_sz))? { 128 } else { 64 },
        doorbell(command, umems, cqc!(reserved_at_20), cqc!(dbr_addr))?,
    )
}

pub(super) fn ignores_overruns(command: Command<'_>) -> bool {
    command.flag(cqc!(oi)) != Some(false)
}

pub(super) fn is_resize(command: Command<'_>) -> bool {
    let modifier = command.get(field!(mlx5_ifc_modify_cq_in_bits, op_mod));
    command.opcode() == Some(bindings::MLX5_CMD_OP_MODIFY_CQ)
        && modifier == Some(bindings::MLX5_CQ_OPMOD_RESIZE)
}

/// A queue pair as CREATE_QP or CREATE_DCT describes it.
pub(super) struct QpLayout {
    pub(super) kind: QpType,
    pub(super) transport: Option<Transport>,
    /// The numbers of its send and its receive CQ.
    pub(super) cqns: [Option<u32>; 2],
    pub(super) attributes: Attributes,
    pub(super) queues: Option<WorkQueues>,
}

pub(super) fn qp_layout(command: Command<'_>, umems: &Umems, qpn: u32) -> Option<QpLayout> {
    use bindings::*;
    let (kind, transport, header) = match command.get(qpc!(st))? {
        MLX5_QP_ST_RC => (QpType::Rc, None, Header::None),
        MLX5_QP_ST_UC => (QpType::Uc, None, Header::None),
        MLX5_QP_ST_UD => (QpType::Ud, None, Header::Address),
        MLX5_QP_ST_DCI => (QpType::Driver, Some(Transport::Dci), Header::Address),
        _ => return None,
    };
    let (sends, rq_type) = (
        !command.flag(qpc!(no_sq))?,
        command.get::<u32>(qpc!(rq_type))?,
    );
    let size = |there: bool, field| {
        command
            .power::<usize>(field)
            .map(|n| if there { n } else { 0 })
    };
    let shape = Shape {
        receives: size(rq_type == MLX5_NON_ZERO_RQ, qpc!(log_rq_size))?,
        receive_stride: size(true, qpc!(log_rq_stride))?.checked_mul(16)?,
        send_slots: size(sends, qpc!(log_sq_size))?,
        header,
    };
    let queues = || {
        let doorbell_umem = qpc!(reserved_at_684).part(0x9c, 32);
        WorkQueues::new(
            umems.get(&umem_key(
                command,
                field!(mlx5_ifc_create_qp_in_bits, wq_umem_id),
            )?)?,
            command.get(field!(mlx5_ifc_create_qp_in_bits, wq_umem_offset))?,
            shape,
            doorbell(command, umems, doorbell_umem, qpc!(dbr_addr))?,
            qpn,
        )
    };
    let receives = rq_type != MLX5_ZERO_LEN_RQ;
    Some(QpLayout {
        kind,
        transport,
        cqns: [
            command.get(qpc!(cqn_snd)).filter(|_| sends),
            command.get(qpc!(cqn_rcv)).filter(|_| receives),
        ],
        attributes: Attributes {
            state: Some(QpState::Reset),
            ..Attributes::default()
        },
        queues: queues(),
    })
}

pub(super) fn dct_layout(command: Command<'_>) -> QpLayout {
    QpLayout {
        kind: QpType::Driver,
        transport: Some(Transport::Dct),
        cqns: [None, command.get(dctc!(cqn))],
        attributes: Attributes {
            state: Some(QpState::Rtr),
            port: command.get(dctc!(port)),
            pkey_index: command.get(dctc!(pkey_index)),
            access_flags: access(command, [dctc!(rwe), dctc!(rre), dctc!(rae)]),
            mtu: mtu(command, dctc!(mtu)),
            min_rnr_timer: command.get(dctc!(min_rnr_nak)),
            ..Attributes::default()
        },
        queues: None,
    }
}

fn mtu(command: Command<'_>, field: Field) -> Option<u32> {
    let code = command.get(field).filter(|code| (1..=5).contains(code))?;
    128u32.checked_shl(code)
}

/// Takes the fields that allow remote writes, reads and atomics.
fn access(command: Command<'_>, fields: [Field; 3]) -> Option<u32> {
    use bindings::{IB_ACCESS_REMOTE_ATOMIC, IB_ACCESS_REMOTE_READ, IB_ACCESS_REMOTE_WRITE};
    let flags = [
        IB_ACCESS_REMOTE_WRITE,
        IB_ACCESS_REMOTE_READ,
        IB_ACCESS_REMOTE_ATOMIC,
    ];
    core::iter::zip(fields, flags).try_fold(0, |all, (field, flag)| {
        Some(if command.flag(field)? {
            all | flag
        } else {
            all
        })
    })
}

fn path(command: Command<'_>, roce: bool) -> Option<Path> {
    let gid = command.wide(ads!(rgid_rip))?;
    let route = Route {
        destination: gid.into(),
        source_index: command.get(ads!(src_addr_index))?,
        source: None,
        traffic_class: match command.get(ads!(tclass))? {
            0 if roce => command.get::<u8>(ads!(dscp))? << 2,
            class => class,
        },
        flow_label: command.get(ads!(flow_label))?,
        has_flow_label: true,
        hop_limit: command.get(ads!(hop_limit))?,
    };
    let path = Path {
        dlid: command.get(ads!(rlid)).filter(|&lid| !roce && lid != 0),
        service_level: command.get(if roce { ads!(eth_prio) } else { ads!(sl) })?,
        route: ((roce || command.flag(ads!(grh))?) && gid != 0).then_some(route),
    };
    (path.dlid.is_some() || path.route.is_some()).then_some(path)
}

/// Returns the state that a command leads to.
pub(super) fn next_state(command: Command<'_>) -> Option<QpState> {
    use bindings::*;
    Some(match command.opcode()? {
        MLX5_CMD_OP_RST2INIT_QP | MLX5_CMD_OP_INIT2INIT_QP => QpState::Init,
        MLX5_CMD_OP_INIT2RTR_QP => QpState::Rtr,
        MLX5_CMD_OP_RTR2RTS_QP | MLX5_CMD_OP_RTS2RTS_QP | MLX5_CMD_OP_SQERR2RTS_QP => QpState::Rts,
        MLX5_CMD_OP_2ERR_QP | MLX5_CMD_OP_DRAIN_DCT => QpState::Error,
        MLX5_CMD_OP_2RST_QP => QpState::Reset,
        _ => return None,
    })
}

/// Returns what a transition sets. A queue pair that is not `connected` has no peer of its own.
pub(super) fn change(command: Command<'_>, connected: bool, roce: bool) -> Option<Attributes> {
    use bindings::*;
    let mut set = Attributes {
        state: Some(next_state(command)?),
        ..Attributes::default()
    };
    match command.opcode()? {
        MLX5_CMD_OP_RST2INIT_QP => {
            set.port = command.get(ads!(vhca_port_num));
            set.pkey_index = command.get(ads!(pkey_index));
        }
        MLX5_CMD_OP_INIT2RTR_QP => {
            set.mtu = mtu(command, qpc!(mtu));
            if connected {
                set.dest_qpn = command.get(qpc!(remote_qpn));
                set.path = path(command, roce);
                set.rq_psn = command.get(qpc!(next_rcv_psn));
                set.min_rnr_timer = command.get(qpc!(min_rnr_nak));
                set.max_dest_rd_atomic = command.power(qpc!(log_rra_max));
            }
        }
        MLX5_CMD_OP_RTR2RTS_QP => {
            set.sq_psn = command.get(qpc!(next_send_psn));
            set.timeout = command.get(ads!(ack_timeout));
            set.retry_cnt = command.get(qpc!(retry_count));
            set.rnr_retry = command.get(qpc!(rnr_retry));
            set.max_rd_atomic = command.power(qpc!(log_sra_max));
        }
        _ => {}
    }
    // A transition can set each right alone. Only all three together say what the rights are.
    let rights = MLX5_QP_OPTPAR_RWE | MLX5_QP_OPTPAR_RRE | MLX5_QP_OPTPAR_RAE;
    let optional = command.get::<u32>(field!(mlx5_ifc_create_qp_in_bits, opt_param_mask));
    if optional.is_some_and(|mask| mask & rights == rights) {
        set.access_flags = access(command, [qpc!(rwe), qpc!(rre), qpc!(rae)]);
    }
    Some(set)
}
