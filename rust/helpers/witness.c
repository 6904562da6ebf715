// SPDX-License-Identifier: GPL-2.0

#include <linux/module.h>

#include "witness.h"

struct rdma_witness *rdma_helper_witness_get(void)
{
	return symbol_get(ib_qpsnap_witness);
}

void rdma_helper_witness_put(void)
{
	symbol_put(ib_qpsnap_witness);
}
