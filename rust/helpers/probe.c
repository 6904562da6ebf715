// SPDX-License-Identifier: GPL-2.0

#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/ptrace.h>
#include <linux/tracepoint.h>

/* Returns whether interrupts were off, to save the probes a second call. */
bool rdma_helper_regs_arguments(struct pt_regs *regs, unsigned long args[5])
{
	for (unsigned int n = 0; n < 5; n++)
		args[n] = regs_get_kernel_argument(regs, n);
	return regs_irqs_disabled(regs);
}

unsigned long rdma_helper_regs_return_value(struct pt_regs *regs)
{
	return regs_return_value(regs);
}

struct kretprobe *rdma_helper_get_kretprobe(struct kretprobe_instance *ri)
{
	return get_kretprobe(ri);
}

struct tracepoint *rdma_helper_module_tracepoint(struct module *mod, unsigned int n)
{
	return n < mod->num_tracepoints ?
		tracepoint_ptr_deref(&mod->tracepoints_ptrs[n]) : NULL;
}

void rdma_helper_tracepoint_synchronize_unregister(void)
{
	tracepoint_synchronize_unregister();
}
