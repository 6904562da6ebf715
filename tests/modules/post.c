// SPDX-License-Identifier: GPL-2.0
/*
 * Work requests. A datagram goes on the wire; any other send succeeds and goes
 * nowhere.
 */
#include <linux/slab.h>

#include "testdev.h"

void td_flush_receives(struct td_qp *qp)
{
	struct td_entry *entry, *next;

	lockdep_assert_held(&qp->lock);
	list_for_each_entry_safe(entry, next, &qp->receives, node) {
		list_del(&entry->node);
		entry->wc.status = IB_WC_WR_FLUSH_ERR;
		td_cq_add(qp->ibqp.recv_cq, entry);
	}
}

static int td_complete_send(struct td_qp *qp, const struct ib_send_wr *wr)
{
	struct td_entry *entry;
	bool flush;

	guard(spinlock_irqsave)(&qp->lock);
	flush = qp->attr.qp_state == IB_QPS_ERR || qp->attr.qp_state == IB_QPS_SQE;
	if (!qp->ibqp.send_cq || (!flush && qp->attr.qp_state != IB_QPS_RTS))
		return -EINVAL;

	if (flush || qp->sq_sig_type == IB_SIGNAL_ALL_WR ||
	    (wr->send_flags & IB_SEND_SIGNALED)) {
		entry = td_entry_alloc(qp, wr->wr_id, GFP_ATOMIC);
		if (!entry)
			return -ENOMEM;
		entry->wc.status = flush ? IB_WC_WR_FLUSH_ERR : IB_WC_SUCCESS;
		td_cq_add(qp->ibqp.send_cq, entry);
	}

	return 0;
}

static int td_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			const struct ib_send_wr **bad_wr)
{
	struct td_qp *qp = to_td_qp(ibqp);
	const struct ib_send_wr *next;
	int err;

	guard(spinlock_irqsave)(&to_td_device(ibqp->device)->wire_lock);
	for (; wr; wr = next) {
		/* Its owner may free a request as soon as it completes. */
		next = wr->next;
		if (td_is_datagram(qp) && wr->opcode == IB_WR_SEND)
			td_transmit(qp, ud_wr(wr));
		err = td_complete_send(qp, wr);
		if (err) {
			*bad_wr = wr;
			return err;
		}
	}
	return 0;
}

static int td_queue_receive(struct td_qp *qp, const struct ib_recv_wr *wr)
{
	struct td_entry *entry;

	if (!qp->ibqp.recv_cq || qp->ibqp.srq || wr->num_sge > 1 ||
	    qp->attr.qp_state == IB_QPS_RESET)
		return -EINVAL;

	entry = td_entry_alloc(qp, wr->wr_id, GFP_ATOMIC);
	if (!entry)
		return -ENOMEM;
	entry->wc.opcode = IB_WC_RECV;
	if (wr->num_sge)
		entry->buffer = wr->sg_list[0];
	list_add_tail(&entry->node, &qp->receives);
	return 0;
}

static int td_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			const struct ib_recv_wr **bad_wr)
{
	struct td_qp *qp = to_td_qp(ibqp);
	int err = 0;

	guard(spinlock_irqsave)(&qp->lock);
	for (; wr && !err; wr = wr->next) {
		err = td_queue_receive(qp, wr);
		if (err)
			*bad_wr = wr;
	}
	if (qp->attr.qp_state == IB_QPS_ERR)
		td_flush_receives(qp);
	return err;
}

const struct ib_device_ops td_post_ops = {
	.post_recv = td_post_recv,
	.post_send = td_post_send,
};
