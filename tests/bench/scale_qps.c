// SPDX-License-Identifier: GPL-2.0
/*
 * usage: scale_qps DEVICE COUNT [CQ-SIZE]
 *
 * Does to each of COUNT RC QPs what a line of its input names: create, connect,
 * write, disconnect or destroy. Answers with an empty line at the start and after
 * each. They share a CQ, unless there is a size for one each.
 *
 * DEVICE is a name for libibverbs, or the path of ib_testdev's character device.
 * That has no provider library, and is driven through the write() ABI.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_QPS	100000
#define DEPTH	4

struct driver {
	void (*open)(const char *device);
	void (*create)(int n);
	void (*modify)(int n, enum ibv_qp_state state);
	void (*destroy)(int n);
};

static const int masks[IBV_QPS_ERR + 1] = {
	[IBV_QPS_INIT] = IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	[IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_SQ_PSN,
};

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static int own_cq_size;
static struct ibv_port_attr port;
static union ibv_gid gid;
static struct ibv_qp *qps[MAX_QPS];

static void verbs_open(const char *device)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *verbs;

	while (list && *list && strcmp(ibv_get_device_name(*list), device))
		list++;
	if (!list || !*list)
		errx(2, "there is no device %s", device);
	verbs = ibv_open_device(*list);
	if (!verbs)
		err(2, "cannot open %s", device);
	pd = ibv_alloc_pd(verbs);
	cq = ibv_create_cq(verbs, DEPTH, NULL, NULL, 0);
	if (!pd || !cq || ibv_query_port(verbs, 1, &port) ||
	    (!port.lid && ibv_query_gid(verbs, 1, 1, &gid)))
		err(2, "cannot set up %s", device);
}

static void verbs_create(int n)
{
	struct ibv_cq *own = own_cq_size ? ibv_create_cq(pd->context, own_cq_size, NULL, NULL, 0) : cq;
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC, .send_cq = own, .recv_cq = own, .cap = { DEPTH, DEPTH, 1, 1 },
	};

	qps[n] = own ? ibv_create_qp(pd, &attr) : NULL;
	if (!qps[n])
		err(2, "cannot create QP %d", n);
}

/* Each QP is connected to itself. */
static void verbs_modify(int n, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = {
		.qp_state = state, .port_num = 1, .path_mtu = IBV_MTU_1024,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .dest_qp_num = qps[n]->qp_num,
		.ah_attr = {
			.is_global = !port.lid, .dlid = port.lid, .port_num = 1,
			.grh = { .dgid = gid, .sgid_index = 1, .hop_limit = 64 },
		},
	};

	errno = ibv_modify_qp(qps[n], &attr, IBV_QP_STATE | masks[state]);
	if (errno)
		err(2, "cannot move QP %d to state %d", n, state);
}

/* Completes 1,024 empty writes. */
static void verbs_write(int n)
{
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_wc wc;

	for (int i = 0; i < 1024; i++) {
		if (ibv_post_send(qps[n], &wr, &bad))
			errx(2, "cannot post to QP %d", n);
		while (!ibv_poll_cq(qps[n]->send_cq, 1, &wc))
			;
		if (wc.status)
			errx(2, "a write of QP %d failed with status %d", n, wc.status);
	}
}

static void verbs_destroy(int n)
{
	errno = ibv_destroy_qp(qps[n]);
	if (errno)
		err(2, "cannot destroy QP %d", n);
}

static int node;
static __u32 pd_handle, cq_handle, handles[MAX_QPS];

static void raw_call(__u32 command, const void *request, size_t size, size_t reply_size)
{
	struct ib_uverbs_cmd_hdr header = { command, (sizeof(header) + size) / 4, reply_size / 4 };
	char message[sizeof(header) + sizeof(struct ib_uverbs_modify_qp)];

	memcpy(message, &header, sizeof(header));
	memcpy(message + sizeof(header), request, size);
	if (write(node, message, sizeof(header) + size) < 0)
		err(2, "uverbs command %u", command);
}

#define CALL(NAME, name, reply, ...)							\
	raw_call(IB_USER_VERBS_CMD_##NAME,						\
		 &(struct ib_uverbs_##name) { .response = (uintptr_t)(reply), __VA_ARGS__ },	\
		 sizeof(struct ib_uverbs_##name), sizeof(*(reply)))

static void raw_open(const char *device)
{
	struct ib_uverbs_get_context_resp context;
	struct ib_uverbs_alloc_pd_resp domain;
	struct ib_uverbs_create_cq_resp queue;

	node = open(device, O_RDWR);
	if (node < 0)
		err(2, "cannot open %s", device);
	CALL(GET_CONTEXT, get_context, &context);
	CALL(ALLOC_PD, alloc_pd, &domain);
	CALL(CREATE_CQ, create_cq, &queue, .cqe = DEPTH, .comp_channel = -1);
	pd_handle = domain.pd_handle;
	cq_handle = queue.cq_handle;
}

static void raw_create(int n)
{
	struct ib_uverbs_create_qp_resp reply;

	CALL(CREATE_QP, create_qp, &reply, .qp_type = IBV_QPT_RC, .pd_handle = pd_handle,
	     .send_cq_handle = cq_handle, .recv_cq_handle = cq_handle,
	     .max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1);
	handles[n] = reply.qp_handle;
}

static void raw_modify(int n, enum ibv_qp_state state)
{
	struct ib_uverbs_modify_qp request = {
		.qp_handle = handles[n], .qp_state = state, .attr_mask = IBV_QP_STATE | masks[state],
		.port_num = 1, .path_mtu = IBV_MTU_1024, .dest_qp_num = 2,
		.dest = { .dlid = 9, .port_num = 1 },
	};

	raw_call(IB_USER_VERBS_CMD_MODIFY_QP, &request, sizeof(request), 0);
}

static void raw_destroy(int n)
{
	struct ib_uverbs_destroy_qp_resp reply;

	CALL(DESTROY_QP, destroy_qp, &reply, .qp_handle = handles[n]);
}

static const struct driver verbs = { verbs_open, verbs_create, verbs_modify, verbs_destroy };
static const struct driver raw = { raw_open, raw_create, raw_modify, raw_destroy };
static const struct driver *driver;

static void connect_qp(int n)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		driver->modify(n, state);
}

static void disconnect_qp(int n)
{
	driver->modify(n, IBV_QPS_ERR);
}

int main(int argc, char **argv)
{
	int count = argc == 3 || argc == 4 ? atoi(argv[2]) : -1;
	void (*step)(int n);
	char word[16];

	if (count < 0 || count > MAX_QPS)
		errx(2, "usage: scale_qps DEVICE COUNT [CQ-SIZE], with a COUNT of up to %d", MAX_QPS);
	own_cq_size = argc == 4 ? atoi(argv[3]) : 0;
	driver = argv[1][0] == '/' ? &raw : &verbs;
	driver->open(argv[1]);
	setlinebuf(stdout);
	while (puts("") != EOF && scanf("%15s", word) == 1) {
		if (!strcmp(word, "create"))
			step = driver->create;
		else if (!strcmp(word, "connect"))
			step = connect_qp;
		else if (!strcmp(word, "write") && driver == &verbs)
			step = verbs_write;
		else if (!strcmp(word, "disconnect"))
			step = disconnect_qp;
		else if (!strcmp(word, "destroy"))
			step = driver->destroy;
		else
			errx(2, "there is no step %s", word);
		for (int n = 0; n < count; n++)
			step(n);
	}
	return 0;
}
