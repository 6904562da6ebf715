// SPDX-License-Identifier: GPL-2.0
/*
 * Queue pairs: their numbers, states and attributes.
 */
#include "testdev.h"

/* For QP0 and QP1 this finds that of the first port. */
struct td_qp *td_qp_find(struct td_device *td, u32 qpn)
{
	struct td_qp *qp;

	lockdep_assert_held(&td->qps_lock);
	list_for_each_entry(qp, &td->qps, node)
		if (qp->ibqp.qp_num == qpn)
			return qp;
	return NULL;
}

/* Enters the error state without telling the core. */
void td_qp_break(struct td_qp *qp)
{
	guard(spinlock_irqsave)(&qp->lock);
	qp->attr.qp_state = IB_QPS_ERR;
	td_flush_receives(qp);
}

/* A failed datagram stops only the send queue. */
void td_qp_fail_send(struct td_qp *qp)
{
	if (qp->ibqp.qp_type != IB_QPT_UD) {
		td_qp_break(qp);
		return;
	}

	guard(spinlock_irqsave)(&qp->lock);
	if (qp->attr.qp_state == IB_QPS_RTS)
		qp->attr.qp_state = IB_QPS_SQE;
}

static int td_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init,
			struct ib_udata *udata)
{
	struct td_device *td = to_td_device(ibqp->device);
	struct td_qp *qp = to_td_qp(ibqp);

	qp->attr.cap = init->cap;
	qp->attr.port_num = init->port_num;
	qp->sq_sig_type = init->sq_sig_type;
	spin_lock_init(&qp->lock);
	INIT_LIST_HEAD(&qp->receives);

	guard(mutex)(&td->qps_lock);
	switch (init->qp_type) {
	case IB_QPT_SMI:
		ibqp->qp_num = 0;
		break;
	case IB_QPT_GSI:
		ibqp->qp_num = 1;
		td->core_qp_handler = ibqp->event_handler;
		break;
	case IB_QPT_RC:
	case IB_QPT_UD:
	case IB_QPT_XRC_TGT:
		ibqp->qp_num = td->next_qpn++;
		break;
	default:
		return -EOPNOTSUPP;
	}
	scoped_guard(spinlock_irqsave, &td->wire_lock)
		list_add_tail(&qp->node, &td->qps);
	return 0;
}

static int td_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct td_device *td = to_td_device(ibqp->device);
	struct td_qp *qp = to_td_qp(ibqp);

	guard(mutex)(&td->qps_lock);
	if (qp->refuse_destroy) {
		qp->refuse_destroy = false;
		return -EBUSY;
	}

	scoped_guard(spinlock_irqsave, &td->wire_lock)
		list_del(&qp->node);
	td_entries_free(&qp->receives);
	if (ibqp->send_cq)
		td_cq_forget(ibqp->send_cq, qp);
	if (ibqp->recv_cq)
		td_cq_forget(ibqp->recv_cq, qp);
	return 0;
}

static void td_store_attr(struct ib_qp_attr *to, const struct ib_qp_attr *from,
			  int mask)
{
	if (mask & IB_QP_STATE)
		to->qp_state = from->qp_state;
	if (mask & IB_QP_ACCESS_FLAGS)
		to->qp_access_flags = from->qp_access_flags;
	if (mask & IB_QP_PKEY_INDEX)
		to->pkey_index = from->pkey_index;
	if (mask & IB_QP_PORT)
		to->port_num = from->port_num;
	if (mask & IB_QP_QKEY)
		to->qkey = from->qkey;
	if (mask & IB_QP_AV)
		to->ah_attr = from->ah_attr;
	if (mask & IB_QP_PATH_MTU)
		to->path_mtu = from->path_mtu;
	if (mask & IB_QP_TIMEOUT)
		to->timeout = from->timeout;
	if (mask & IB_QP_RETRY_CNT)
		to->retry_cnt = from->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		to->rnr_retry = from->rnr_retry;
	if (mask & IB_QP_RQ_PSN)
		to->rq_psn = from->rq_psn;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		to->max_rd_atomic = from->max_rd_atomic;
	if (mask & IB_QP_MIN_RNR_TIMER)
		to->min_rnr_timer = from->min_rnr_timer;
	if (mask & IB_QP_SQ_PSN)
		to->sq_psn = from->sq_psn;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		to->max_dest_rd_atomic = from->max_dest_rd_atomic;
	if (mask & IB_QP_DEST_QPN)
		to->dest_qp_num = from->dest_qp_num;

	/* The copy holds no reference. */
	to->ah_attr.grh.sgid_attr = NULL;
}

/* Like hardware, forget the connection, so that a late query finds nothing. */
static void td_reset(struct td_qp *qp)
{
	struct ib_qp_cap cap = qp->attr.cap;

	memset(&qp->attr, 0, sizeof(qp->attr));
	qp->attr.cap = cap;
	qp->last_wqe_reported = false;
	td_entries_free(&qp->receives);
}

static int td_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			struct ib_udata *udata)
{
	struct td_qp *qp = to_td_qp(ibqp);
	bool last_wqe = false;

	scoped_guard(spinlock_irqsave, &qp->lock) {
		enum ib_qp_state from = qp->attr.qp_state;
		enum ib_qp_state to = mask & IB_QP_STATE ? attr->qp_state : from;

		if (to > IB_QPS_ERR ||
		    !ib_modify_qp_is_ok(from, to, ibqp->qp_type, mask))
			return -EINVAL;

		td_store_attr(&qp->attr, attr, mask);
		if (to == IB_QPS_RESET) {
			td_reset(qp);
		} else if (to == IB_QPS_ERR) {
			td_flush_receives(qp);
			last_wqe = ibqp->srq && !qp->last_wqe_reported;
			qp->last_wqe_reported = true;
		}
	}

	/* ib_drain_qp() waits for this. */
	if (last_wqe)
		td_raise_qp_event(qp, IB_EVENT_QP_LAST_WQE_REACHED);
	return 0;
}

static int td_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		       struct ib_qp_init_attr *init)
{
	struct td_qp *qp = to_td_qp(ibqp);

	/* Hardware waits for its firmware here. */
	might_sleep();

	guard(spinlock_irqsave)(&qp->lock);
	if (qp->refuse_queries)
		return -EIO;
	*attr = qp->attr;
	attr->cur_qp_state = attr->qp_state;
	*init = (struct ib_qp_init_attr) {
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = attr->cap,
		.sq_sig_type = qp->sq_sig_type,
		.qp_type = ibqp->qp_type,
	};
	return 0;
}

static int td_fill_qp_raw(struct sk_buff *msg, struct ib_qp *ibqp)
{
	return td_put_context(msg, "QPCTX", ibqp->qp_num);
}

const struct ib_device_ops td_qp_ops = {
	.create_qp = td_create_qp,
	.destroy_qp = td_destroy_qp,
	.fill_res_qp_entry_raw = td_fill_qp_raw,
	.modify_qp = td_modify_qp,
	.query_qp = td_query_qp,

	INIT_RDMA_OBJ_SIZE(ib_qp, td_qp, ibqp),
};
