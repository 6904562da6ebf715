// SPDX-License-Identifier: GPL-2.0
/* Rust cannot export a symbol, and the shared shims are in every module. */

#include <linux/export.h>

#include "../helpers/witness.h"

struct rdma_witness ib_qpsnap_witness = {
	.lock = __MUTEX_INITIALIZER(ib_qpsnap_witness.lock),
};
EXPORT_SYMBOL_GPL(ib_qpsnap_witness);
