// SPDX-License-Identifier: GPL-2.0
/*
 * Makes one call fail while a module starts: the nth that the module itself
 * makes to any of a list of functions. The function does not run.
 *
 * The kernel's own fault injection cannot do that. It counts the allocations of
 * the module loader too, and can skip only functions that are marked for it.
 */
#include <linux/kprobes.h>
#include <linux/module.h>

#define MAX_FUNCTIONS 32

static char *functions[MAX_FUNCTIONS];
static unsigned int count;
module_param_array(functions, charp, &count, 0444);
MODULE_PARM_DESC(functions, "The functions that can be refused");

static long results[MAX_FUNCTIONS];
module_param_array(results, long, NULL, 0444);
MODULE_PARM_DESC(results, "What each returns when it fails");

static char *target;
module_param(target, charp, 0444);
MODULE_PARM_DESC(target, "The module");

static int nth;
module_param(nth, int, 0644);
MODULE_PARM_DESC(nth, "Counts down with each call, and the one that reaches 0 is refused");

static bool running;
module_param(running, bool, 0444);
MODULE_PARM_DESC(running, "Go on once the module has started, until it is gone");

static int refused = -1;
module_param(refused, int, 0444);
MODULE_PARM_DESC(refused, "The index of the function that was refused last");

static struct kprobe probes[MAX_FUNCTIONS];
static struct module *watched;

static long refuse(void)
{
	return results[refused];
}
NOKPROBE_SYMBOL(refuse);

static unsigned long caller(struct pt_regs *regs)
{
#ifdef CONFIG_X86
	return regs_get_kernel_stack_nth(regs, 0);
#else
	return procedure_link_pointer(regs);
#endif
}

static int entered(struct kprobe *probe, struct pt_regs *regs)
{
	struct module *module = READ_ONCE(watched);

	if (!module || !within_module(caller(regs), module))
		return 0;
	/* This is how Rust frees. */
	if (strstr(probe->symbol_name, "realloc") && !regs_get_kernel_argument(regs, 1))
		return 0;
	if (nth <= 0 || --nth)
		return 0;

	refused = probe - probes;
	instruction_pointer_set(regs, (unsigned long)refuse);
	return 1;
}

/* A probe that has one is not optimised, which would ignore the new address. */
static void stepped(struct kprobe *probe, struct pt_regs *regs, unsigned long flags)
{
}

static int module_changed(struct notifier_block *block, unsigned long state, void *data)
{
	struct module *module = data;
	bool watch = state == MODULE_STATE_COMING || (running && state == MODULE_STATE_LIVE);

	if (!strcmp(module->name, target))
		WRITE_ONCE(watched, watch ? module : NULL);
	return NOTIFY_DONE;
}

static struct notifier_block notifier = { .notifier_call = module_changed };
static struct kprobe *probe_list[MAX_FUNCTIONS];

static int __init refuse_init(void)
{
	int err;

	if (!target)
		return -EINVAL;
	for (unsigned int i = 0; i < count; i++) {
		probes[i].symbol_name = functions[i];
		probes[i].pre_handler = entered;
		probes[i].post_handler = stepped;
		probe_list[i] = &probes[i];
	}
	err = register_kprobes(probe_list, count);
	if (err)
		return err;
	err = register_module_notifier(&notifier);
	if (err)
		unregister_kprobes(probe_list, count);
	return err;
}
module_init(refuse_init);

static void __exit refuse_exit(void)
{
	unregister_module_notifier(&notifier);
	unregister_kprobes(probe_list, count);
}
module_exit(refuse_exit);

MODULE_DESCRIPTION("Makes one call of a starting module fail, for the tests of rdmadiag");
MODULE_LICENSE("GPL");
