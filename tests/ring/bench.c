// SPDX-License-Identifier: GPL-2.0
/*
 * One message with two arguments, logged in each of several ways. Write the
 * name of a way to /sys/module/prf_bench/parameters/run, and read from there
 * how many nanoseconds EVENTS of them took.
 */

#include <linux/module.h>
#include <linux/ring_buffer.h>
#include <linux/sched/clock.h>
#include <linux/trace_printk.h>
#include <linux/vmalloc.h>
#include <rdma/sdpprf.h>

#define EVENTS		100000
#define ENTRIES		65536
#define FORMAT		"post_send mid = SDP_MID_DATA, len = %u, credits = %u"

typedef void way_fn(const void *buffer, u32 length, u32 credits);

/* In events.rs. */
way_fn prf_bench_nothing, prf_bench_ours, prf_bench_ours_text;

/* What one of our records holds, besides its time. */
struct binary_entry {
	const void *site, *buffer;
	u32 pid, ports;
	u64 arguments[3];
};

/* The design of 2009: one array of formatted lines, stamped by the wall clock. */
struct text_entry {
	unsigned int index, line;
	int pid, local_port, remote_port;
	const void *buffer;
	const char *function;
	u64 time;
	char message[256];
};

static struct trace_buffer *ftrace_buffer;
static struct text_entry *text_entries;
static struct binary_entry *floor_entries;
static unsigned int next_entry;
static u64 elapsed;

static void nothing(const void *buffer, u32 length, u32 credits)
{
}

static void ours_c(const void *buffer, u32 length, u32 credits)
{
	sdp_prf(NULL, buffer, FORMAT, length, credits);
}

static void ours_c_text(const void *buffer, u32 length, u32 credits)
{
	sdp_prf(NULL, buffer, "post_send mid = %s, credits = %u", "SDP_MID_DATA", credits);
}

static void ftrace_ring(const void *buffer, u32 length, u32 credits)
{
	struct binary_entry entry = { FORMAT, buffer, current->pid, 0, { length, credits } };

	ring_buffer_write(ftrace_buffer, sizeof(entry), &entry);
}

static void text_ring(const void *buffer, u32 length, u32 credits)
{
	unsigned int index = next_entry++;
	struct text_entry *entry = &text_entries[index % ENTRIES];

	entry->index = index;
	entry->line = __LINE__;
	entry->pid = current->pid;
	entry->local_port = -1;
	entry->remote_port = -1;
	entry->buffer = buffer;
	entry->function = __func__;
	entry->time = ktime_get_real_ns();
	snprintf(entry->message, sizeof(entry->message), FORMAT, length, credits);
}

static void printk_to_trace(const void *buffer, u32 length, u32 credits)
{
	do_trace_printk(FORMAT "\n", length, credits);
}

static void clock_and_store(const void *buffer, u32 length, u32 credits)
{
	floor_entries[next_entry++ % ENTRIES] = (struct binary_entry) {
		FORMAT, buffer, 0, 0, { length, credits, local_clock() }
	};
}

static const struct {
	const char *name;
	way_fn *log;
} ways[] = {
	{ "nothing", prf_bench_nothing },
	{ "ours", prf_bench_ours },
	{ "ours_text", prf_bench_ours_text },
	{ "nothing_c", nothing },
	{ "ours_c", ours_c },
	{ "ours_c_text", ours_c_text },
	{ "ftrace_ring", ftrace_ring },
	{ "text_ring", text_ring },
	{ "trace_printk", printk_to_trace },
	{ "floor", clock_and_store },
};

/* In batches with interrupts off, so that neither a tick is counted nor a watchdog woken. */
static void measure(way_fn *log)
{
	u32 batch, i;

	elapsed = 0;
	for (batch = 0; batch < EVENTS / 1000; batch++) {
		guard(irqsave)();
		elapsed -= ktime_get_ns();
		for (i = 0; i < 1000; i++)
			log(&text_entries[i], 4096 + i, i % 64);
		elapsed += ktime_get_ns();
	}
}

static int run(const char *name, const struct kernel_param *param)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(ways) && ftrace_buffer; i++) {
		if (sysfs_streq(name, ways[i].name)) {
			measure(ways[i].log);
			return 0;
		}
	}
	return -EINVAL;
}

static const struct kernel_param_ops run_ops = { .set = run, .get = param_get_ullong };
module_param_cb(run, &run_ops, &elapsed, 0600);

static void prf_bench_exit(void)
{
	if (ftrace_buffer)
		ring_buffer_free(ftrace_buffer);
	vfree(floor_entries);
	vfree(text_entries);
}

static int __init prf_bench_init(void)
{
	text_entries = vcalloc(ENTRIES, sizeof(*text_entries));
	floor_entries = vcalloc(ENTRIES, sizeof(*floor_entries));
	if (text_entries && floor_entries)
		ftrace_buffer = ring_buffer_alloc(ENTRIES * 64, RB_FL_OVERWRITE);
	if (ftrace_buffer)
		return 0;
	prf_bench_exit();
	return -ENOMEM;
}

module_init(prf_bench_init);
module_exit(prf_bench_exit);

MODULE_DESCRIPTION("Benchmark of sdpprf beside other ways to log");
MODULE_LICENSE("GPL");
