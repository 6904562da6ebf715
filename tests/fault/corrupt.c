// SPDX-License-Identifier: GPL-2.0
/* Failing while the queues that rxe shares with this process hold garbage. */
#include <netinet/in.h>	/* before the copy in linux/in.h, which rdma_user_rxe.h includes */
#include <rdma/rdma_user_rxe.h>
#include <stdio.h>
#include <string.h>

#include "fault.h"

#define INDEX_GARBAGE	0xdead0000
#define SNAPSHOT_MS	500	/* time for a deferred snapshot to read the garbage too */

static struct queue {
	struct rxe_queue_buf *buf;
	uint32_t log2_elem_size, index_mask;
} queues[16];
static size_t nr_queues;

static void find_queues(void)
{
	char line[512];
	FILE *maps;

	must(maps = fopen("/proc/self/maps", "r"));
	while (fgets(line, sizeof(line), maps) && nr_queues < ARRAY_SIZE(queues)) {
		struct rxe_queue_buf *buf;
		void *start;

		if (!strstr(line, "/infiniband/uverbs") || sscanf(line, "%p-", &start) != 1)
			continue;
		buf = start;
		queues[nr_queues++] = (struct queue) { buf, buf->log2_elem_size, buf->index_mask };
	}
	fclose(maps);
	if (!nr_queues)
		die("found no queues in /proc/self/maps");
}

/*
 * rxe compares a send queue's producer index with its own without masking it, and its send task
 * spins for as long as the two cannot meet. So while that task may run, spare that one index.
 * The send queue is the only queue that holds exactly one entry.
 */
static void scribble(bool sending)
{
	leave_cqs = true;
	for (size_t i = 0; i < nr_queues; i++) {
		struct rxe_queue_buf *buf = queues[i].buf;

		buf->log2_elem_size = 31;
		buf->index_mask = UINT32_MAX;
		buf->consumer_index |= INDEX_GARBAGE;
		if (!sending || buf->producer_index != 1)
			buf->producer_index |= INDEX_GARBAGE;
	}
}

void repair_queues(void)
{
	for (size_t i = 0; i < nr_queues; i++) {
		struct rxe_queue_buf *buf = queues[i].buf;

		buf->log2_elem_size = queues[i].log2_elem_size;
		buf->index_mask = queues[i].index_mask;
		buf->consumer_index &= buf->index_mask;
		buf->producer_index &= buf->index_mask;
	}
	leave_cqs = false;
}

/* A write to a vanished peer fails by itself a while later, which leaves time to scribble. */
void corrupt_queues(void)
{
	destroy_qps(&responder);
	find_queues();
	fact("queues", nr_queues);
	post_receives(&requester, 3);
	post_spoiled();

	scribble(true);
	wait_until(requester_failed, DEADLINE_MS);
	observe_for(SNAPSHOT_MS);
	repair_queues();
	settled = settle();

	/* A snapshot taken during --hold meets garbage as well. */
	scribble(false);
}

/* Post a receive, and then give it more segments than any queue allows. */
void overwritten_recv(struct work *work)
{
	(void)work;
	find_queues();
	post_receives(&responder, 1);
	/* Nothing else has been posted yet. */
	for (size_t i = 0; i < nr_queues; i++) {
		if (queues[i].buf->producer_index == 1) {
			((struct rxe_recv_wqe *)queues[i].buf->data)->dma.num_sge = 1000;
			return;
		}
	}
	die("found no queue that holds the receive");
}
