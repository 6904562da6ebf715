// SPDX-License-Identifier: GPL-2.0

#include <linux/cpufreq.h>
#include <linux/utsname.h>
#ifdef CONFIG_X86
#include <asm/tsc.h>
#endif

/* Returns the first online CPU from @cpu on, or -1. */
int rdma_helper_online_cpu_from(unsigned int cpu)
{
	cpu = find_next_bit(cpumask_bits(cpu_online_mask), nr_cpu_ids, cpu);
	return cpu < nr_cpu_ids ? cpu : -1;
}

const char *rdma_helper_cpu_model(unsigned int cpu)
{
#ifdef CONFIG_X86
	return cpu_data(cpu).x86_model_id;
#else
	return init_utsname()->machine;
#endif
}

unsigned int rdma_helper_cpu_khz(unsigned int cpu)
{
#ifdef CONFIG_X86
	return cpu_khz;
#else
	return cpufreq_quick_get_max(cpu);
#endif
}

/* The rate of the time-stamp counter, or 0 if the CPUs may not agree on it. */
unsigned int rdma_helper_stable_tsc_khz(void)
{
#ifdef CONFIG_X86
	return check_tsc_unstable() ? 0 : tsc_khz;
#else
	return 0;
#endif
}

unsigned long rdma_helper_irq_save(void)
{
	unsigned long flags;

	local_irq_save(flags);
	return flags;
}

void rdma_helper_irq_restore(unsigned long flags)
{
	local_irq_restore(flags);
}
