/* SPDX-License-Identifier: GPL-2.0 */
/* rdma-fault: cause an RDMA failure for real and print what the application saw. */
#ifndef FAULT_H
#define FAULT_H

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdint.h>

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))

#define REGION_SIZE	16384
#define QUEUE_DEPTH	80
#define MAX_PAIRS	5000
#define DEADLINE_MS	10000
#define UD_QKEY		0x11223344
#define TRAFFIC_CLASS	32

/* Its index is one that rxe gives to regions, but only after half a million of them. */
#define UNKNOWN_KEY	0x07abcd5a

#define REMOTE_ACCESS	(IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | \
			 IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS	(IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

/* What a case may change before the QPs are made. */
struct settings {
	enum ibv_mtu mtu;
	int timeout, retry_cnt, rnr_retry, min_rnr_timer;
	int max_rd_atomic, max_dest_rd_atomic, access, cq_size;
	uint32_t sq_psn;
	bool stop_at_rtr;
};

/* The work request that is meant to fail. There is none while opcode is NULL. */
struct request {
	const char *opcode;
	uint64_t wr_id, remote_addr;
	uint32_t length;
};

/* What an end has been told by its CQs and its event queue. */
struct seen {
	struct ibv_wc first;
	int succeeded, flushed, failed;
	uint32_t events;	/* a bit for each enum ibv_event_type */
};

struct end {
	struct settings set;
	struct request request;
	struct seen seen;
	int sends_pending;
	uint64_t next_wr_id;
	struct end *peer;

	struct ibv_context *verbs;
	struct ibv_pd *pd, *spare_pd;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq;
	struct ibv_mr *mr, *spare_mr;
	struct ibv_mw *mw;
	struct ibv_ah *ah;
	char *buffer;

	/* qps[0] is the QP that the report describes. A destroyed QP is NULL. */
	struct ibv_qp *qps[MAX_PAIRS];
	int nr_qps;
	uint32_t qpn;

	struct ibv_gid_entry gid;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
};

/* A send request with its one buffer, and the receive buffer that awaits it. */
struct work {
	struct ibv_send_wr wr;
	struct ibv_sge sge, recv;
};

enum fault_flags {
	/* Where it runs. The default is rxe alone. */
	ALSO_SIW	= 1 << 0,
	ONLY_SIW	= 1 << 1,
	/* What to wait for, beyond the completion of every send. */
	LOCAL		= 1 << 2,	/* the requester fails */
	REMOTE		= 1 << 3,	/* the responder fails */
	BOTH		= LOCAL | REMOTE,
	REMOTE_IF_SRQ	= 1 << 4,	/* without an SRQ the message is dropped in silence */
	NO_WAIT		= 1 << 5,	/* the case does its own waiting */
	/* The case makes its own connection. */
	PASSIVE		= 1 << 6,
};

struct fault {
	const char *name;
	unsigned int flags;
	enum ibv_wr_opcode opcode;
	uint32_t length;		/* 0 for the default */
	uint32_t recv_length;		/* 0 to post no receive */
	enum ibv_qp_type type;		/* 0 for RC */

	void (*tune)(void);		/* changes the settings */
	void (*spoil)(struct work *work); /* turns a good request into a bad one */
	void (*cause)(void);		/* replaces post_spoiled() */
	void (*tick)(void);		/* runs repeatedly during --hold */
	void (*release)(void);		/* runs after the hold, or in place of it */
};

struct options {
	const char *siw;
	bool hold, srq, ipv6;
	int count;
};

/* main.c */
extern struct options options;
extern const struct fault *fault;
extern struct end requester, responder;

#define must(result)	require(!!(result), #result)
#define must_zero(call)	require_zero(call, #call)

_Noreturn void die(const char *format, ...);
void require(bool ok, const char *what);
void require_zero(int result, const char *what);

/* end.c */
void open_end(struct end *end, struct ibv_context *verbs);
struct ibv_qp *add_qp(struct end *end);
void destroy_qps(struct end *end);
void close_end(struct end *end);
struct ibv_mr *spare_region(struct end *end, struct ibv_pd *pd, int access);
void drop_spare_region(struct end *end);
enum ibv_qp_type qp_type(void);
enum ibv_qp_state qp_state(const struct end *end);
void set_state(struct end *end, enum ibv_qp_state state);

/* roce.c */
void roce_connect(void);
void roce_join(int pair);
int roce_add_pair(void);

/* iwarp.c */
void iwarp_connect(void);
int iwarp_listen(void);
void iwarp_accept(int receives);
void iwarp_connect_again(void);
void iwarp_stop_listening(void);

/* post.c */
void prepare(struct work *work, struct end *end, enum ibv_wr_opcode opcode, uint32_t length);
void post(struct end *end, int pair, struct work *work, int count);
void post_and_wait(struct end *end, int pair, struct work *work);
void post_receives(struct end *end, int count);
void blame(struct end *end, const struct work *work);
void post_spoiled(void);
void post_case(const struct fault *row);

/* observe.c */
extern bool leave_cqs;

int64_t now_ms(void);
void poll_cqs(struct end *end);
bool observe(void);
void observe_for(int ms);
bool wait_until(bool (*done)(void), int ms);
void wait_quiet(void);
bool requester_failed(void);
bool responder_failed(void);
bool sends_done(void);
bool settle(void);

/* report.c */
extern bool settled;

void fact(const char *name, uint64_t value);
void report(void);

/* cases.c */
const struct fault *find_fault(const char *name);
void list_faults(void);

/* spoil.c */
void unknown_rkey(struct work *work);
void stale_rkey(struct work *work);
void deregistered_rkey(struct work *work);
void foreign_rkey(struct work *work);
void forbidden_rkey(struct work *work);
void remote_overflow(struct work *work);
void misaligned(struct work *work);
void inline_unknown_rkey(struct work *work);
void unknown_lkey(struct work *work);
void stale_lkey(struct work *work);
void foreign_lkey(struct work *work);
void deregistered_lkey(struct work *work);
void read_only_lkey(struct work *work);
void local_overflow(struct work *work);
void unknown_recv_lkey(struct work *work);
void stale_recv_lkey(struct work *work);
void deregistered_recv_lkey(struct work *work);
void foreign_recv_lkey(struct work *work);
void read_only_recv(struct work *work);
void recv_overflow(struct work *work);
void unmapped_target(struct work *work);
void unmapped_recv(struct work *work);
void invalidate_unknown(struct work *work);
void invalidate_stale(struct work *work);
void invalidate_deregistered(struct work *work);
void invalidate_foreign(struct work *work);
void invalidate_region(struct work *work);
void destroyed_ah(struct work *work);

/* window.c */
void bind_past_region(struct work *work);
void invalidated_window(struct work *work);
void foreign_window(struct work *work);
void freed_window(struct work *work);
void unbound_window(struct work *work);
void invalidate_type_1(struct work *work);
void invalidate_under_window(struct work *work);

/* scenario.c */
void peer_gone(void);
void post_and_linger(void);
void retry_hang(void);
void overrun_send_cq(void);
void overrun_recv_cq(void);
void reset_race(void);
void responder_reset_race(void);
void late_posts(void);
void many(void);
void fail_twice(void);
void fail_and_reconnect(void);
void healthy(void);
void app_error(void);
void idle(void);
void idle_responder(void);
void stream_start(void);
void stream_tick(void);
void stream_stop(void);
void await_frames(void);
void await_read_response(void);

/* corrupt.c */
void corrupt_queues(void);
void repair_queues(void);
void overwritten_recv(struct work *work);

#endif
