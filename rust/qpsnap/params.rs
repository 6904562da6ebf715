// SPDX-License-Identifier: GPL-2.0

//! The module's parameters.

/// Whether failures are recorded.
pub(crate) fn enabled() -> bool {
    LEVEL.get() != 0
}

support::param!(
    pub(crate) LEVEL = "snapdump_dbg_lvl",
    1,
    0..=2,
    0o644,
    "What to record: 0 nothing, 1 failures (default), 2 also every QP at destroy"
);
support::param!(
    pub(crate) CAPACITY = "records",
    1024,
    2..=16384,
    0o444,
    "Records kept for each device (default: 1024)"
);
support::param!(
    pub(crate) BURST_GAP_MS = "burst_gap_ms",
    5000,
    0..=3_600_000,
    0o644,
    "Failures closer together than this are one burst (default: 5000)"
);
support::param!(
    pub(crate) BACKENDS = "backends",
    1,
    0..=1,
    0o444,
    "Look inside bnxt_re, irdma, mlx5, rxe and siw (default: 1)"
);
support::param!(
    pub(crate) COMPLETIONS = "completions",
    0,
    0..=1,
    0o444,
    "On other drivers, probe every poll_cq of kernel users (default: 0)"
);
support::param!(
    pub(crate) SWEEP_MS = "sweep_ms",
    750,
    0..=10_000,
    0o644,
    "On mlx5, the pause between readings of all CQs; 0 for none (default: 750)"
);
support::param!(
    pub(crate) CONTEXTS = "contexts",
    1,
    0..=2,
    0o644,
    "Keep raw QP and CQ contexts, which can hold keys: 0 never, 1 when querying (default), 2 always"
);
support::param!(
    pub(crate) STALL_MS = "stall_ms",
    10_000,
    0..=3_600_000,
    0o644,
    "Record a QP whose work makes no progress for this long; 0 for never (default: 10000)"
);
support::param!(
    pub(crate) COUNTERS_MS = "counters_ms",
    2000,
    0..=60_000,
    0o644,
    "On mlx5 and rxe, the pause between readings of the counters; 0 for none (default: 2000)"
);
support::param!(
    pub(crate) REFUSALS = "refusals",
    1,
    0..=1,
    0o444,
    "Record the set-up verbs that fail (default: 1)"
);
support::param!(
    pub(crate) PANIC_RECORDS = "panic_records",
    3,
    0..=32,
    0o444,
    "Failures that go to the kernel's log on a panic (default: 3)"
);
