// SPDX-License-Identifier: GPL-2.0

//! What can be seen, and the traits that receive it.

// Some constructors serve only the back ends.
#![cfg_attr(
    not(all(RDMA_PRIVATE_BNXT_RE, RDMA_PRIVATE_RXE, RDMA_PRIVATE_SIW)),
    allow(dead_code)
)]

mod contents;
mod failure;
mod key;
mod mad;
mod mr;
mod poll;
mod port;
mod qp;
mod verb;
mod work;

pub use {
    contents::*, failure::*, key::*, mad::*, mr::*, poll::*, port::*, qp::*, verb::*, work::*,
};
