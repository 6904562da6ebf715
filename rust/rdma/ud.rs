// SPDX-License-Identifier: GPL-2.0

//! Unreliable datagram queue pairs of our own.
