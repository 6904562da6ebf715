// SPDX-License-Identifier: GPL-2.0

//! What one of our modules asks another about a queue pair.
