// SPDX-License-Identifier: GPL-2.0

//! The module's parameters.

support::param!(
    pub(crate) OUI = "oui",
    0x00_1405,
    1..=0xff_ffff,
    0o444,
    "The vendor OUI to answer, as in ibping -o (default: 0x001405)"
);
support::param!(
    pub(crate) RATE = "rate",
    100_000,
    0..=10_000_000,
    0o644,
    "Replies a second on each port, or 0 for no limit (default: 100000)"
);
support::param!(
    pub(crate) SYSSTAT = "sysstat",
    0,
    0..=1,
    0o444,
    "Answer ibsysstat, which tells anyone of the CPUs (default: 0)"
);
support::param!(
    pub(crate) ASK_PEER = "ask_peer",
    0,
    0..=1,
    0o644,
    "Tell the other end of a connection what became of its QP here (default: 0)"
);
