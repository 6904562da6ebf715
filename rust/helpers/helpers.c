// SPDX-License-Identifier: GPL-2.0
/*
 * Shims that turn the kernel's macros and inline functions into functions that
 * Rust can call. They hold no policy, but route.c has to test routes and
 * neighbours, which are opaque to Rust. bindgen reads this file, so the shims
 * need no prototypes.
 */

#include <linux/compiler_types.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wmissing-declarations"

#include "access.c"
#include "cpu.c"
#include "kernel.c"
#include "module.c"
#include "netdev.c"
#include "probe.c"
#include "relay.h"
#include "route.c"
#include "scatterlist.c"
#include "task.c"
#include "traffic.c"
#include "uverbs.c"
#include "verbs.c"
#include "witness.c"

#ifdef RDMA_PRIVATE_CMA
#include <core/cma_priv.h>
#else
struct rdma_id_private;
#endif
#ifdef RDMA_PRIVATE_RESTRACK
#include <core/restrack.h>

void *rdma_helper_restrack_find(struct ib_device *device, enum rdma_restrack_type type,
				unsigned long *id)
{
	return xa_find(&device->res[type].xa, id, ULONG_MAX, XA_PRESENT);
}
#endif
#ifdef RDMA_PRIVATE_BNXT_RE
#include "bnxt_re.h"
#endif
#ifdef RDMA_PRIVATE_IRDMA
#include "irdma.c"
#endif
#ifdef RDMA_PRIVATE_MLX5
#include "mlx5.c"
#endif
#ifdef RDMA_PRIVATE_RXE
#include "rxe.c"
#endif
#ifdef RDMA_PRIVATE_SIW
#include "siw.c"
#endif
