// SPDX-License-Identifier: GPL-2.0

#include <rdma/ib_verbs.h>

struct ib_cq *rdma_helper_alloc_direct_cq(struct ib_device *device, int size, const char *owner)
{
	return __ib_alloc_cq_any(device, NULL, size, IB_POLL_DIRECT, owner);
}

int rdma_helper_poll_cq(struct ib_cq *cq, struct ib_wc *wc)
{
	return ib_poll_cq(cq, 1, wc);
}
