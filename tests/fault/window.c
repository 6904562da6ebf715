// SPDX-License-Identifier: GPL-2.0
/* Ways to misuse a memory window. */
#include "fault.h"

#define WINDOW_SIZE	4096

/* Fill in a request that binds a new window to the start of the end's region. */
static void describe_bind(struct end *end, struct ibv_send_wr *wr)
{
	must(end->mw = ibv_alloc_mw(end->pd, IBV_MW_TYPE_2));
	wr->bind_mw.mw = end->mw;
	wr->bind_mw.rkey = ibv_inc_rkey(end->mw->rkey);
	wr->bind_mw.bind_info = (struct ibv_mw_bind_info) {
		.mr = end->mr,
		.addr = (uintptr_t)end->buffer,
		.length = WINDOW_SIZE,
		.mw_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
	};
}

/* Bind a window on one of the responder's QPs, and return its key. */
static uint32_t bind_window(int pair)
{
	struct work bind;

	prepare(&bind, &responder, IBV_WR_BIND_MW, 0);
	describe_bind(&responder, &bind.wr);
	post_and_wait(&responder, pair, &bind);
	return bind.wr.bind_mw.rkey;
}

/* Bind a window, prove that it works, and aim the write at it. */
static void aim_at_window(struct work *write, int pair)
{
	write->wr.wr.rdma.rkey = bind_window(pair);
	post_and_wait(&requester, pair, write);
	write->wr.wr_id = requester.next_wr_id;
}

void bind_past_region(struct work *work)
{
	describe_bind(&requester, &work->wr);
	work->wr.bind_mw.bind_info.addr += REGION_SIZE - WINDOW_SIZE / 2;
	fact("used_rkey", work->wr.bind_mw.rkey);
}

void invalidated_window(struct work *work)
{
	struct work invalidate;

	aim_at_window(work, 0);
	prepare(&invalidate, &responder, IBV_WR_LOCAL_INV, 0);
	invalidate.wr.invalidate_rkey = work->wr.wr.rdma.rkey;
	post_and_wait(&responder, 0, &invalidate);
}

void foreign_window(struct work *work)
{
	int pair = roce_add_pair();

	aim_at_window(work, pair);
	fact("other_qpn", responder.qps[pair]->qp_num);
}

void freed_window(struct work *work)
{
	aim_at_window(work, 0);
	must_zero(ibv_dealloc_mw(responder.mw));
	responder.mw = NULL;
}

/* Returns the key of a new type 1 window. It is valid from the start, but covers nothing. */
static uint32_t type_1_key(void)
{
	must(responder.mw = ibv_alloc_mw(responder.pd, IBV_MW_TYPE_1));
	return responder.mw->rkey;
}

void unbound_window(struct work *work)
{
	work->wr.wr.rdma.rkey = type_1_key();
}

void invalidate_type_1(struct work *work)
{
	work->wr.invalidate_rkey = type_1_key();
}

void invalidate_under_window(struct work *work)
{
	bind_window(0);
	invalidate_region(work);
}
