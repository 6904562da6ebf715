// SPDX-License-Identifier: GPL-2.0

//! Posts and completions, for the event ring.
