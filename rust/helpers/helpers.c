// SPDX-License-Identifier: GPL-2.0
/*
 * Shims that turn the kernel's macros and inline functions into functions that
 * Rust can call. They hold no policy. bindgen reads this file, so the shims
 * need no prototypes.
 */

#include <linux/compiler_types.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wmissing-declarations"

#include "access.c"
#include "kernel.c"
#include "netdev.c"
#include "probe.c"
#include "rc.c"
#include "traffic.c"
#include "ud.c"
#include "verbs.c"

#ifdef RDMA_PRIVATE_CMA
#include <core/cma_priv.h>
#else
struct rdma_id_private;
#endif
#ifdef RDMA_PRIVATE_RXE
#include "rxe.c"
#endif
#ifdef RDMA_PRIVATE_SIW
#include "siw.c"
#endif
