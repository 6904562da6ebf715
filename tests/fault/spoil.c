// SPDX-License-Identifier: GPL-2.0
/* Ways to turn a good request, or the receive that awaits it, into a bad one. */
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>

#include "fault.h"

#define DEREG_AGE_MS	300
#define STALE_BITS	0x55	/* within the part of a key that is not its index */

void unknown_rkey(struct work *work)
{
	work->wr.wr.rdma.rkey = UNKNOWN_KEY;
}

void stale_rkey(struct work *work)
{
	work->wr.wr.rdma.rkey ^= STALE_BITS;
}

static void deregister_and_age(struct end *end)
{
	drop_spare_region(end);
	observe_for(DEREG_AGE_MS);
	fact("deregistered_ms", DEREG_AGE_MS);
}

void deregistered_rkey(struct work *work)
{
	work->wr.wr.rdma.rkey = spare_region(&responder, responder.pd, FULL_ACCESS)->rkey;
	deregister_and_age(&responder);
}

static struct ibv_mr *foreign_region(struct end *end)
{
	must(end->spare_pd = ibv_alloc_pd(end->verbs));
	return spare_region(end, end->spare_pd, FULL_ACCESS);
}

void foreign_rkey(struct work *work)
{
	work->wr.wr.rdma.rkey = foreign_region(&responder)->rkey;
}

/* The region allows everything but what the request does. */
void forbidden_rkey(struct work *work)
{
	int needed = work->wr.opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ :
							   IBV_ACCESS_REMOTE_WRITE;

	work->wr.wr.rdma.rkey = spare_region(&responder, responder.pd, FULL_ACCESS & ~needed)->rkey;
}

/* The second half of the transfer lies beyond the region. */
void remote_overflow(struct work *work)
{
	work->wr.wr.rdma.remote_addr += REGION_SIZE - work->sge.length / 2;
}

void local_overflow(struct work *work)
{
	work->sge.addr += REGION_SIZE - work->sge.length / 2;
}

void misaligned(struct work *work)
{
	work->wr.wr.atomic.remote_addr += 4;
}

void inline_unknown_rkey(struct work *work)
{
	work->wr.send_flags |= IBV_SEND_INLINE;
	unknown_rkey(work);
}

void unknown_lkey(struct work *work)
{
	work->sge.lkey = UNKNOWN_KEY;
}

void stale_lkey(struct work *work)
{
	work->sge.lkey ^= STALE_BITS;
}

void foreign_lkey(struct work *work)
{
	work->sge.lkey = foreign_region(&requester)->lkey;
}

void deregistered_lkey(struct work *work)
{
	work->sge.lkey = spare_region(&requester, requester.pd, FULL_ACCESS)->lkey;
	deregister_and_age(&requester);
}

void read_only_lkey(struct work *work)
{
	work->sge.lkey = spare_region(&requester, requester.pd, 0)->lkey;
}

void unknown_recv_lkey(struct work *work)
{
	work->recv.lkey = UNKNOWN_KEY;
}

void stale_recv_lkey(struct work *work)
{
	work->recv.lkey ^= STALE_BITS;
}

void deregistered_recv_lkey(struct work *work)
{
	work->recv.lkey = spare_region(&responder, responder.pd, FULL_ACCESS)->lkey;
	deregister_and_age(&responder);
}

void foreign_recv_lkey(struct work *work)
{
	work->recv.lkey = foreign_region(&responder)->lkey;
}

void read_only_recv(struct work *work)
{
	work->recv.lkey = spare_region(&responder, responder.pd, 0)->lkey;
}

void recv_overflow(struct work *work)
{
	work->recv.addr += REGION_SIZE - work->sge.length / 2;
}

/* Returns a valid on-demand region of the responder, with no memory behind it any more. */
static struct ibv_mr *unmapped_region(void)
{
	void *memory = mmap(NULL, REGION_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(memory != MAP_FAILED);
	must(responder.spare_mr = ibv_reg_mr(responder.pd, memory, REGION_SIZE,
					     FULL_ACCESS | IBV_ACCESS_ON_DEMAND));
	must_zero(munmap(memory, REGION_SIZE));
	return responder.spare_mr;
}

void unmapped_target(struct work *work)
{
	const struct ibv_mr *mr = unmapped_region();

	work->wr.wr.rdma.remote_addr = (uintptr_t)mr->addr;
	work->wr.wr.rdma.rkey = mr->rkey;
}

void unmapped_recv(struct work *work)
{
	const struct ibv_mr *mr = unmapped_region();

	work->recv.addr = (uintptr_t)mr->addr;
	work->recv.lkey = mr->lkey;
}

void invalidate_unknown(struct work *work)
{
	work->wr.invalidate_rkey = UNKNOWN_KEY;
}

void invalidate_stale(struct work *work)
{
	work->wr.invalidate_rkey = responder.mr->rkey ^ STALE_BITS;
}

void invalidate_deregistered(struct work *work)
{
	work->wr.invalidate_rkey = spare_region(&responder, responder.pd, FULL_ACCESS)->rkey;
	deregister_and_age(&responder);
}

void invalidate_foreign(struct work *work)
{
	work->wr.invalidate_rkey = foreign_region(&responder)->rkey;
}

void invalidate_region(struct work *work)
{
	work->wr.invalidate_rkey = responder.mr->rkey;
}

/*
 * The provider reads the handle's number from its private part when the request is posted.
 * Give it a copy of the whole allocation, so that it does not read freed memory.
 */
void destroyed_ah(struct work *work)
{
	static struct ibv_ah copy[32];
	size_t size = malloc_usable_size(requester.ah);

	if (size > sizeof(copy))
		die("an address handle of %zu bytes is too big to copy", size);
	work->wr.wr.ud.ah = memcpy(copy, requester.ah, size);
	must_zero(ibv_destroy_ah(requester.ah));
	requester.ah = NULL;
}
