// SPDX-License-Identifier: GPL-2.0
/* The cases that take more than one bad request. */
#include <stdio.h>

#include "fault.h"

#define LOST_WRITES		21
#define LOST_WRITES_IN_STORM	2	/* each is sent three times, which is slow to emulate */
#define OVERRUN_REQUESTS	64
#define IDLE_RECEIVES		3
#define STREAM_MS		60000

static int64_t stream_end;

void peer_gone(void)
{
	int writes = options.count > 1 ? LOST_WRITES_IN_STORM : LOST_WRITES;
	struct work work;

	while (requester.nr_qps < options.count)
		roce_add_pair();
	destroy_qps(&responder);

	prepare(&work, &requester, IBV_WR_RDMA_WRITE, 0);
	blame(&requester, &work);
	fact("writes", writes);

	/* siw learns of the close at once. It accepts later requests but never completes them. */
	if (options.siw)
		wait_until(requester_failed, DEADLINE_MS);
	for (int pair = 0; pair < requester.nr_qps; pair++)
		post(&requester, pair, &work, writes);
	if (options.siw)
		requester.sends_pending = 0;
}

void post_and_linger(void)
{
	post_spoiled();
	observe_for(1500);
}

void retry_hang(void)
{
	destroy_qps(&responder);
	post_spoiled();
	observe_for(1000);
}

static void overrun(enum ibv_wr_opcode opcode, bool (*overflowed)(void))
{
	struct work work;

	leave_cqs = true;
	prepare(&work, &requester, opcode, 0);
	post(&requester, 0, &work, OVERRUN_REQUESTS);
	settled = wait_until(overflowed, DEADLINE_MS);
	wait_quiet();

	leave_cqs = false;
	wait_quiet();
	fact("posted", OVERRUN_REQUESTS);
}

void overrun_send_cq(void)
{
	if (options.siw)
		add_qp(&requester);
	else
		roce_add_pair();
	fact("other_qpn", requester.qps[1]->qp_num);
	overrun(IBV_WR_RDMA_WRITE, requester_failed);
}

void overrun_recv_cq(void)
{
	post_receives(&responder, OVERRUN_REQUESTS);
	overrun(IBV_WR_SEND, responder_failed);
}

static void reset_at_once(struct end *end)
{
	int64_t deadline = now_ms() + DEADLINE_MS;

	post_spoiled();
	while (!end->seen.first.status && now_ms() < deadline)
		poll_cqs(end);
	set_state(end, IBV_QPS_RESET);
}

void reset_race(void)
{
	reset_at_once(&requester);
}

void responder_reset_race(void)
{
	reset_at_once(&responder);
}

void late_posts(void)
{
	struct work work;

	post_spoiled();
	if (!settle())
		die("the request did not fail");
	/* Only a send tells rxe that there is more to flush, so these go first. */
	post_receives(&requester, IDLE_RECEIVES);
	prepare(&work, &requester, IBV_WR_RDMA_WRITE, 0);
	post(&requester, 0, &work, LOST_WRITES);
}

void many(void)
{
	while (requester.nr_qps < options.count)
		roce_add_pair();
}

void fail_twice(void)
{
	post_case(find_fault("bad-lkey"));
	if (!wait_until(sends_done, DEADLINE_MS))
		die("the first failure did not come");
	wait_quiet();
	fact("earlier_wr_id", requester.request.wr_id);

	set_state(&requester, IBV_QPS_RESET);
	set_state(&responder, IBV_QPS_RESET);
	observe();
	requester.seen = (struct seen) {};
	responder.seen = (struct seen) {};
	roce_join(0);
	post_case(find_fault("bad-rkey"));
}

/* siw frees the socket of a QP whose send has failed, but leaves the QP in RTS. */
void fail_and_reconnect(void)
{
	post_spoiled();
	if (!settle())
		die("the send did not fail");
	fact("state_between", qp_state(&requester));
	iwarp_connect_again();
}

void healthy(void)
{
	static const enum ibv_wr_opcode mix[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
	};
	struct work work;

	for (int round = 0; round < 4; round++) {
		post_receives(&responder, 1);
		for (size_t i = 0; i < ARRAY_SIZE(mix); i++) {
			prepare(&work, &requester, mix[i], 3000);
			post_and_wait(&requester, 0, &work);
		}
	}
}

void idle(void)
{
	post_receives(&requester, IDLE_RECEIVES);
	post_receives(&responder, IDLE_RECEIVES);
}

void app_error(void)
{
	idle();
	set_state(&requester, IBV_QPS_ERR);
	set_state(&responder, IBV_QPS_ERR);
}

void idle_responder(void)
{
	idle();
	fact("target_addr", (uintptr_t)responder.buffer);
	fact("target_rkey", responder.mr->rkey);
	fact("expected_psn", requester.set.sq_psn);
}

void stream_start(void)
{
	struct work work;

	prepare(&work, &requester, IBV_WR_RDMA_WRITE, 0);
	post_and_wait(&requester, 0, &work);
	stream_end = now_ms() + STREAM_MS;
}

/* One write is in flight at a time, so the last one posted is the one that fails. */
void stream_tick(void)
{
	struct work work;

	if (!sends_done() || requester.seen.first.status || now_ms() >= stream_end)
		return;
	prepare(&work, &requester, IBV_WR_RDMA_WRITE, 0);
	blame(&requester, &work);
	post(&requester, 0, &work, 1);
}

void stream_stop(void)
{
	settled = wait_until(sends_done, DEADLINE_MS);
	if (settled && !requester.seen.first.status)
		requester.request.opcode = NULL;
}

static void accept_by_hand(void)
{
	printf("{\"port\":%d}\n", iwarp_listen());
	fflush(stdout);
	iwarp_accept(IDLE_RECEIVES);
}

void await_frames(void)
{
	accept_by_hand();
	settled = wait_until(responder_failed, DEADLINE_MS);
	wait_quiet();
}

void await_read_response(void)
{
	struct work work;

	accept_by_hand();
	/* The peer has no region for prepare() to aim at. */
	prepare(&work, &responder, IBV_WR_SEND, 0);
	work.wr.opcode = IBV_WR_RDMA_READ;
	work.wr.wr.rdma.rkey = UNKNOWN_KEY;
	blame(&responder, &work);
	post(&responder, 0, &work, 1);
	settled = settle();
}
