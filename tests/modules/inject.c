// SPDX-License-Identifier: GPL-2.0
/*
 * Events and failed completions, delivered from hard IRQ as hardware does.
 */
#include "testdev.h"

#define TD_VENDOR_ERR	0x81
#define TD_MAX_FLUSHES	65536

struct td_interrupt {
	struct irq_work work;
	void (*handler)(struct ib_event *event, void *context);
	struct ib_event *event;
	void *context;
};

static void td_interrupt_run(struct irq_work *work)
{
	struct td_interrupt *irq = container_of(work, struct td_interrupt, work);

	WARN_ON_ONCE(!in_hardirq());
	irq->handler(irq->event, irq->context);
}

/* Returns once @handler has run. */
static int td_raise(void (*handler)(struct ib_event *, void *),
		    struct ib_event *event, void *context)
{
	struct td_interrupt irq = {
		.work = IRQ_WORK_INIT(td_interrupt_run),
		.handler = handler,
		.event = event,
		.context = context,
	};

	if (!handler)
		return -EOPNOTSUPP;
	irq_work_queue(&irq.work);
	irq_work_sync(&irq.work);
	return 0;
}

void td_raise_qp_event(struct td_qp *qp, enum ib_event_type type)
{
	struct ib_event event = {
		.device = qp->ibqp.device,
		.element.qp = &qp->ibqp,
		.event = type,
	};

	td_raise(qp->ibqp.event_handler, &event, qp->ibqp.qp_context);
}

int td_inject_qp_event(struct td_qp *qp, u32 type)
{
	switch (type) {
	case IB_EVENT_QP_FATAL:
	case IB_EVENT_QP_REQ_ERR:
	case IB_EVENT_QP_ACCESS_ERR:
		td_qp_break(qp);
		break;
	}
	/* Any number passes, so that tests can try one from a later kernel. */
	td_raise_qp_event(qp, type);
	return 0;
}

int td_inject_cq_event(struct td_qp *qp)
{
	struct ib_cq *cq = qp->ibqp.send_cq;
	struct ib_event event = {
		.device = qp->ibqp.device,
		.element.cq = cq,
		.event = IB_EVENT_CQ_ERR,
	};

	if (!cq)
		return -EOPNOTSUPP;
	return td_raise(cq->event_handler, &event, cq->cq_context);
}

int td_inject_srq_event(struct td_qp *qp)
{
	struct ib_srq *srq = qp->ibqp.srq;
	struct ib_event event = {
		.device = qp->ibqp.device,
		.element.srq = srq,
		.event = IB_EVENT_SRQ_ERR,
	};

	if (!srq)
		return -EOPNOTSUPP;
	return td_raise(srq->event_handler, &event, srq->srq_context);
}

static void td_dispatch(struct ib_event *event, void *context)
{
	ib_dispatch_event(event);
}

int td_inject_port_event(struct td_device *td, u32 type)
{
	struct ib_event event = {
		.device = &td->ibdev,
		.element.port_num = 1,
		.event = type,
	};

	return td_raise(td_dispatch, &event, NULL);
}

static void td_ignore_completion(struct ib_cq *cq, struct ib_wc *wc)
{
}

static struct ib_cqe td_injected_cqe = { .done = td_ignore_completion };

int td_inject_completions(struct td_qp *qp, u32 status, u32 flushes)
{
	struct td_entry *entry;
	LIST_HEAD(entries);
	u32 i;

	if (!qp->ibqp.send_cq)
		return -EOPNOTSUPP;
	if (flushes > TD_MAX_FLUSHES)
		return -ERANGE;

	for (i = 0; i <= flushes; i++) {
		entry = td_entry_alloc(qp, 0, GFP_KERNEL);
		if (!entry) {
			td_entries_free(&entries);
			return -ENOMEM;
		}
		entry->wc.wr_cqe = &td_injected_cqe;
		entry->wc.status = i ? IB_WC_WR_FLUSH_ERR : status;
		entry->wc.vendor_err = i ? 0 : TD_VENDOR_ERR;
		list_add_tail(&entry->node, &entries);
	}

	td_qp_fail_send(qp);
	td_cq_add_and_interrupt(qp->ibqp.send_cq, &entries);
	return 0;
}
