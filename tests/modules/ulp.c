// SPDX-License-Identifier: GPL-2.0
/*
 * A kernel consumer of the device. It goes through the core's verbs, as
 * NVMe or NFS would.
 */
#include <linux/slab.h>

#include "testdev.h"

/* They differ so that a test can tell the two CQs apart. */
#define TD_SEND_DEPTH	128
#define TD_RECV_DEPTH	64

/* An object that is absent is NULL, or the error that its creation gave. */
struct td_ulp {
	struct list_head node;
	struct ib_xrcd *xrcd;
	struct ib_pd *pd;
	struct ib_cq *send_cq;
	struct ib_cq *recv_cq;
	struct ib_srq *srq;
	struct ib_qp *qp;
};

static DEFINE_MUTEX(td_ulps_lock);
static LIST_HEAD(td_ulps);

static struct td_ulp *td_ulp_find(u32 qpn)
{
	struct td_ulp *ulp;

	lockdep_assert_held(&td_ulps_lock);
	list_for_each_entry(ulp, &td_ulps, node)
		if (ulp->qp->qp_num == qpn)
			return ulp;
	return NULL;
}

/* Frees everything, or nothing if the driver refuses to destroy the QP. */
static int td_ulp_free(struct td_ulp *ulp)
{
	if (!IS_ERR_OR_NULL(ulp->qp)) {
		int err = ib_destroy_qp_user(ulp->qp, NULL);

		if (err)
			return err;
	}
	if (!IS_ERR_OR_NULL(ulp->srq))
		ib_destroy_srq(ulp->srq);
	if (!IS_ERR_OR_NULL(ulp->recv_cq))
		ib_free_cq(ulp->recv_cq);
	if (!IS_ERR_OR_NULL(ulp->send_cq))
		ib_free_cq(ulp->send_cq);
	if (!IS_ERR_OR_NULL(ulp->pd))
		ib_dealloc_pd(ulp->pd);
	if (!IS_ERR_OR_NULL(ulp->xrcd))
		WARN_ON(ib_dealloc_xrcd_user(ulp->xrcd, NULL));
	list_del(&ulp->node);
	kfree(ulp);
	return 0;
}

static void td_ulp_event(struct ib_event *event, void *context)
{
}

static struct ib_qp *td_ulp_create_xrc(struct td_ulp *ulp, struct ib_device *ibdev)
{
	struct ib_qp_init_attr init = {
		.event_handler = td_ulp_event,
		.qp_type = IB_QPT_XRC_TGT,
	};

	ulp->xrcd = ib_alloc_xrcd_user(ibdev, NULL, NULL);
	if (IS_ERR(ulp->xrcd))
		return ERR_CAST(ulp->xrcd);

	init.xrcd = ulp->xrcd;
	return ib_create_qp_user(ibdev, NULL, &init, NULL, NULL, KBUILD_MODNAME);
}

static struct ib_qp *td_ulp_create_qp(struct td_ulp *ulp, struct ib_device *ibdev,
				      enum td_ulp_kind kind)
{
	struct ib_srq_init_attr srq_init = {
		.event_handler = td_ulp_event,
		.attr = { .max_wr = TD_RECV_DEPTH, .max_sge = 1 },
		.srq_type = IB_SRQT_BASIC,
	};
	struct ib_qp_init_attr init = {
		.event_handler = td_ulp_event,
		.cap = {
			.max_send_wr = TD_SEND_DEPTH,
			.max_recv_wr = TD_RECV_DEPTH,
			.max_send_sge = 1,
			.max_recv_sge = 1,
		},
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = kind == TD_ULP_UD ? IB_QPT_UD : IB_QPT_RC,
	};

	ulp->pd = ib_alloc_pd(ibdev, 0);
	if (IS_ERR(ulp->pd))
		return ERR_CAST(ulp->pd);
	ulp->send_cq = ib_alloc_cq(ibdev, NULL, TD_SEND_DEPTH, 0, IB_POLL_SOFTIRQ);
	if (IS_ERR(ulp->send_cq))
		return ERR_CAST(ulp->send_cq);
	ulp->recv_cq = ib_alloc_cq(ibdev, NULL, TD_RECV_DEPTH, 0, IB_POLL_SOFTIRQ);
	if (IS_ERR(ulp->recv_cq))
		return ERR_CAST(ulp->recv_cq);
	if (kind == TD_ULP_SRQ) {
		ulp->srq = ib_create_srq(ulp->pd, &srq_init);
		if (IS_ERR(ulp->srq))
			return ERR_CAST(ulp->srq);
	}

	init.send_cq = ulp->send_cq;
	init.recv_cq = ulp->recv_cq;
	init.srq = ulp->srq;
	return ib_create_qp(ulp->pd, &init);
}

/* Takes a QP in RESET to RTS. */
static int td_ulp_connect(struct ib_qp *qp)
{
	struct ib_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
		.ah_attr = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1, .ib.dlid = 9 },
		.path_mtu = IB_MTU_2048,
		.dest_qp_num = 0x77,
		.rq_psn = 0x100,
		.sq_psn = 0x200,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 3,
		.rnr_retry = 5,
	};
	int masks[] = {
		[IB_QPS_INIT] = IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_SQ_PSN | IB_QP_TIMEOUT,
	};
	enum ib_qp_state state;
	int err = 0;

	/* An XRC target makes no requests. */
	if (qp->qp_type == IB_QPT_RC)
		masks[IB_QPS_RTS] |= IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
				     IB_QP_MAX_QP_RD_ATOMIC;

	if (qp->qp_type == IB_QPT_UD) {
		masks[IB_QPS_INIT] = IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_QKEY;
		masks[IB_QPS_RTR] = 0;
		masks[IB_QPS_RTS] = IB_QP_SQ_PSN;
	}

	for (state = IB_QPS_INIT; state <= IB_QPS_RTS && !err; state++) {
		attr.qp_state = state;
		err = ib_modify_qp(qp, &attr, IB_QP_STATE | masks[state]);
	}
	return err;
}

/* Returns the number of the new QP. */
int td_ulp_create(struct td_device *td, enum td_ulp_kind kind)
{
	struct td_ulp *ulp = kzalloc_obj(*ulp);
	int err;

	if (!ulp)
		return -ENOMEM;

	guard(mutex)(&td_ulps_lock);
	list_add_tail(&ulp->node, &td_ulps);
	if (kind == TD_ULP_XRC)
		ulp->qp = td_ulp_create_xrc(ulp, &td->ibdev);
	else
		ulp->qp = td_ulp_create_qp(ulp, &td->ibdev, kind);

	err = PTR_ERR_OR_ZERO(ulp->qp) ?: td_ulp_connect(ulp->qp);
	if (err) {
		td_ulp_free(ulp);
		return err;
	}
	return ulp->qp->qp_num;
}

/* SQE leads straight back to RTS. From any other state the way is through RESET. */
int td_ulp_modify(u32 qpn, enum ib_qp_state state)
{
	struct ib_qp_attr attr = {};
	struct td_ulp *ulp;
	bool reconnect;
	int err;

	guard(mutex)(&td_ulps_lock);
	ulp = td_ulp_find(qpn);
	if (!ulp)
		return -ENOENT;

	reconnect = state == IB_QPS_RTS &&
		    READ_ONCE(to_td_qp(ulp->qp)->attr.qp_state) != IB_QPS_SQE;
	attr.qp_state = reconnect ? IB_QPS_RESET : state;
	err = ib_modify_qp(ulp->qp, &attr, IB_QP_STATE);
	if (!err && reconnect)
		err = td_ulp_connect(ulp->qp);
	return err;
}

int td_ulp_drain(u32 qpn)
{
	struct td_ulp *ulp;

	guard(mutex)(&td_ulps_lock);
	ulp = td_ulp_find(qpn);
	if (!ulp)
		return -ENOENT;
	if (ulp->xrcd)
		return -EOPNOTSUPP;
	/* RESET does not lead to ERR, and ib_drain_qp() would warn. */
	if (READ_ONCE(to_td_qp(ulp->qp)->attr.qp_state) == IB_QPS_RESET)
		return -EINVAL;

	ib_drain_qp(ulp->qp);
	return 0;
}

int td_ulp_destroy(u32 qpn)
{
	struct td_ulp *ulp;

	guard(mutex)(&td_ulps_lock);
	ulp = td_ulp_find(qpn);
	return ulp ? td_ulp_free(ulp) : -ENOENT;
}

void td_ulp_destroy_all(void)
{
	guard(mutex)(&td_ulps_lock);
	/* The driver refuses only once, so this ends. */
	while (!list_empty(&td_ulps))
		td_ulp_free(list_first_entry(&td_ulps, struct td_ulp, node));
}
