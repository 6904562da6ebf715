// SPDX-License-Identifier: GPL-2.0

//! What each driver's events, completions and queries mean, as read in its source.
//!
//! This is the one place that tells drivers apart. Other code asks for a [`Quirk`], or whether a
//! query is harmless.

use crate::{bindings::*, device::Device, names::QpType, qp::Qp};
use support::named_enum;

named_enum! {
    /// A way in which a driver departs from what verbs leads one to expect.
    Quirk {
        /// A `retry_cnt` of 7 never runs out.
        EndlessRetries => "endless_retries",
        /// It raises events on a queue pair before it has settled what went wrong.
        EarlyEvents => "early_events",
        /// A send or a write completes before the peer has accepted it.
        EarlyCompletion => "early_completion",
        /// A fatal event tells neither whose request has failed, nor how.
        VagueEvents => "vague_events",
        /// A receive can complete with a status that verbs keeps for the peer's refusal.
        VagueStatuses => "vague_statuses",
        /// A move to ERR that was asked for raises `QP_FATAL`.
        FatalOnClose => "fatal_on_close",
        /// Its library moves a queue pair to ERR after an error, as an owner that is done does.
        LibraryCloses => "library_closes",
        /// The element of `SRQ_ERR` is a queue pair.
        SrqErrorNamesQp => "srq_error_names_qp",
        /// It raises `SRQ_ERR` for an SRQ that is only empty.
        SrqErrorWhenEmpty => "srq_error_when_empty",
        /// A queue pair goes on working after a completion with `GENERAL_ERR`.
        GeneralErrorSurvives => "general_error_survives",
        /// The status of a failed completion is the vendor's code.
        VendorStatus => "vendor_status",
        /// It does not write `vendor_err`, which holds stale bytes.
        StaleVendorError => "stale_vendor_error",
        /// A query gives each of `max_rd_atomic` and `max_dest_rd_atomic` for the other.
        SwappedDepths => "swapped_depths",
        /// A query gives the UDP port for the flow label.
        PortForFlowLabel => "port_for_flow_label",
    }
}

/// Whether the owner of a queue pair can still modify it.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// It can.
    Live,
    /// It is destroying it.
    Destroy,
}

/// What is known of one driver.
pub struct Driver {
    /// Where it departs from verbs.
    pub quirks: &'static [Quirk],
    /// Whether a query can wait for firmware.
    pub slow_queries: bool,
    /// Whether creating and destroying an address handle can.
    pub slow_handles: bool,
    /// The bits of `ib_qp_attr_mask` whose fields a query really reports.
    pub(crate) reports: u32,
    /// Whether a query neither makes it warn, nor changes what the owner's next modify does.
    pub(crate) harmless: fn(&Qp, Moment) -> bool,
}

const PSNS: u32 = IB_QP_SQ_PSN | IB_QP_RQ_PSN;
const DEPTHS: u32 = IB_QP_MAX_QP_RD_ATOMIC | IB_QP_MAX_DEST_RD_ATOMIC;
const STATE_AND_CAP: u32 = IB_QP_STATE | IB_QP_CAP;

fn always(_: &Qp, _: Moment) -> bool {
    true
}

fn never(_: &Qp, _: Moment) -> bool {
    false
}

/// For a driver whose query writes the hardware's state over the one that it keeps.
fn at_destroy(_: &Qp, moment: Moment) -> bool {
    moment == Moment::Destroy
}

/// For one that does so under the lock of its modify, and uses that state for nothing else.
///
/// A reliable queue pair fails into ERR, where the driver then refuses the same transitions as the
/// firmware would have. Any other fails into SQE, and knowing that changes the way back to RTS.
fn if_reliable(qp: &Qp, moment: Moment) -> bool {
    matches!(qp.kind(), QpType::Rc | QpType::XrcIni | QpType::XrcTgt) || at_destroy(qp, moment)
}

/// A driver whose source has not been read. Verbs does not promise that PSNs are up to date.
const UNREAD: Driver = Driver {
    quirks: &[],
    slow_queries: true,
    slow_handles: true,
    reports: !PSNS,
    harmless: always,
};

const SOFTWARE: Driver = Driver {
    slow_queries: false,
    slow_handles: false,
    reports: !0,
    ..UNREAD
};

const FIRMWARE: Driver = Driver {
    slow_queries: true,
    ..SOFTWARE
};

const BNXT_RE: Driver = Driver {
    quirks: &[
        Quirk::VagueEvents,
        Quirk::VagueStatuses,
        Quirk::FatalOnClose,
        Quirk::SrqErrorNamesQp,
        Quirk::PortForFlowLabel,
    ],
    slow_handles: true,
    // That is the P_Key itself.
    reports: !IB_QP_PKEY_INDEX,
    // It warns of a context whose GID is not in its table.
    harmless: |qp, _| qp.has_source_gid(),
    ..FIRMWARE
};

const CXGB4: Driver = Driver {
    quirks: &[Quirk::VagueEvents],
    reports: IB_QP_STATE,
    ..SOFTWARE
};

const EFA: Driver = Driver {
    // It refuses most other bits.
    reports: STATE_AND_CAP | IB_QP_PORT | IB_QP_SQ_PSN,
    slow_handles: true,
    ..FIRMWARE
};

const ERDMA: Driver = Driver {
    quirks: &[Quirk::VagueEvents, Quirk::VagueStatuses],
    slow_handles: true,
    reports: STATE_AND_CAP | PSNS | IB_QP_DEST_QPN | IB_QP_AV,
    // On iWARP the state is software's, and does not follow an error.
    harmless: |qp, _| !qp.device().is_iwarp(),
    ..FIRMWARE
};

const HFI1: Driver = Driver {
    quirks: &[Quirk::GeneralErrorSurvives],
    // That is the next to be given to a request, and says nothing of what was sent.
    reports: !IB_QP_SQ_PSN,
    ..SOFTWARE
};

const HNS: Driver = Driver {
    quirks: &[Quirk::LibraryCloses, Quirk::GeneralErrorSurvives],
    reports: !IB_QP_PKEY_INDEX,
    // Its posting goes by the state too, and its interrupt writes that with no lock.
    harmless: at_destroy,
    ..FIRMWARE
};

const IONIC: Driver = Driver {
    slow_handles: true,
    // It unmaps its buffers with the wrong size, and resets the device if the answer takes 2 s.
    harmless: never,
    ..FIRMWARE
};

const IRDMA: Driver = Driver {
    quirks: &[Quirk::VagueEvents, Quirk::VagueStatuses],
    slow_handles: true,
    // The PSNs are those that modify gave, and the index is the P_Key itself.
    reports: !(PSNS | IB_QP_PKEY_INDEX | IB_QP_AV | IB_QP_TIMEOUT),
    // On iWARP the state does not follow an error.
    harmless: |qp, _| !qp.device().is_iwarp(),
    ..SOFTWARE
};

const MANA: Driver = Driver {
    quirks: &[
        Quirk::VagueEvents,
        Quirk::LibraryCloses,
        Quirk::VendorStatus,
    ],
    // It has no query.
    harmless: never,
    ..SOFTWARE
};

const MLX4: Driver = Driver {
    harmless: if_reliable,
    ..FIRMWARE
};

/// There the index of the GID is the hardware's, and not the core's.
const MLX4_ROCE: Driver = Driver {
    reports: !IB_QP_AV,
    ..MLX4
};

const MLX5: Driver = Driver {
    // It can warn for a raw packet queue pair, and for a process's UD one that is an underlay. It
    // refuses a DCT, which has the same type as a DCI.
    harmless: |qp, moment| match qp.kind() {
        QpType::RawPacket | QpType::Driver => false,
        QpType::Ud if qp.is_user() => false,
        _ => if_reliable(qp, moment),
    },
    ..FIRMWARE
};

const QEDR: Driver = Driver {
    quirks: &[Quirk::SrqErrorWhenEmpty],
    reports: !IB_QP_PKEY_INDEX,
    // It writes the state with no lock.
    harmless: at_destroy,
    ..FIRMWARE
};

const QEDR_IWARP: Driver = Driver {
    quirks: &[Quirk::VagueEvents, Quirk::SrqErrorWhenEmpty],
    reports: STATE_AND_CAP,
    ..SOFTWARE
};

const RXE: Driver = Driver {
    quirks: &[
        Quirk::EndlessRetries,
        Quirk::EarlyEvents,
        Quirk::VagueStatuses,
    ],
    ..SOFTWARE
};

const SIW: Driver = Driver {
    quirks: &[
        Quirk::EarlyCompletion,
        Quirk::VagueEvents,
        Quirk::VagueStatuses,
        Quirk::SwappedDepths,
    ],
    // The MTU is the interface's, and the access flags are a constant.
    reports: STATE_AND_CAP | DEPTHS,
    ..SOFTWARE
};

/// Of these two, only the query and the completions have been read.
const OCRDMA: Driver = Driver {
    quirks: &[Quirk::StaleVendorError],
    ..PVRDMA
};

const PVRDMA: Driver = Driver {
    harmless: at_destroy,
    ..UNREAD
};

impl Driver {
    /// Returns the driver of `device`.
    pub fn of(device: &Device) -> &'static Self {
        match device.ops().driver_id {
            RDMA_DRIVER_BNXT_RE => &BNXT_RE,
            RDMA_DRIVER_CXGB4 => &CXGB4,
            RDMA_DRIVER_EFA => &EFA,
            RDMA_DRIVER_ERDMA => &ERDMA,
            RDMA_DRIVER_HFI1 => &HFI1,
            RDMA_DRIVER_HNS => &HNS,
            RDMA_DRIVER_IONIC => &IONIC,
            RDMA_DRIVER_IRDMA => &IRDMA,
            RDMA_DRIVER_MANA => &MANA,
            RDMA_DRIVER_MLX4 if device.ports().any(|port| device.is_roce(port)) => &MLX4_ROCE,
            RDMA_DRIVER_MLX4 => &MLX4,
            RDMA_DRIVER_MLX5 => &MLX5,
            RDMA_DRIVER_OCRDMA => &OCRDMA,
            RDMA_DRIVER_QEDR if device.is_iwarp() => &QEDR_IWARP,
            RDMA_DRIVER_QEDR => &QEDR,
            RDMA_DRIVER_RXE => &RXE,
            RDMA_DRIVER_SIW => &SIW,
            RDMA_DRIVER_VMW_PVRDMA => &PVRDMA,
            _ => &UNREAD,
        }
    }

    /// Whether it has `quirk`.
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// Whether a query tells where a queue pair sends to.
    pub fn reports_path(&self) -> bool {
        !self.reports & (IB_QP_AV | IB_QP_PORT) == 0
    }
}

impl Device {
    /// Whether its driver has `quirk`.
    pub fn has_quirk(&self, quirk: Quirk) -> bool {
        Driver::of(self).has(quirk)
    }
}
