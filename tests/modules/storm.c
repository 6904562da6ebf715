// SPDX-License-Identifier: GPL-2.0
/*
 * Calls from every context of every CPU at once; by default, harmless QP events.
 *
 * Each event names itself in its QP number, so that a test can tell whether a
 * recorder lost, repeated, reordered or tore it.
 */
#include <linux/cpu.h>
#include <linux/hrtimer.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "storm.h"
#include "testdev.h"

#ifdef CONFIG_X86_LOCAL_APIC
#include <asm/apic.h>
#include <asm/nmi.h>

/* Events for each interrupt, and the pause that lets other contexts run. */
#define TD_BATCH		32
#define TD_PAUSE_NS		(50 * NSEC_PER_USEC)

enum { TD_TASK, TD_SOFTIRQ, TD_HARDIRQ, TD_NMI, TD_CONTEXTS };

/* One context of one CPU. */
struct td_source {
	struct hrtimer timer;
	u32 first_id;
	u32 raised;
	u32 count;
};

struct td_storm_cpu {
	struct work_struct work;
	struct td_source sources[TD_CONTEXTS];
	/* An NMI from another CPU can land anywhere; one from this CPU cannot. */
	unsigned int nmi_target;
	bool nmi_pending;
	u64 nmi_due;
};

static DEFINE_MUTEX(td_storm_lock);
/* Indexed by CPU. Valid while the NMI handler is registered. */
static struct td_storm_cpu *td_cpus;
static atomic_t td_cpus_awaited;
static td_storm_fn *td_raise;
static void *td_raise_data;

static bool td_source_done(struct td_source *source)
{
	return READ_ONCE(source->raised) == source->count;
}

static void td_raise_batch(struct td_source *source)
{
	u32 end = min(source->raised + TD_BATCH, source->count);
	u32 sequence;

	for (sequence = source->raised; sequence < end; sequence++)
		td_raise(td_raise_data, source->first_id | sequence);
	WRITE_ONCE(source->raised, end);
}

static enum hrtimer_restart td_storm_timer(struct hrtimer *timer)
{
	struct td_source *source = container_of(timer, struct td_source, timer);

	td_raise_batch(source);
	if (td_source_done(source))
		return HRTIMER_NORESTART;
	/* Not hrtimer_forward_now(), whose idea of now may predate the batch. */
	hrtimer_set_expires(timer, ktime_add_ns(ktime_get(), TD_PAUSE_NS));
	return HRTIMER_RESTART;
}

static int td_storm_nmi(unsigned int type, struct pt_regs *regs)
{
	struct td_storm_cpu *self = &td_cpus[smp_processor_id()];

	if (!READ_ONCE(self->nmi_pending))
		return NMI_DONE;
	td_raise_batch(&self->sources[TD_NMI]);
	self->nmi_due = ktime_get_mono_fast_ns() + TD_PAUSE_NS;
	/* Pairs with td_request_nmi(), which must see the batch as raised. */
	smp_store_release(&self->nmi_pending, false);
	return NMI_HANDLED;
}

/* Sends @cpu its next NMI, if that is due. Returns false once it needs no more. */
static bool td_request_nmi(unsigned int cpu)
{
	struct td_storm_cpu *target = &td_cpus[cpu];

	/* Pairs with td_storm_nmi(). */
	if (smp_load_acquire(&target->nmi_pending))
		return true;
	if (td_source_done(&target->sources[TD_NMI]))
		return false;
	if (ktime_get_mono_fast_ns() < target->nmi_due)
		return true;

	/* The handler must see the flag, or the kernel reports an unknown NMI. */
	smp_store_mb(target->nmi_pending, true);
	guard(preempt)();
	__apic_send_IPI_mask(cpumask_of(cpu), NMI_VECTOR);
	return true;
}

static void td_start_timer(struct td_source *source, enum hrtimer_mode mode)
{
	hrtimer_setup(&source->timer, td_storm_timer, CLOCK_MONOTONIC, mode);
	hrtimer_start(&source->timer, TD_PAUSE_NS, mode);
}

static void td_storm_work(struct work_struct *work)
{
	struct td_storm_cpu *self = container_of(work, struct td_storm_cpu, work);
	struct td_source *task = &self->sources[TD_TASK];
	struct td_source *soft = &self->sources[TD_SOFTIRQ];
	struct td_source *hard = &self->sources[TD_HARDIRQ];

	atomic_dec(&td_cpus_awaited);
	while (atomic_read(&td_cpus_awaited))
		cond_resched();

	td_start_timer(soft, HRTIMER_MODE_REL_PINNED_SOFT);
	td_start_timer(hard, HRTIMER_MODE_REL_PINNED);
	while (td_request_nmi(self->nmi_target) || !td_source_done(task) ||
	       !td_source_done(soft) || !td_source_done(hard)) {
		/* Left alone, the task would finish before the others began. */
		if (task->raised <= READ_ONCE(hard->raised))
			td_raise_batch(task);
		cond_resched();
	}
	hrtimer_cancel(&soft->timer);
	hrtimer_cancel(&hard->timer);
}

static void td_storm_prepare(unsigned int cpu, u32 count)
{
	struct td_storm_cpu *self = &td_cpus[cpu];
	u32 context;

	INIT_WORK(&self->work, td_storm_work);
	self->nmi_target = cpumask_next_wrap(cpu, cpu_online_mask);
	for (context = 0; context < TD_CONTEXTS; context++) {
		struct td_source *source = &self->sources[context];

		source->first_id = cpu << TD_CPU_SHIFT | context << TD_CONTEXT_SHIFT;
		source->count = count;
	}
}

static long td_storm_run(u32 count)
{
	unsigned int cpu, context;
	long raised = 0;
	int err;

	guard(cpus_read_lock)();
	for_each_online_cpu(cpu)
		td_storm_prepare(cpu, count);
	err = register_nmi_handler(NMI_LOCAL, td_storm_nmi, 0, KBUILD_MODNAME);
	if (err)
		return err;

	atomic_set(&td_cpus_awaited, num_online_cpus());
	for_each_online_cpu(cpu)
		schedule_work_on(cpu, &td_cpus[cpu].work);
	for_each_online_cpu(cpu)
		flush_work(&td_cpus[cpu].work);
	unregister_nmi_handler(NMI_LOCAL, KBUILD_MODNAME);

	for_each_online_cpu(cpu)
		for (context = 0; context < TD_CONTEXTS; context++)
			raised += td_cpus[cpu].sources[context].raised;
	return raised;
}

long td_storm_calls(td_storm_fn *raise, void *data, u32 count)
{
	long raised;

	if (count > BIT(TD_CONTEXT_SHIFT) || nr_cpu_ids > BIT(32 - TD_CPU_SHIFT))
		return -ERANGE;

	guard(mutex)(&td_storm_lock);
	td_cpus = kvzalloc_objs(*td_cpus, nr_cpu_ids);
	if (!td_cpus)
		return -ENOMEM;
	td_raise = raise;
	td_raise_data = data;
	raised = td_storm_run(count);
	kvfree(td_cpus);
	return raised;
}
#else
long td_storm_calls(td_storm_fn *raise, void *data, u32 count)
{
	return -EOPNOTSUPP;
}
#endif
EXPORT_SYMBOL_GPL(td_storm_calls);

static void td_raise_event(void *data, u32 id)
{
	struct ib_qp *qp = (struct ib_qp *)data + (id >> TD_CONTEXT_SHIFT);
	struct ib_event event = { .device = qp->device, .element.qp = qp };

	qp->qp_num = id;
	event.event = id & 1 ? IB_EVENT_PATH_MIG : IB_EVENT_COMM_EST;
	qp->event_handler(&event, NULL);
}

/* Raises @count events from each source, on a QP of its own, and returns the total. */
long td_storm(struct td_device *td, u32 count)
{
	unsigned int sources = nr_cpu_ids << (TD_CPU_SHIFT - TD_CONTEXT_SHIFT);
	struct ib_qp *qps __free(kvfree) = kvzalloc_objs(*qps, sources);
	struct ib_qp *qp;

	if (!qps)
		return -ENOMEM;
	if (!td->core_qp_handler)
		return -ENODEV;

	for (qp = qps; qp < qps + sources; qp++) {
		qp->device = &td->ibdev;
		qp->real_qp = qp;
		qp->event_handler = td->core_qp_handler;
	}
	return td_storm_calls(td_raise_event, qps, count);
}
