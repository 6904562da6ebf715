// SPDX-License-Identifier: GPL-2.0

//! Why a verb was refused, and whether that was a failure or only a library's probe.

use crate::model::{
    history::{Refusal, Verb},
    selftest,
};

const PAGE: u64 = 4096;
/// A library that tries again with less does so at once, and one that gives up soon exits.
const RETRY_NS: u64 = 1_000_000_000;
const GIVE_UP_NS: u64 = 2_000_000_000;

const LOCAL_WRITE: u64 = 1;
const NEEDS_LOCAL_WRITE: u64 = 2 | 8;

/// Each argument, and the limit of the device on it.
const BOUNDS: [(&str, &str); 11] = [
    ("length", "max_mr_size"),
    ("cqe", "max_cqe"),
    ("max_send_wr", "max_qp_wr"),
    ("max_recv_wr", "max_qp_wr"),
    ("max_send_sge", "max_send_sge"),
    ("max_recv_sge", "max_recv_sge"),
    ("max_wr", "max_srq_wr"),
    ("max_sge", "max_srq_sge"),
    ("max_rd_atomic", "max_qp_init_rd_atom"),
    ("max_dest_rd_atomic", "max_qp_rd_atom"),
    ("port_num", "ports"),
];

/// Scripts depend on the names, which `Documentation/history.rst` lists.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, strum::Display, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum RefusalCause {
    MemlockExceeded {
        needed: u64,
        limit: u64,
    },
    CgroupLimit {
        name: &'static str,
        limit: u64,
    },
    /// It has no more objects of this kind.
    DeviceExhausted,
    DeviceLimit {
        argument: &'static str,
        asked: u64,
        name: &'static str,
        limit: u64,
    },
    OutOfMemory,
    PinFailed,
    AccessFlags,
    IovaMisaligned,
    GrhRequired,
    GidIndexEmpty,
    GidFamily,
    NeighbourUnresolved,
    NoRoute,
    /// The attributes or the state do not fit the change, or the driver found fault with a value.
    ModifyFailed,
    WrongNamespace,
    DeviceGone,
    NotPermitted,
    NotSupported,
    VerbRefused,
}

fn of_pinning(refusal: &Refusal) -> Option<RefusalCause> {
    let needed = refusal.not_pinned?;
    let limit = refusal
        .limit("memlock")
        .filter(|_| !refusal.limits.ipc_lock);
    // A buffer can touch two more pages than it fills. What else a queue had pinned is freed by now.
    let total = (refusal.used("pinned").saturating_add(needed)).saturating_add(2 * PAGE);
    let is_over = |&limit: &u64| total > limit || refusal.verb != Verb::RegMr;
    Some(match (refusal.errno, limit) {
        (libc::ENOMEM, Some(limit)) if is_over(&limit) => {
            RefusalCause::MemlockExceeded { needed, limit }
        }
        (libc::EPERM, Some(limit @ 0)) => RefusalCause::MemlockExceeded { needed, limit },
        (libc::ENOMEM, _) => RefusalCause::OutOfMemory,
        (libc::EINVAL, _) => return None,
        _ => RefusalCause::PinFailed,
    })
}

fn of_cgroup(refusal: &Refusal) -> Option<RefusalCause> {
    let name = match refusal.verb {
        Verb::OpenDevice => "hca_handle",
        _ => "hca_object",
    };
    let limit = refusal
        .limit(name)
        .filter(|_| refusal.errno == libc::EAGAIN)?;
    (refusal.used(name) >= limit).then_some(RefusalCause::CgroupLimit { name, limit })
}

fn of_bounds(refusal: &Refusal) -> Option<RefusalCause> {
    let over = |(argument, name): (&'static str, &'static str), asked: Option<u64>, past| {
        let (asked, limit) = (asked?, refusal.limit(name)?);
        // A driver that has no such limit, or no such object, says 0.
        (limit != 0 && asked.saturating_add(past) > limit).then_some(RefusalCause::DeviceLimit {
            argument,
            asked,
            name,
            limit,
        })
    };
    let (port, vector) = (refusal.path.as_ref(), refusal.argument("comp_vector"));
    (BOUNDS.into_iter())
        .find_map(|bound| over(bound, refusal.argument(bound.0), 0))
        .or_else(|| over(("comp_vector", "num_comp_vectors"), vector, 1))
        .or_else(|| over(("port_num", "ports"), port.map(|path| path.port.into()), 0))
}

fn of_region(refusal: &Refusal) -> Option<RefusalCause> {
    let access = refusal.argument("access").unwrap_or(0);
    let unfit = access & NEEDS_LOCAL_WRITE != 0 && access & LOCAL_WRITE == 0;
    let misaligned = refusal.argument("iova_misaligned");
    (misaligned.map(|_| RefusalCause::IovaMisaligned))
        .or(unfit.then_some(RefusalCause::AccessFlags))
        .filter(|_| refusal.errno == libc::EINVAL)
}

fn of_path(refusal: &Refusal) -> Option<RefusalCause> {
    let path = refusal.path.as_ref()?;
    let needs_grh = path.needs_grh?;
    let Some(destination) = path.destination else {
        return (needs_grh && refusal.errno == libc::EINVAL).then_some(RefusalCause::GrhRequired);
    };
    Some(match (path.source, refusal.errno) {
        (None, _) => RefusalCause::GidIndexEmpty,
        _ if path.roce != Some(true) => return None,
        (Some(source), _) if source.is_ipv4() != destination.is_ipv4() => RefusalCause::GidFamily,
        (_, libc::ETIMEDOUT) => RefusalCause::NeighbourUnresolved,
        (_, libc::ENETUNREACH | libc::EHOSTUNREACH) => RefusalCause::NoRoute,
        _ => return None,
    })
}

fn of_errno(refusal: &Refusal) -> RefusalCause {
    use RefusalCause::*;
    let qps = refusal.limit("max_qp").filter(|&limit| limit != 0);
    let full = qps.is_some_and(|limit| refusal.used("device_qps") >= limit);
    let by_verbs = refusal.argument("firmware_command").is_none();
    match (&refusal.verb, refusal.errno) {
        (Verb::CreateQp, _) if full => DeviceExhausted,
        // So mlx5 passes on that its firmware has no resources.
        (_, libc::EAGAIN) if refusal.limit("hca_object").is_none() => DeviceExhausted,
        (Verb::OpenDevice, libc::EPERM) => WrongNamespace,
        (Verb::OpenDevice, libc::ENXIO) | (_, libc::EIO | libc::ENODEV) => DeviceGone,
        (_, libc::ENOMEM) => OutOfMemory,
        (Verb::RegMr, libc::EFAULT) => PinFailed,
        (Verb::ModifyQp, _) if by_verbs && refusal.errno != libc::EOPNOTSUPP => ModifyFailed,
        (_, libc::EPERM | libc::EACCES) => NotPermitted,
        (_, libc::EOPNOTSUPP) => NotSupported,
        _ => VerbRefused,
    }
}

/// The most exact evidence decides.
pub fn diagnose(refusal: &Refusal) -> RefusalCause {
    [of_cgroup, of_pinning, of_region, of_bounds, of_path]
        .into_iter()
        .find_map(|rule| rule(refusal))
        .unwrap_or_else(|| of_errno(refusal))
}

/// Whether it stopped or hindered its process, as far as can be told.
pub fn is_failure(refusal: &Refusal, cause: RefusalCause) -> bool {
    use RefusalCause::*;
    let comm = refusal.process.comm.as_str();
    // These say themselves what they could not do.
    if comm == selftest::PROCESS_NAME || (comm == "rdmadiag" && refusal.verb == Verb::CreateAh) {
        return false;
    }
    let within = |time_ns: u64, limit| time_ns.saturating_sub(refusal.last_ns) < limit;
    let retried = (refusal.granted_ns).is_some_and(|time_ns| within(time_ns, RETRY_NS));
    let gave_up = refusal.went_on_ns.is_none()
        && (refusal.ended)
            .is_some_and(|end| end.is_own_failure() && within(end.time_ns, GIVE_UP_NS));
    match cause {
        // No library runs into these on purpose.
        MemlockExceeded { .. } | CgroupLimit { .. } | DeviceExhausted | WrongNamespace => true,
        NotPermitted | NotSupported | VerbRefused | DeviceGone => gave_up,
        _ if refusal.verb == Verb::ModifyQp => true,
        _ => !retried,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use strum::VariantNames;

    #[test]
    fn the_manual_lists_every_cause() {
        let manual = include_str!("../../../../Documentation/history.rst");
        for name in RefusalCause::VARIANTS {
            assert!(manual.contains(&format!("``{name}``")), "{name}");
        }
    }
}
