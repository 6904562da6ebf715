// SPDX-License-Identifier: GPL-2.0
/*
 * Completion queues. They are lists, so they never overrun.
 */
#include <linux/slab.h>

#include "testdev.h"

/* Returns a successful send completion, for the caller to amend. */
struct td_entry *td_entry_alloc(struct td_qp *qp, u64 wr_id, gfp_t gfp)
{
	struct td_entry *entry = kzalloc_obj(*entry, gfp);

	if (entry) {
		entry->wc.wr_id = wr_id;
		entry->wc.qp = &qp->ibqp;
		entry->wc.port_num = qp->ibqp.port;
	}
	return entry;
}

void td_entries_free(struct list_head *entries)
{
	struct td_entry *entry, *next;

	list_for_each_entry_safe(entry, next, entries, node)
		kfree(entry);
	INIT_LIST_HEAD(entries);
}

static void td_cq_interrupt(struct irq_work *work)
{
	struct ib_cq *ibcq = &container_of(work, struct td_cq, interrupt)->ibcq;

	WARN_ON_ONCE(!in_hardirq());
	if (ibcq->comp_handler)
		ibcq->comp_handler(ibcq, ibcq->cq_context);
}

/* Takes over @entry. Any context. */
void td_cq_add(struct ib_cq *ibcq, struct td_entry *entry)
{
	struct td_cq *cq = to_td_cq(ibcq);

	guard(spinlock_irqsave)(&cq->lock);
	list_add_tail(&entry->node, &cq->entries);
	if (cq->armed)
		irq_work_queue(&cq->interrupt);
	cq->armed = false;
}

/* Adds @entries at once, interrupts even if unarmed, and waits for the handler. */
void td_cq_add_and_interrupt(struct ib_cq *ibcq, struct list_head *entries)
{
	struct td_cq *cq = to_td_cq(ibcq);

	scoped_guard(spinlock_irqsave, &cq->lock) {
		list_splice_tail_init(entries, &cq->entries);
		irq_work_queue(&cq->interrupt);
		cq->armed = false;
	}
	irq_work_sync(&cq->interrupt);
}

/* Leaves neither a completion nor an interrupt of @qp behind. */
void td_cq_forget(struct ib_cq *ibcq, struct td_qp *qp)
{
	struct td_cq *cq = to_td_cq(ibcq);
	struct td_entry *entry, *next;
	LIST_HEAD(stale);

	scoped_guard(spinlock_irqsave, &cq->lock) {
		list_for_each_entry_safe(entry, next, &cq->entries, node)
			if (entry->wc.qp == &qp->ibqp)
				list_move(&entry->node, &stale);
	}
	td_entries_free(&stale);
	irq_work_sync(&cq->interrupt);
}

static int td_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			struct uverbs_attr_bundle *attrs)
{
	struct td_cq *cq = to_td_cq(ibcq);

	ibcq->cqe = attr->cqe;
	cq->interrupt = IRQ_WORK_INIT(td_cq_interrupt);
	spin_lock_init(&cq->lock);
	INIT_LIST_HEAD(&cq->entries);
	return 0;
}

/* Its QPs have gone, and td_cq_forget() has emptied it. */
static int td_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	return 0;
}

static int td_poll_cq(struct ib_cq *ibcq, int budget, struct ib_wc *wc)
{
	struct td_cq *cq = to_td_cq(ibcq);
	struct td_entry *entry;
	int polled;

	guard(spinlock_irqsave)(&cq->lock);
	for (polled = 0; polled < budget && !list_empty(&cq->entries); polled++) {
		entry = list_first_entry(&cq->entries, struct td_entry, node);
		wc[polled] = entry->wc;
		list_del(&entry->node);
		kfree(entry);
	}
	return polled;
}

static int td_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	struct td_cq *cq = to_td_cq(ibcq);

	guard(spinlock_irqsave)(&cq->lock);
	cq->armed = true;
	return (flags & IB_CQ_REPORT_MISSED_EVENTS) && !list_empty(&cq->entries);
}

static int td_fill_cq_raw(struct sk_buff *msg, struct ib_cq *ibcq)
{
	return td_put_context(msg, "CQCTX", ibcq->cqe);
}

const struct ib_device_ops td_cq_ops = {
	.create_cq = td_create_cq,
	.destroy_cq = td_destroy_cq,
	.fill_res_cq_entry_raw = td_fill_cq_raw,
	.poll_cq = td_poll_cq,
	.req_notify_cq = td_req_notify_cq,

	INIT_RDMA_OBJ_SIZE(ib_cq, td_cq, ibcq),
};
