// SPDX-License-Identifier: GPL-2.0

//! The module that most probes are in.

/// It is always there, since we link to it. So its probes must attach.
pub(super) const CORE: &str = "ib_core";
