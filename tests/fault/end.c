// SPDX-License-Identifier: GPL-2.0
/* The verbs objects of one end. */
#include <fcntl.h>
#include <stdlib.h>

#include "fault.h"

#define PAYLOAD		"PAYLOAD!"
#define BUFFER_SIZE	(2 * REGION_SIZE)	/* so that an overflow stays in our memory */
#define MAX_INLINE	64
#define EXTRA_QP_DEPTH	4

enum ibv_qp_type qp_type(void)
{
	return fault->type ?: IBV_QPT_RC;
}

void open_end(struct end *end, struct ibv_context *verbs)
{
	struct ibv_srq_init_attr srq = {
		.srq_context = end,
		.attr = { .max_wr = QUEUE_DEPTH, .max_sge = 1 },
	};
	int access = FULL_ACCESS | (options.siw ? 0 : IBV_ACCESS_MW_BIND);

	end->verbs = verbs;
	must_zero(fcntl(verbs->async_fd, F_SETFL, O_NONBLOCK));

	must(end->buffer = aligned_alloc(4096, BUFFER_SIZE));
	for (size_t i = 0; i < BUFFER_SIZE; i++)
		end->buffer[i] = PAYLOAD[i % (sizeof(PAYLOAD) - 1)];

	must(end->pd = ibv_alloc_pd(verbs));
	must(end->mr = ibv_reg_mr(end->pd, end->buffer, REGION_SIZE, access));
	must(end->send_cq = ibv_create_cq(verbs, end->set.cq_size, end, NULL, 0));
	must(end->recv_cq = ibv_create_cq(verbs, end->set.cq_size, end, NULL, 0));
	if (options.srq && end == &responder)
		must(end->srq = ibv_create_srq(end->pd, &srq));
}

/* Every QP of an end shares its CQs. Those after the first are small: there may be thousands. */
struct ibv_qp *add_qp(struct end *end)
{
	int depth = end->nr_qps ? EXTRA_QP_DEPTH : QUEUE_DEPTH;
	struct ibv_qp_init_attr_ex attr = {
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
		.qp_context = end,
		.qp_type = qp_type(),
		.send_cq = end->send_cq,
		.recv_cq = end->recv_cq,
		.srq = end->srq,
		.cap = {
			.max_send_wr = depth,
			.max_recv_wr = depth,
			.max_send_sge = 1,
			.max_recv_sge = 1,
			.max_inline_data = MAX_INLINE,
		},
	};
	struct ibv_qp *qp;

	if (fault->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	}

	/* A cm_id has room for one QP. Any others stay unconnected. */
	if (end->id && !end->nr_qps) {
		must_zero(rdma_create_qp_ex(end->id, &attr));
		qp = end->id->qp;
	} else {
		must(qp = ibv_create_qp_ex(end->verbs, &attr));
	}
	end->qps[end->nr_qps++] = qp;
	end->qpn = end->qps[0]->qp_num;
	return qp;
}

void destroy_qps(struct end *end)
{
	for (int i = 0; i < end->nr_qps && end->qps[i]; i++) {
		if (end->id && !i)
			rdma_destroy_qp(end->id);
		else
			must_zero(ibv_destroy_qp(end->qps[i]));
		end->qps[i] = NULL;
	}
}

/* A second region over the same memory, for a case to misuse. */
struct ibv_mr *spare_region(struct end *end, struct ibv_pd *pd, int access)
{
	must(end->spare_mr = ibv_reg_mr(pd, end->buffer, REGION_SIZE, access));
	return end->spare_mr;
}

void drop_spare_region(struct end *end)
{
	if (end->spare_mr)
		must_zero(ibv_dereg_mr(end->spare_mr));
	end->spare_mr = NULL;
}

void close_end(struct end *end)
{
	if (!end->verbs)
		return;

	/* This fails, harmlessly, if the case has already broken the connection. */
	if (end->id && end->qps[0])
		rdma_disconnect(end->id);
	/* A bound window pins its QP. */
	if (end->mw)
		must_zero(ibv_dealloc_mw(end->mw));
	destroy_qps(end);

	if (end->ah)
		must_zero(ibv_destroy_ah(end->ah));
	if (end->srq)
		must_zero(ibv_destroy_srq(end->srq));
	must_zero(ibv_destroy_cq(end->send_cq));
	must_zero(ibv_destroy_cq(end->recv_cq));
	drop_spare_region(end);
	must_zero(ibv_dereg_mr(end->mr));
	if (end->spare_pd)
		must_zero(ibv_dealloc_pd(end->spare_pd));
	must_zero(ibv_dealloc_pd(end->pd));
	free(end->buffer);

	if (end->id)
		must_zero(rdma_destroy_id(end->id));
	if (!options.siw)
		must_zero(ibv_close_device(end->verbs));
}

/* IBV_QPS_UNKNOWN once the QP is destroyed. */
enum ibv_qp_state qp_state(const struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (!end->qps[0] || ibv_query_qp(end->qps[0], &attr, IBV_QP_STATE, &init))
		return IBV_QPS_UNKNOWN;
	return attr.qp_state;
}

void set_state(struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	must_zero(ibv_modify_qp(end->qps[0], &attr, IBV_QP_STATE));
}
