// SPDX-License-Identifier: GPL-2.0
/* The line of JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fault.h"

static const char * const states[] = {
	[IBV_QPS_RESET] = "RESET",
	[IBV_QPS_INIT] = "INIT",
	[IBV_QPS_RTR] = "RTR",
	[IBV_QPS_RTS] = "RTS",
	[IBV_QPS_SQD] = "SQD",
	[IBV_QPS_SQE] = "SQE",
	[IBV_QPS_ERR] = "ERR",
	[IBV_QPS_UNKNOWN] = "UNKNOWN",
};

static const char * const events[] = {
	[IBV_EVENT_CQ_ERR] = "CQ_ERR",
	[IBV_EVENT_QP_FATAL] = "QP_FATAL",
	[IBV_EVENT_QP_REQ_ERR] = "QP_REQ_ERR",
	[IBV_EVENT_QP_ACCESS_ERR] = "QP_ACCESS_ERR",
	[IBV_EVENT_COMM_EST] = "COMM_EST",
	[IBV_EVENT_SQ_DRAINED] = "SQ_DRAINED",
	[IBV_EVENT_PATH_MIG] = "PATH_MIG",
	[IBV_EVENT_PATH_MIG_ERR] = "PATH_MIG_ERR",
	[IBV_EVENT_DEVICE_FATAL] = "DEVICE_FATAL",
	[IBV_EVENT_PORT_ACTIVE] = "PORT_ACTIVE",
	[IBV_EVENT_PORT_ERR] = "PORT_ERR",
	[IBV_EVENT_LID_CHANGE] = "LID_CHANGE",
	[IBV_EVENT_PKEY_CHANGE] = "PKEY_CHANGE",
	[IBV_EVENT_SM_CHANGE] = "SM_CHANGE",
	[IBV_EVENT_SRQ_ERR] = "SRQ_ERR",
	[IBV_EVENT_SRQ_LIMIT_REACHED] = "SRQ_LIMIT_REACHED",
	[IBV_EVENT_QP_LAST_WQE_REACHED] = "QP_LAST_WQE_REACHED",
	[IBV_EVENT_CLIENT_REREGISTER] = "CLIENT_REREGISTER",
	[IBV_EVENT_GID_CHANGE] = "GID_CHANGE",
	[IBV_EVENT_WQ_FATAL] = "WQ_FATAL",
};

static struct {
	const char *name;
	uint64_t value;
} facts[16];

/* False if the deadline passed before what the case expects had happened. */
bool settled = true;

/* Add a number to the top level of the report, or replace it. */
void fact(const char *name, uint64_t value)
{
	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		if (!facts[i].name || !strcmp(facts[i].name, name)) {
			facts[i].name = name;
			facts[i].value = value;
			return;
		}
	}
	die("too many facts");
}

static void number(const char *name, uint64_t value)
{
	printf(",\"%s\":%" PRIu64, name, value);
}

static void number_if(bool applies, const char *name, uint64_t value)
{
	if (applies)
		number(name, value);
	else
		printf(",\"%s\":null", name);
}

static void print_settings(const struct end *end)
{
	const struct settings *set = &end->set;
	bool roce = !options.siw, rc = roce && qp_type() == IBV_QPT_RC;

	number("cq_size", end->send_cq->cqe);
	number_if(roce && qp_type() != IBV_QPT_UD, "mtu", 128 << set->mtu);
	number_if(rc, "timeout", set->timeout);
	number_if(rc, "retry_cnt", set->retry_cnt);
	number_if(rc, "rnr_retry", set->rnr_retry);
	number_if(rc, "min_rnr_timer", set->min_rnr_timer);
	number_if(roce, "sq_psn", set->sq_psn);
}

static void print_seen(const struct seen *seen)
{
	const char *comma = "";

	if (seen->first.status)
		printf(",\"first\":{\"status\":%d,\"wr_id\":%" PRIu64 "}", seen->first.status,
		       seen->first.wr_id);
	else
		printf(",\"first\":null");
	number("flushed", seen->flushed);
	number("failed", seen->failed);
	number("succeeded", seen->succeeded);

	printf(",\"events\":[");
	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		if (seen->events & 1U << i) {
			printf("%s\"%s\"", comma, events[i]);
			comma = ",";
		}
	}
	putchar(']');
}

static void print_request(const struct request *request)
{
	if (!request->opcode) {
		printf(",\"request\":null");
		return;
	}
	printf(",\"request\":{\"opcode\":\"%s\"", request->opcode);
	number("wr_id", request->wr_id);
	number("length", request->length);
	number("remote_addr", request->remote_addr);
	putchar('}');
}

static void print_end(const char *role, const struct end *end)
{
	if (!end->verbs) {
		printf(",\"%s\":null", role);
		return;
	}
	printf(",\"%s\":{\"device\":\"%s\",\"state\":\"%s\"", role,
	       ibv_get_device_name(end->verbs->device),
	       end->qps[0] ? states[qp_state(end)] : "DESTROYED");
	number("qpn", end->qpn);
	number_if(end->peer->verbs, "dest_qpn", end->peer->qpn);
	print_settings(end);
	print_seen(&end->seen);
	print_request(&end->request);
	number("lkey", end->mr->lkey);
	number("rkey", end->mr->rkey);
	number("region_addr", (uintptr_t)end->buffer);
	number("region_length", REGION_SIZE);
	putchar('}');
}

void report(void)
{
	printf("{\"case\":\"%s\",\"settled\":%s", fault->name, settled ? "true" : "false");
	number("pid", getpid());
	print_end("requester", &requester);
	print_end("responder", &responder);
	for (size_t i = 0; i < ARRAY_SIZE(facts) && facts[i].name; i++)
		number(facts[i].name, facts[i].value);

	if (fault->cause == peer_gone) {
		printf(",\"qpns\":[");
		for (int i = 0; i < requester.nr_qps; i++)
			printf("%s%u", i ? "," : "", requester.qps[i]->qp_num);
		putchar(']');
	}
	puts("}");
	fflush(stdout);
}
