// SPDX-License-Identifier: GPL-2.0
/*
 * The subnet: a datagram reaches the port that has its LID. As on a real one,
 * it is lost if no QP with its number and Q_Key has a buffer ready.
 */
#include <rdma/ib_mad.h>

#include "testdev.h"

#define TD_GRH_VERSION	6
#define TD_GRH_NEXT_BTH	0x1b

static struct td_qp *td_receiver(struct td_device *td, u16 lid, u32 qpn)
{
	struct td_qp *qp;

	lockdep_assert_held(&td->wire_lock);
	list_for_each_entry(qp, &td->qps, node)
		if (td_is_datagram(qp) && qp->ibqp.qp_num == qpn &&
		    td_port_lid(qp->ibqp.port) == lid)
			return qp;
	return NULL;
}

static void td_put_grh(struct ib_grh *grh, u32 port,
		       const struct ib_global_route *route)
{
	*grh = (struct ib_grh) {
		.version_tclass_flow = cpu_to_be32(TD_GRH_VERSION << 28 |
						   route->traffic_class << 20 |
						   route->flow_label),
		.next_hdr = TD_GRH_NEXT_BTH,
		.hop_limit = route->hop_limit,
		.dgid = route->dgid,
	};
	td_port_gid(port, &grh->sgid);
}

static void td_deliver(struct td_qp *from, struct td_qp *to, u32 qkey,
		       const struct ib_ud_wr *wr)
{
	const struct rdma_ah_attr *path = &to_td_ah(wr->ah)->attr;
	u32 length = sizeof(struct ib_grh);
	struct td_entry *entry;
	void *buffer;
	int i;

	guard(spinlock_irqsave)(&to->lock);
	entry = list_first_entry_or_null(&to->receives, struct td_entry, node);
	if (!entry || qkey != to->attr.qkey || entry->buffer.length < length)
		return;

	buffer = ib_virt_dma_to_ptr(entry->buffer.addr);
	for (i = 0; i < wr->wr.num_sge; i++) {
		const struct ib_sge *sge = &wr->wr.sg_list[i];

		if ((u64)length + sge->length > entry->buffer.length)
			return;
		memcpy(buffer + length, ib_virt_dma_to_ptr(sge->addr), sge->length);
		length += sge->length;
	}

	if (rdma_ah_get_ah_flags(path) & IB_AH_GRH) {
		td_put_grh(buffer, from->ibqp.port, rdma_ah_read_grh(path));
		entry->wc.wc_flags = IB_WC_GRH;
	}
	entry->wc.byte_len = length;
	entry->wc.src_qp = from->ibqp.qp_num;
	entry->wc.slid = td_port_lid(from->ibqp.port);
	entry->wc.sl = rdma_ah_get_sl(path);
	list_del(&entry->node);
	td_cq_add(to->ibqp.recv_cq, entry);
}

/* Call with td_device.wire_lock held, and no QP's lock. */
void td_transmit(struct td_qp *from, const struct ib_ud_wr *wr)
{
	u32 qkey = wr->remote_qkey;
	struct td_qp *to;

	scoped_guard(spinlock_irqsave, &from->lock) {
		if (from->attr.qp_state != IB_QPS_RTS || !wr->ah)
			return;
		if (qkey & IB_QP_SET_QKEY)
			qkey = from->attr.qkey;
	}

	to = td_receiver(to_td_device(from->ibqp.device),
			 rdma_ah_get_dlid(&to_td_ah(wr->ah)->attr), wr->remote_qpn);
	if (to)
		td_deliver(from, to, qkey, wr);
}
