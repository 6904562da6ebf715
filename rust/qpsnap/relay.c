// SPDX-License-Identifier: GPL-2.0
/* Rust cannot define a tracepoint. See rust/observe/probes/relay.rs. */

#include <linux/tracepoint.h>

#include "../helpers/relay.h"

DECLARE_TRACE(ib_qpsnap_relay,
	      TP_PROTO(struct ib_device *device, u64 qp, u32 qpn, u32 kind, u32 code),
	      TP_ARGS(device, qp, qpn, kind, code));
DEFINE_TRACE(ib_qpsnap_relay_tp,
	     TP_PROTO(struct ib_device *device, u64 qp, u32 qpn, u32 kind, u32 code),
	     TP_ARGS(device, qp, qpn, kind, code));

void rdma_helper_relay(struct ib_device *device, u64 qp, u32 qpn, u32 kind, u32 code)
{
	trace_ib_qpsnap_relay_tp(device, qp, qpn, kind, code);
}
