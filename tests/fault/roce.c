// SPDX-License-Identifier: GPL-2.0
/* Connecting rxe0 to rxe1 by hand. */
#include <netinet/in.h>
#include <string.h>

#include "fault.h"

#define PORT	1

/* The attributes that each transition needs, by QP type. */
static const struct {
	int init, rtr, rts;
} masks[] = {
	[IBV_QPT_RC] = {
		.init = IBV_QP_ACCESS_FLAGS,
		.rtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		.rts = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		       IBV_QP_MAX_QP_RD_ATOMIC,
	},
	[IBV_QPT_UC] = {
		.init = IBV_QP_ACCESS_FLAGS,
		.rtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	},
	[IBV_QPT_UD] = { .init = IBV_QP_QKEY },
};

static struct ibv_context *open_device(const char *name)
{
	struct ibv_context *verbs = NULL;
	struct ibv_device **devices;

	must(devices = ibv_get_device_list(NULL));
	for (int i = 0; devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), name))
			must(verbs = ibv_open_device(devices[i]));
	ibv_free_device_list(devices);
	if (!verbs)
		die("there is no device %s", name);
	return verbs;
}

static void find_gid(struct end *end)
{
	struct ibv_gid_entry table[64];
	ssize_t count = ibv_query_gid_table(end->verbs, table, ARRAY_SIZE(table), 0);

	for (ssize_t i = 0; i < count; i++) {
		struct in6_addr address;

		memcpy(&address, &table[i].gid, sizeof(address));
		if (table[i].gid_type != IBV_GID_TYPE_ROCE_V2 || IN6_IS_ADDR_LINKLOCAL(&address))
			continue;
		if (options.ipv6 == !IN6_IS_ADDR_V4MAPPED(&address)) {
			end->gid = table[i];
			return;
		}
	}
	die("%s has no IPv%d GID", ibv_get_device_name(end->verbs->device), options.ipv6 ? 6 : 4);
}

static struct ibv_ah_attr path_from(const struct end *end)
{
	return (struct ibv_ah_attr) {
		.is_global = 1,
		.port_num = PORT,
		.grh = {
			.dgid = end->peer->gid.gid,
			.sgid_index = end->gid.gid_index,
			.hop_limit = 64,
			.traffic_class = TRAFFIC_CLASS,
		},
	};
}

static void step(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	must_zero(ibv_modify_qp(qp, attr, IBV_QP_STATE | mask));
}

static void bring_up(struct end *end, int pair)
{
	struct ibv_qp *qp = end->qps[pair];
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = UD_QKEY,
		.qp_access_flags = end->set.access,
		.ah_attr = path_from(end),
		.path_mtu = end->set.mtu,
		.dest_qp_num = end->peer->qps[pair]->qp_num,
		.rq_psn = end->peer->set.sq_psn,
		.sq_psn = end->set.sq_psn,
		.max_dest_rd_atomic = end->set.max_dest_rd_atomic,
		.max_rd_atomic = end->set.max_rd_atomic,
		.min_rnr_timer = end->set.min_rnr_timer,
		.timeout = end->set.timeout,
		.retry_cnt = end->set.retry_cnt,
		.rnr_retry = end->set.rnr_retry,
	};

	step(qp, &attr, IBV_QPS_INIT, masks[qp_type()].init | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
	step(qp, &attr, IBV_QPS_RTR, masks[qp_type()].rtr);
	if (!end->set.stop_at_rtr)
		step(qp, &attr, IBV_QPS_RTS, masks[qp_type()].rts | IBV_QP_SQ_PSN);
}

/* Take both QPs of a pair from RESET to RTS. */
void roce_join(int pair)
{
	bring_up(&requester, pair);
	bring_up(&responder, pair);
}

/* Returns the index of the new, connected pair. */
int roce_add_pair(void)
{
	int pair = requester.nr_qps;

	add_qp(&requester);
	add_qp(&responder);
	roce_join(pair);
	return pair;
}

void roce_connect(void)
{
	open_end(&requester, open_device("rxe0"));
	open_end(&responder, open_device("rxe1"));
	find_gid(&requester);
	find_gid(&responder);

	/* The two devices count QPNs in step. Skip one, so that a mix-up of the ends shows. */
	add_qp(&requester);
	if (add_qp(&responder)->qp_num == requester.qpn) {
		destroy_qps(&responder);
		responder.nr_qps = 0;
		add_qp(&responder);
	}
	roce_join(0);

	if (qp_type() == IBV_QPT_UD) {
		struct ibv_ah_attr path = path_from(&requester);

		must(requester.ah = ibv_create_ah(requester.pd, &path));
	}
}
