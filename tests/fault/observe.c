// SPDX-License-Identifier: GPL-2.0
/* Collecting completions and events, and waiting for them. */
#include <time.h>
#include <unistd.h>

#include "fault.h"

#define QUIET_MS	200
#define POLL_US		5000
#define MS_PER_PAIR	50
#define ERROR_EVENTS	(1U << IBV_EVENT_CQ_ERR | 1U << IBV_EVENT_QP_FATAL | \
			 1U << IBV_EVENT_QP_REQ_ERR | 1U << IBV_EVENT_QP_ACCESS_ERR)

/* While this is set, only events are collected. */
bool leave_cqs;

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* Returns the number of completions. */
static int drain(struct end *end, struct ibv_cq *cq)
{
	struct seen *seen = &end->seen;
	struct ibv_wc wc;
	int count;

	for (count = 0; ibv_poll_cq(cq, 1, &wc) > 0; count++) {
		if (wc.status == IBV_WC_SUCCESS)
			seen->succeeded++;
		else if (wc.status == IBV_WC_WR_FLUSH_ERR)
			seen->flushed++;
		else
			seen->failed++;

		if (wc.status && !seen->first.status && (end->nr_qps == 1 || wc.qp_num == end->qpn))
			seen->first = wc;
	}
	return count;
}

void poll_cqs(struct end *end)
{
	end->sends_pending -= drain(end, end->send_cq);
	drain(end, end->recv_cq);
}

/* On siw the ends share a context, so the end that reads an event may not be its owner. */
static struct end *owner(const struct ibv_async_event *event, struct end *reader)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return event->element.cq->cq_context;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return event->element.srq->srq_context;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
		return event->element.qp->qp_context;
	default:
		return reader;
	}
}

static int completions(const struct end *end)
{
	return end->seen.succeeded + end->seen.flushed + end->seen.failed;
}

static bool observe_end(struct end *end)
{
	int before = completions(end);
	struct ibv_async_event event;
	bool news = false;

	if (!end->verbs)
		return false;
	if (!leave_cqs)
		poll_cqs(end);
	while (!ibv_get_async_event(end->verbs, &event)) {
		owner(&event, end)->seen.events |= 1U << event.event_type;
		ibv_ack_async_event(&event);
		news = true;
	}
	return news || completions(end) != before;
}

/* Returns whether anything came. */
bool observe(void)
{
	bool news = observe_end(&requester);

	return observe_end(&responder) || news;
}

/* Returns false if the time ran out. */
bool wait_until(bool (*done)(void), int ms)
{
	int64_t deadline = now_ms() + ms;

	for (;;) {
		observe();
		if (done && done())
			return true;
		if (now_ms() >= deadline)
			return false;
		usleep(POLL_US);
	}
}

void observe_for(int ms)
{
	wait_until(NULL, ms);
}

void wait_quiet(void)
{
	int64_t start = now_ms(), last = start;

	while (now_ms() < last + QUIET_MS && now_ms() < start + DEADLINE_MS) {
		usleep(POLL_US);
		if (observe())
			last = now_ms();
	}
}

/* The state alone does not tell: siw leaves some failed QPs in RTS. */
static bool failed(const struct end *end)
{
	return end->seen.first.status || (end->seen.events & ERROR_EVENTS) ||
	       qp_state(end) != IBV_QPS_RTS;
}

bool requester_failed(void)
{
	return failed(&requester);
}

bool responder_failed(void)
{
	return failed(&responder);
}

bool sends_done(void)
{
	return requester.sends_pending <= 0 && responder.sends_pending <= 0;
}

static bool as_expected(void)
{
	unsigned int flags = fault->flags;

	if (options.srq && (flags & REMOTE_IF_SRQ))
		flags |= REMOTE;
	/* On iWARP the requester's failure closes the connection. */
	if (options.siw && (flags & LOCAL))
		flags |= REMOTE;

	return sends_done() && (!(flags & LOCAL) || requester_failed()) &&
	       (!(flags & REMOTE) || responder_failed());
}

/* Wait for what the case's flags promise, then for stragglers. Returns whether it came. */
bool settle(void)
{
	bool came = wait_until(as_expected, DEADLINE_MS + options.count * MS_PER_PAIR);

	wait_quiet();
	return came;
}
