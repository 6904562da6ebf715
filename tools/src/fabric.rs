// SPDX-License-Identifier: GPL-2.0

//! Everything that is sent: verbs, umad and routes.
