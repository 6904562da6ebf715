/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RDMA_RELAY_H
#define RDMA_RELAY_H

#include <linux/types.h>

struct ib_device;

/* Only ib_qpsnap has this, so that its tracepoint exists once. */
void rdma_helper_relay(struct ib_device *device, u64 qp, u32 qpn, u32 kind, u32 code);

#endif
