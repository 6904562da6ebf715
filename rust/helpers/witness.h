/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RDMA_WITNESS_H
#define RDMA_WITNESS_H

#include <linux/mutex.h>
#include <linux/types.h>

/* Where ib_qpsnap takes questions from ib_pingd. See rust/rdma/peer.rs. */
struct rdma_witness {
	/* Protects the fields below, and is held across a call of @describe. */
	struct mutex lock;
	ssize_t (*describe)(const void *data, const void *question, u8 *text, size_t room);
	const void *data;
};

extern struct rdma_witness ib_qpsnap_witness;

#endif
