// SPDX-License-Identifier: GPL-2.0
/*
 * The calls that are inline, or whose structures only the C headers know.
 * verbs.rs declares each of these; keep the two in step.
 */
#include <assert.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>

#include <infiniband/verbs.h>
#include <rdma/ib_user_mad.h>

struct shim_completion {
	uint64_t wr_id;
	uint32_t status;
	uint32_t length;
	uint32_t source_qpn;
	uint16_t source_lid;
};

struct shim_address {
	uint8_t gid[16];
	uint32_t flow_label;
	uint16_t lid;
	bool is_global;
	uint8_t gid_index;
	uint8_t traffic_class;
	uint8_t hop_limit;
	uint8_t service_level;
	uint8_t port;
};

/* Returns the number of a new agent that takes only responses, or -1. */
int shim_register_agent(int umad)
{
	struct ib_user_mad_reg_req2 request = { .qpn = 1 };

	return ioctl(umad, IB_USER_MAD_REGISTER_AGENT2, &request) ? -1 : (int)request.id;
}

/* An IPv4 address is given in its mapped form. */
bool shim_has_address(const char *interface, const uint8_t *gid)
{
	struct ifaddrs *list;
	bool found = false;

	if (getifaddrs(&list))
		return false;
	for (struct ifaddrs *entry = list; entry && !found; entry = entry->ifa_next) {
		const struct sockaddr_in6 *v6 = (void *)entry->ifa_addr;
		const struct sockaddr_in *v4 = (void *)entry->ifa_addr;

		if (!v4 || strcmp(entry->ifa_name, interface))
			continue;
		if (v4->sin_family == AF_INET)
			found = !memcmp(&v4->sin_addr, gid + 12, 4);
		else if (v4->sin_family == AF_INET6)
			found = !memcmp(&v6->sin6_addr, gid, 16);
	}
	freeifaddrs(list);
	return found;
}

int shim_port_mtu(struct ibv_context *context, uint8_t port, uint32_t *bytes)
{
	struct ibv_port_attr attr = {};
	int err = ibv_query_port(context, port, &attr);

	*bytes = 128 << attr.active_mtu;
	return err;
}

ssize_t shim_query_gids(struct ibv_context *context, struct ibv_gid_entry *entries, size_t room)
{
	static_assert(sizeof(*entries) == 32, "verbs.rs mirrors this structure");

	return ibv_query_gid_table(context, entries, room, 0);
}

struct ibv_mr *shim_reg_mr(struct ibv_pd *pd, void *start, size_t length)
{
	return ibv_reg_mr(pd, start, length, IBV_ACCESS_LOCAL_WRITE);
}

int shim_channel_fd(struct ibv_comp_channel *channel)
{
	return channel->fd;
}

struct ibv_qp *shim_create_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t sends, uint32_t receives)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {
			.max_send_wr = sends,
			.max_recv_wr = receives,
			.max_send_sge = 1,
			.max_recv_sge = 1,
		},
		.qp_type = IBV_QPT_UD,
	};

	return ibv_create_qp(pd, &init);
}

/* Takes a UD QP from RESET to RTS. */
int shim_start_qp(struct ibv_qp *qp, uint8_t port, uint32_t qkey)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = port, .qkey = qkey };
	int err;

	err = ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	if (err)
		return err;

	attr.qp_state = IBV_QPS_RTR;
	err = ibv_modify_qp(qp, &attr, IBV_QP_STATE);
	if (err)
		return err;

	attr.qp_state = IBV_QPS_RTS;
	return ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

struct ibv_ah *shim_create_ah(struct ibv_pd *pd, const struct shim_address *to)
{
	struct ibv_ah_attr attr = {
		.grh = {
			.flow_label = to->flow_label,
			.sgid_index = to->gid_index,
			.hop_limit = to->hop_limit,
			.traffic_class = to->traffic_class,
		},
		.dlid = to->lid,
		.sl = to->service_level,
		.is_global = to->is_global,
		.port_num = to->port,
	};

	memcpy(attr.grh.dgid.raw, to->gid, sizeof(attr.grh.dgid.raw));
	return ibv_create_ah(pd, &attr);
}

int shim_post_recv(struct ibv_qp *qp, uint64_t wr_id, struct ibv_mr *mr, void *start,
		   uint32_t length)
{
	struct ibv_sge sge = { .addr = (uintptr_t)start, .length = length, .lkey = mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = wr_id, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	return ibv_post_recv(qp, &wr, &bad);
}

int shim_post_send(struct ibv_qp *qp, uint64_t wr_id, struct ibv_mr *mr, void *start,
		   uint32_t length, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey, bool signalled)
{
	struct ibv_sge sge = { .addr = (uintptr_t)start, .length = length, .lkey = mr->lkey };
	struct ibv_send_wr wr = {
		.wr_id = wr_id,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = signalled ? IBV_SEND_SIGNALED : 0,
		.wr.ud = { .ah = ah, .remote_qpn = qpn, .remote_qkey = qkey },
	};
	struct ibv_send_wr *bad;

	return ibv_post_send(qp, &wr, &bad);
}

int shim_arm_cq(struct ibv_cq *cq)
{
	return ibv_req_notify_cq(cq, 0);
}

/* Returns 1 if it has filled in @completion, 0 if there is none, or less on an error. */
int shim_poll_cq(struct ibv_cq *cq, struct shim_completion *completion)
{
	struct ibv_wc wc = {};
	int count = ibv_poll_cq(cq, 1, &wc);

	*completion = (struct shim_completion) {
		wc.wr_id, wc.status, wc.byte_len, wc.src_qp, wc.slid
	};
	return count;
}
