/* SPDX-License-Identifier: GPL-2.0 */
/* bnxt_re's headers include none of those that they need. */

#include <linux/auxiliary_bus.h>
#include <linux/bnxt/ulp.h>
#include <linux/hashtable.h>
#include <linux/pci.h>
#include <rdma/ib_pack.h>
#include <rdma/uverbs_ioctl.h>

#include <hw/bnxt_re/roce_hsi.h>
#include <hw/bnxt_re/qplib_res.h>
#include <hw/bnxt_re/qplib_sp.h>
#include <hw/bnxt_re/qplib_fp.h>
#include <hw/bnxt_re/qplib_rcfw.h>
#include <hw/bnxt_re/bnxt_re.h>
#include <hw/bnxt_re/ib_verbs.h>

/* rxe has one of this name too. */
#undef BTH_PSN_MASK
