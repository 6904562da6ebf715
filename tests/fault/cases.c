// SPDX-License-Identifier: GPL-2.0
/* The table of cases. */
#include <stdio.h>
#include <string.h>

#include "fault.h"

static void short_timeout(void)
{
	requester.set.timeout = 14;
	responder.set.timeout = 14;
	requester.set.cq_size += 2 * (options.count - 1);
}

static void medium_timeout(void)
{
	requester.set.timeout = 16;
}

static void endless_rnr(void)
{
	requester.set.rnr_retry = 7;
	requester.set.timeout = 22;
	responder.set.min_rnr_timer = 0;
}

static void endless_retry(void)
{
	short_timeout();
	requester.set.retry_cnt = 7;
}

static void no_timeout(void)
{
	requester.set.timeout = 0;
}

static void no_read_depth(void)
{
	requester.set.max_rd_atomic = 0;
}

static void half_connected(void)
{
	requester.set.stop_at_rtr = true;
}

static void deny_writes(void)
{
	responder.set.access &= ~IBV_ACCESS_REMOTE_WRITE;
}

static void deny_reads(void)
{
	responder.set.max_dest_rd_atomic = 0;
}

static void small_responder_mtu(void)
{
	responder.set.mtu = IBV_MTU_256;
}

static void small_requester_mtu(void)
{
	requester.set.mtu = IBV_MTU_256;
}

static void small_requester_cq(void)
{
	requester.set.cq_size = 4;
}

static void small_responder_cq(void)
{
	responder.set.cq_size = 4;
}

#define WRITE		.opcode = IBV_WR_RDMA_WRITE
#define READ		.opcode = IBV_WR_RDMA_READ
#define SEND		.opcode = IBV_WR_SEND
#define SEND_RECEIVED	SEND, .recv_length = 1024
#define SEND_TOO_BIG	SEND, .length = 512, .recv_length = 128
#define SEND_INV	.opcode = IBV_WR_SEND_WITH_INV, .recv_length = 1024
#define WRITE_IMM	.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .recv_length = 1024
#define UC		.type = IBV_QPT_UC
#define UD		.type = IBV_QPT_UD

#define CASE(case_name, case_flags, ...) { .name = case_name, .flags = case_flags, __VA_ARGS__ }

static const struct fault faults[] = {
	/* The peer does not answer, or is not ready. */
	CASE("peer-gone", LOCAL | ALSO_SIW, .tune = short_timeout, .cause = peer_gone),
	CASE("rnr", LOCAL | ALSO_SIW, SEND),
	CASE("rnr-hang", NO_WAIT, SEND, .tune = endless_rnr, .cause = post_and_linger),
	CASE("retry-hang", NO_WAIT, WRITE, .tune = endless_retry, .cause = retry_hang),
	CASE("silent-hang", NO_WAIT, WRITE, .tune = no_timeout, .cause = retry_hang),

	/* The requester cannot start. */
	CASE("read-depth-hang", NO_WAIT, READ, .tune = no_read_depth, .cause = post_and_linger),
	CASE("half-connected", NO_WAIT, .tune = half_connected, .cause = idle),

	/* The responder refuses the request. */
	CASE("recv-too-small", BOTH | ALSO_SIW, SEND_TOO_BIG),
	CASE("long-recv-too-small", BOTH, SEND, .length = 8192, .recv_length = 1500),
	CASE("bad-rkey", BOTH | ALSO_SIW, WRITE, .spoil = unknown_rkey),
	CASE("stale-rkey", BOTH | ALSO_SIW, WRITE, .spoil = stale_rkey),
	CASE("dereg-rkey", BOTH | ALSO_SIW, READ, .spoil = deregistered_rkey),
	CASE("rkey-wrong-pd", BOTH | ALSO_SIW, WRITE, .spoil = foreign_rkey),
	CASE("rkey-no-access", BOTH | ALSO_SIW, WRITE, .spoil = forbidden_rkey),
	CASE("read-no-access", BOTH | ALSO_SIW, READ, .spoil = forbidden_rkey),
	CASE("rkey-out-of-bounds", BOTH | ALSO_SIW, WRITE, .spoil = remote_overflow),
	CASE("rkey-unmapped", BOTH, WRITE, .spoil = unmapped_target),
	CASE("read-unmapped", BOTH, READ, .spoil = unmapped_target),
	CASE("write-imm-bad-rkey", BOTH, WRITE_IMM, .spoil = unknown_rkey),
	CASE("inline-bad-rkey", BOTH, WRITE, .length = 48, .spoil = inline_unknown_rkey),
	CASE("qp-no-access", BOTH, WRITE, .tune = deny_writes),
	CASE("no-responder-resources", BOTH, READ, .tune = deny_reads),
	CASE("misaligned-atomic", BOTH, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .spoil = misaligned),
	CASE("mtu-larger", BOTH, WRITE, .length = 8192, .tune = small_responder_mtu),
	CASE("mtu-smaller", BOTH, WRITE, .length = 8192, .tune = small_requester_mtu),
	CASE("mtu-single", BOTH, SEND_RECEIVED, .length = 512, .tune = small_responder_mtu),

	/* A local buffer is bad. */
	CASE("bad-lkey", LOCAL | ALSO_SIW, WRITE, .spoil = unknown_lkey),
	CASE("stale-lkey", LOCAL | ALSO_SIW, WRITE, .spoil = stale_lkey),
	CASE("lkey-wrong-pd", LOCAL | ALSO_SIW, WRITE, .spoil = foreign_lkey),
	CASE("dereg-lkey", LOCAL | ALSO_SIW, WRITE, .spoil = deregistered_lkey),
	CASE("lkey-out-of-bounds", LOCAL | ALSO_SIW, WRITE, .spoil = local_overflow),
	CASE("read-bad-lkey", LOCAL | ALSO_SIW, READ, .spoil = read_only_lkey),
	CASE("recv-bad-lkey", BOTH | ALSO_SIW, SEND_RECEIVED, .spoil = unknown_recv_lkey),
	CASE("recv-stale-lkey", BOTH | ALSO_SIW, SEND_RECEIVED, .spoil = stale_recv_lkey),
	CASE("recv-dereg-lkey", BOTH | ALSO_SIW, SEND_RECEIVED, .spoil = deregistered_recv_lkey),
	CASE("recv-wrong-pd", BOTH | ALSO_SIW, SEND_RECEIVED, .spoil = foreign_recv_lkey),
	CASE("recv-no-access", BOTH | ALSO_SIW, SEND_RECEIVED, .spoil = read_only_recv),
	CASE("recv-out-of-bounds", BOTH | ALSO_SIW, SEND_RECEIVED, .spoil = recv_overflow),
	CASE("recv-unmapped", BOTH, SEND_RECEIVED, .spoil = unmapped_recv),
	CASE("recv-overwritten", BOTH, SEND, .spoil = overwritten_recv),

	/* Invalidation and memory windows. */
	CASE("bad-invalidate", REMOTE | ALSO_SIW, SEND_INV, .spoil = invalidate_unknown),
	CASE("invalidate-stale", REMOTE, SEND_INV, .spoil = invalidate_stale),
	CASE("invalidate-dereg", REMOTE | ALSO_SIW, SEND_INV, .spoil = invalidate_deregistered),
	CASE("invalidate-wrong-pd", REMOTE | ONLY_SIW, SEND_INV, .spoil = invalidate_foreign),
	CASE("invalidate-user-mr", REMOTE, SEND_INV, .spoil = invalidate_region),
	CASE("invalidate-type-1", REMOTE, SEND_INV, .spoil = invalidate_type_1),
	CASE("invalidate-under-window", REMOTE, SEND_INV, .spoil = invalidate_under_window),
	CASE("bad-local-inv", LOCAL, .opcode = IBV_WR_LOCAL_INV, .spoil = invalidate_unknown),
	CASE("bad-bind", LOCAL, .opcode = IBV_WR_BIND_MW, .spoil = bind_past_region),
	CASE("window-invalidated", BOTH, WRITE, .spoil = invalidated_window),
	CASE("window-wrong-qp", BOTH, WRITE, .spoil = foreign_window),
	CASE("window-freed", BOTH, WRITE, .spoil = freed_window),
	CASE("window-unbound", BOTH, WRITE, .spoil = unbound_window),

	/* Completions are lost. */
	CASE("cq-overrun", NO_WAIT | ALSO_SIW, .tune = small_requester_cq,
	     .cause = overrun_send_cq),
	CASE("recv-cq-overrun", NO_WAIT | ALSO_SIW, .tune = small_responder_cq,
	     .cause = overrun_recv_cq),

	/* Failures that are hard to record. */
	CASE("reset-race", LOCAL, WRITE, .spoil = unknown_lkey, .cause = reset_race),
	CASE("nak-reset-race", BOTH, WRITE, .spoil = unknown_rkey, .cause = reset_race),
	CASE("recv-reset-race", REMOTE | NO_WAIT, SEND_TOO_BIG, .cause = responder_reset_race),
	CASE("late-posts", BOTH, WRITE, .spoil = unknown_rkey, .cause = late_posts),
	CASE("fail-twice", BOTH, .cause = fail_twice),
	CASE("reconnect", LOCAL | ONLY_SIW, WRITE, .spoil = unknown_lkey,
	     .cause = fail_and_reconnect),
	CASE("corrupt-queues", LOCAL | NO_WAIT, WRITE, .tune = medium_timeout,
	     .cause = corrupt_queues, .release = repair_queues),

	/* Nothing fails, unless the test steps in. */
	CASE("healthy", ALSO_SIW, .cause = healthy),
	CASE("app-error", BOTH | ALSO_SIW, .cause = app_error),
	CASE("idle", ALSO_SIW, .cause = idle),
	CASE("many", 0, .cause = many),
	CASE("idle-responder", 0, .cause = idle_responder),
	CASE("stream", NO_WAIT | ALSO_SIW, .cause = stream_start, .tick = stream_tick,
	     .release = stream_stop),
	CASE("listen", NO_WAIT | ONLY_SIW | PASSIVE, .cause = await_frames),
	CASE("listen-no-reads", NO_WAIT | ONLY_SIW | PASSIVE, .tune = deny_reads,
	     .cause = await_frames),
	CASE("listen-and-read", REMOTE | NO_WAIT | ONLY_SIW | PASSIVE,
	     .cause = await_read_response),

	/* The unreliable transports. */
	CASE("uc-bad-lkey", LOCAL, UC, WRITE, .spoil = unknown_lkey),
	CASE("uc-recv-too-small", REMOTE, UC, SEND_TOO_BIG),
	CASE("uc-recv-overwritten", REMOTE, UC, SEND, .spoil = overwritten_recv),
	CASE("uc-bad-rkey-imm", REMOTE_IF_SRQ, UC, WRITE_IMM, .spoil = unknown_rkey),
	CASE("ud-bad-lkey", LOCAL, UD, SEND, .spoil = unknown_lkey),
	CASE("ud-recv-too-small", REMOTE_IF_SRQ, UD, SEND_TOO_BIG),
	CASE("ud-recv-bad-lkey", REMOTE, UD, SEND_RECEIVED, .spoil = unknown_recv_lkey),
	CASE("ud-recv-overwritten", REMOTE, UD, SEND, .spoil = overwritten_recv),
	CASE("ud-bad-ah", LOCAL, UD, SEND, .spoil = destroyed_ah),
};

const struct fault *find_fault(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		if (!strcmp(faults[i].name, name))
			return &faults[i];
	die("there is no case %s; try --list", name);
}

void list_faults(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		puts(faults[i].name);
}
