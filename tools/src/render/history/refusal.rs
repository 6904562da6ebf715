// SPDX-License-Identifier: GPL-2.0

//! Why a verb was refused, and what to change.

use crate::{
    analysis::history::RefusalCause,
    model::{
        history::{Refusal, Route, Verb},
        job::Scheduler,
    },
    render::{
        advice::memlock_fix,
        process::process,
        snapshot::access,
        words::{bytes, count, optional, shell_word},
    },
};

/// The bits of `ibv_qp_attr_mask`, from the lowest.
const ATTRIBUTES: &str =
    "STATE CUR_STATE EN_SQD_ASYNC_NOTIFY ACCESS_FLAGS PKEY_INDEX PORT QKEY AV \
    PATH_MTU TIMEOUT RETRY_CNT RNR_RETRY RQ_PSN MAX_QP_RD_ATOMIC ALT_PATH MIN_RNR_TIMER SQ_PSN \
    MAX_DEST_RD_ATOMIC PATH_MIG_STATE CAP DEST_QPN";

fn errno(number: i32) -> String {
    macro_rules! name {
        ($($name:ident)+) => {
            match number {
                $(libc::$name => stringify!($name).into(),)+
                _ => format!("errno {number}"),
            }
        };
    }
    name!(EPERM ENOENT EIO ENXIO EBADF EAGAIN ENOMEM EACCES EFAULT EBUSY ENODEV EINVAL ENOSPC ENODATA
        EOPNOTSUPP ENETUNREACH ETIMEDOUT EHOSTUNREACH EREMOTEIO)
}

/// "Registering 16.0 MiB".
fn attempt(refusal: &Refusal) -> String {
    let length = || refusal.argument("length").map_or("memory".into(), bytes);
    let arguments = &refusal.arguments;
    match &refusal.verb {
        Verb::OpenDevice => "Opening the device".into(),
        Verb::AllocPd => "Allocating a PD".into(),
        Verb::RegMr => format!("Registering {}", length()),
        Verb::RegDmabufMr => format!("Registering {} of a dma-buf", length()),
        Verb::CreateCq => format!(
            "Creating a CQ{}",
            optional(" of ", refusal.argument("cqe"), " entries")
        ),
        Verb::ModifyCq => "Changing a CQ".into(),
        Verb::CreateQp => format!(
            "Creating a QP{}",
            optional(" of type ", arguments.kind.as_ref(), "")
        ),
        Verb::ModifyQp => match &arguments.state {
            Some(state) => format!("Moving the QP to {state}"),
            None => "Changing the QP".into(),
        },
        Verb::CreateSrq => "Creating an SRQ".into(),
        Verb::ModifySrq => "Changing an SRQ".into(),
        Verb::CreateAh => "Creating an address handle".into(),
        Verb::CreateObject => "Creating an object of the driver".into(),
        Verb::ModifyObject => "Changing an object of the driver".into(),
        Verb::Other(name) => name.clone(),
    }
}

fn holds(refusal: &Refusal) -> String {
    let connected = match refusal.used("connected") {
        0 => "none".into(),
        count => count.to_string(),
    };
    let qps = count(refusal.used("qps"), "QP");
    format!("This process holds {qps} there, {connected} connected")
}

fn all_arguments(refusal: &Refusal) -> String {
    let all = refusal.arguments.amounts.iter().map(|(name, value)| {
        match ["attr_mask", "access", "flags", "firmware_command"].contains(&name.as_str()) {
            true => format!("{name} {value:#x}"),
            false => format!("{name} {value}"),
        }
    });
    let all = Some(Vec::from_iter(all).join(", ")).filter(|all| !all.is_empty());
    optional(" (", all, ")")
}

fn wrong_mask(refusal: &Refusal) -> Option<String> {
    let (qp, mask) = (refusal.qp.as_ref()?, refusal.argument("attr_mask")?);
    let from = qp.state.as_ref().filter(|_| qp.mask_fits == Some(false))?;
    let Some(wrong) = qp.wrong_mask else {
        return Some(format!(
            "the QP is in {from}, from where the mask {mask:#x} does not lead there"
        ));
    };
    let bits = (0..).zip(ATTRIBUTES.split_whitespace());
    let faults = bits
        .filter(|(bit, _)| (wrong >> bit) & 1 != 0)
        .map(|(bit, name)| {
            let verb = if (mask >> bit) & 1 == 0 {
                "lacks"
            } else {
                "must not have"
            };
            format!("{verb} {name}")
        });
    Some(format!(
        "from {from}, the mask {}",
        Vec::from_iter(faults).join(" and ")
    ))
}

fn why(refusal: &Refusal, cause: RefusalCause) -> String {
    use RefusalCause::*;
    let path = refusal.path.as_ref();
    let peer = (path.and_then(Route::peer)).map_or("the peer".into(), |peer| peer.to_string());
    let index = optional(" at index ", path.and_then(|path| path.gid_index), "");
    match cause {
        MemlockExceeded { needed, limit } => format!(
            "it takes {} of pinned memory, {} was pinned already, and the memlock limit is {} \
             (ulimit -l {})",
            bytes(needed),
            bytes(refusal.used("pinned")),
            bytes(limit),
            limit >> 10,
        ),
        CgroupLimit { name, limit } => {
            format!(
                "its rdma cgroup allows {name}={limit}, and all are in use. {}",
                holds(refusal)
            )
        }
        DeviceExhausted => format!(
            "the device has no more of those. It has {}{}. {}",
            count(refusal.used("device_qps"), "QP"),
            optional(" of at most ", refusal.limit("max_qp"), ""),
            holds(refusal),
        ),
        DeviceLimit {
            argument,
            asked,
            name,
            limit,
        } => format!("{argument} is {asked}, and the device's {name} is {limit}"),
        OutOfMemory => format!(
            "the kernel or the device had no memory for it{}, with {} pinned",
            all_arguments(refusal),
            bytes(refusal.used("pinned")),
        ),
        PinFailed => "its pages could not be pinned".into(),
        AccessFlags => format!(
            "it asks for {}, which needs LOCAL_WRITE too",
            access(refusal.argument("access").unwrap_or(0) as u32)
        ),
        IovaMisaligned => "its address and its iova differ in their offset within a page".into(),
        GrhRequired if path.is_some_and(|path| path.roce == Some(true)) => {
            "RoCE needs a GRH, and is_global is 0".into()
        }
        GrhRequired => "this port needs a GRH, and is_global is 0".into(),
        GidIndexEmpty => format!("there is no source GID{index}"),
        GidFamily => format!(
            "the source GID{index}{} and {peer} are of different IP versions",
            optional(", ", path.and_then(|path| path.source), ","),
        ),
        NeighbourUnresolved => format!("neighbour {peer} did not resolve"),
        NoRoute => format!(
            "there is no route to {peer}{}",
            optional(" through ", path.and_then(|path| path.netdev.as_ref()), ""),
        ),
        ModifyFailed => wrong_mask(refusal).unwrap_or_else(|| {
            format!(
                "uverbs or the driver found fault with a value{}",
                all_arguments(refusal)
            )
        }),
        WrongNamespace => "it belongs to another network namespace".into(),
        DeviceGone => "the device has failed or is being removed".into(),
        NotPermitted => format!("it is not permitted{}", all_arguments(refusal)),
        NotSupported => format!("the device does not support it{}", all_arguments(refusal)),
        VerbRefused => format!(
            "no limit that is known was exceeded{}",
            all_arguments(refusal)
        ),
    }
}

pub fn refusal(refusal: &Refusal, cause: RefusalCause) -> String {
    let (what, who) = (attempt(refusal), process(&refusal.process));
    format!(
        "{what} failed with {} for {who}: {}.",
        errno(refusal.errno),
        why(refusal, cause)
    )
}

pub fn refusal_advice(refusal: &Refusal, cause: RefusalCause) -> String {
    use RefusalCause::*;
    let path = refusal.path.as_ref();
    let choose = "rdmadiag doctor --all names the index to choose.";
    let owners = "See who holds how many: rdmadiag snap owners";
    match cause {
        MemlockExceeded { .. } => {
            memlock_fix(refusal.process.job().map(|job| match job.scheduler {
                Scheduler::Slurm => "slurmd",
                Scheduler::Kubernetes => "containerd",
            }))
        }
        CgroupLimit { name, .. } => format!(
            "Destroy what is no longer used, or raise {name} in rdma.max of {} or above. {owners}",
            refusal.process.cgroup.as_deref().unwrap_or("its cgroup"),
        ),
        DeviceExhausted => owners.into(),
        DeviceLimit { argument, .. } => format!(
            "Ask for a smaller {argument}. The limits are in: ibv_devinfo -v -d {}",
            shell_word(&refusal.device)
        ),
        OutOfMemory => format!("Free memory, or ask for less. {owners}"),
        PinFailed => "The usual reasons: GPU memory without nvidia_peermem or dma-buf, a range \
                      that is not all mapped, a read-only or PROT_NONE mapping, or a shared \
                      mapping of a file. rdmadiag doctor checks the first."
            .into(),
        AccessFlags => "Add IBV_ACCESS_LOCAL_WRITE.".into(),
        IovaMisaligned => "Give the iova the same offset in its page as the address has.".into(),
        GrhRequired => format!(
            "Set ah_attr.is_global to 1, with grh.dgid and grh.sgid_index; most programs have an \
             option for a GID index that does so. {choose}"
        ),
        GidIndexEmpty | GidFamily => format!("Choose another GID index. {choose}"),
        NeighbourUnresolved | NoRoute => format!(
            "See whether any host has that address, and the way to it: ip route get{}{}",
            optional(" ", path.and_then(|path| path.destination), ""),
            optional(
                " oif ",
                path.and_then(|path| path.netdev.as_deref()).map(shell_word),
                ""
            ),
        ),
        ModifyFailed => "Compare the attributes that the application gives with what that step \
                         needs, and path_mtu with the port's active MTU."
            .into(),
        WrongNamespace => {
            "Move the device into the namespace, or share it: rdma system show".into()
        }
        DeviceGone => "Look in the kernel log for the driver's own message.".into(),
        NotPermitted => "Raw packet QPs and privileged Q_Keys need CAP_NET_RAW.".into(),
        NotSupported | VerbRefused => "Compare the arguments with the device's capabilities, and \
                                       look in the kernel log for the driver's own message."
            .into(),
    }
}
