// SPDX-License-Identifier: GPL-2.0
/* Building and posting work requests. */
#include "fault.h"

#define DEFAULT_LENGTH	256
#define RECV_LENGTH	4096

static const struct {
	const char *name;
	bool remote;		/* it names memory of the peer, in wr.rdma */
} opcodes[] = {
	[IBV_WR_RDMA_WRITE] = { "RDMA_WRITE", true },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { "RDMA_WRITE_WITH_IMM", true },
	[IBV_WR_RDMA_READ] = { "RDMA_READ", true },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { "ATOMIC_FETCH_AND_ADD", false },
	[IBV_WR_SEND] = { "SEND", false },
	[IBV_WR_SEND_WITH_INV] = { "SEND_WITH_INV", false },
	[IBV_WR_LOCAL_INV] = { "LOCAL_INV", false },
	[IBV_WR_BIND_MW] = { "BIND_MW", false },
};

static struct ibv_sge own_memory(const struct end *end, uint32_t length)
{
	return (struct ibv_sge) {
		.addr = (uintptr_t)end->buffer,
		.length = length,
		.lkey = end->mr->lkey,
	};
}

/* Make a request that would succeed. A length of 0 means the default. */
void prepare(struct work *work, struct end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct ibv_send_wr *wr = &work->wr;
	const struct end *peer = end->peer;

	*work = (struct work) {
		.wr = {
			.wr_id = end->next_wr_id,
			.opcode = opcode,
			.send_flags = IBV_SEND_SIGNALED,
			.sg_list = &work->sge,
			.num_sge = 1,
		},
		.sge = own_memory(end, length ?: DEFAULT_LENGTH),
	};

	if (qp_type() == IBV_QPT_UD) {
		wr->wr.ud.ah = end->ah;
		wr->wr.ud.remote_qpn = peer->qpn;
		wr->wr.ud.remote_qkey = UD_QKEY;
	} else if (opcodes[opcode].remote) {
		wr->wr.rdma.remote_addr = (uintptr_t)peer->buffer;
		wr->wr.rdma.rkey = peer->mr->rkey;
	} else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.remote_addr = (uintptr_t)peer->buffer;
		wr->wr.atomic.rkey = peer->mr->rkey;
		work->sge.length = sizeof(uint64_t);
	} else if (opcode == IBV_WR_LOCAL_INV || opcode == IBV_WR_BIND_MW) {
		wr->num_sge = 0;
		work->sge.length = 0;
	}
}

/* rxe's ibv_post_send() refuses a misaligned atomic. The newer interface lets it through. */
static int post_atomic(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);

	ibv_wr_start(extended);
	extended->wr_id = wr->wr_id;
	extended->wr_flags = wr->send_flags;
	ibv_wr_atomic_fetch_add(extended, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, 1);
	ibv_wr_set_sge_list(extended, wr->num_sge, wr->sg_list);
	return ibv_wr_complete(extended);
}

/* Post copies of a request, with rising wr_ids, as one list: all are queued before any fails. */
void post(struct end *end, int pair, struct work *work, int count)
{
	struct ibv_send_wr list[QUEUE_DEPTH], *bad;

	for (int i = 0; i < count; i++) {
		list[i] = work->wr;
		list[i].wr_id = end->next_wr_id++;
		list[i].next = i + 1 < count ? &list[i + 1] : NULL;
	}
	if (work->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		for (int i = 0; i < count; i++)
			must_zero(post_atomic(end->qps[pair], &list[i]));
	else
		must_zero(ibv_post_send(end->qps[pair], list, &bad));
	end->sends_pending += count;
}

/* For a step on the way to a failure, which must itself succeed. */
void post_and_wait(struct end *end, int pair, struct work *work)
{
	post(end, pair, work, 1);
	if (!wait_until(sends_done, DEADLINE_MS) || end->seen.flushed || end->seen.failed)
		die("a good %s failed (status %d)", opcodes[work->wr.opcode].name,
		    end->seen.first.status);
}

static void post_receive(struct end *end, struct ibv_sge *sge)
{
	struct ibv_recv_wr wr = { .wr_id = end->next_wr_id++, .sg_list = sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	if (end->srq)
		must_zero(ibv_post_srq_recv(end->srq, &wr, &bad));
	else
		must_zero(ibv_post_recv(end->qps[0], &wr, &bad));
}

void post_receives(struct end *end, int count)
{
	struct ibv_sge sge = own_memory(end, RECV_LENGTH);

	while (count--)
		post_receive(end, &sge);
}

/* Name the request that is meant to fail. */
void blame(struct end *end, const struct work *work)
{
	const struct ibv_send_wr *wr = &work->wr;

	end->request = (struct request) {
		.opcode = opcodes[wr->opcode].name,
		.wr_id = wr->wr_id,
		.length = work->sge.length,
	};
	if (opcodes[wr->opcode].remote)
		end->request.remote_addr = wr->wr.rdma.remote_addr;
	else if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		end->request.remote_addr = wr->wr.atomic.remote_addr;
}

static void note_keys(const struct ibv_send_wr *wr)
{
	if (opcodes[wr->opcode].remote)
		fact("used_rkey", wr->wr.rdma.rkey);
	else if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		fact("used_rkey", wr->wr.atomic.rkey);
	else if (wr->opcode == IBV_WR_SEND_WITH_INV || wr->opcode == IBV_WR_LOCAL_INV)
		fact("used_rkey", wr->invalidate_rkey);
	if (wr->num_sge)
		fact("used_lkey", wr->sg_list->lkey);
}

/* Post the one request, and the one receive, that a row of the table describes. */
void post_case(const struct fault *row)
{
	struct work work;

	prepare(&work, &requester, row->opcode, row->length);
	work.recv = own_memory(&responder, row->recv_length);
	if (row->spoil)
		row->spoil(&work);
	note_keys(&work.wr);
	/* siw's provider takes the key to invalidate from the wrong field. */
	if (options.siw && row->opcode == IBV_WR_SEND_WITH_INV)
		work.wr.wr.rdma.rkey = work.wr.invalidate_rkey;

	if (row->recv_length) {
		responder.request = (struct request) {
			.opcode = "RECV",
			.wr_id = responder.next_wr_id,
			.length = work.recv.length,
		};
		post_receive(&responder, &work.recv);
		fact("incoming_length", work.sge.length);
		fact("posted_length", work.recv.length);
	}
	/* When only the responder fails, the request itself succeeds. */
	if ((row->flags & LOCAL) || !row->recv_length)
		blame(&requester, &work);
	post(&requester, 0, &work, 1);
}

void post_spoiled(void)
{
	post_case(fault);
}
