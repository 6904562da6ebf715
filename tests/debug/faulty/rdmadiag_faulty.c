// SPDX-License-Identifier: GPL-2.0
/*
 * Makes one mistake for each of the debug kernel's checks when it is loaded, to
 * show that each is reported and that the report fails the run.
 */

#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

static DEFINE_MUTEX(first);
static DEFINE_MUTEX(second);
static DEFINE_SPINLOCK(spinlock);

/* Goes through memory, so that the compiler cannot see the mistakes. */
static unsigned long scratch;

static unsigned long hidden(unsigned long value)
{
	WRITE_ONCE(scratch, value);
	return xchg(&scratch, 0);
}

static void lock_both(struct mutex *outer, struct mutex *inner)
{
	guard(mutex)(outer);
	guard(mutex)(inner);
}

static void sleep_in_atomic(void)
{
	guard(spinlock)(&spinlock);
	kfree(kmalloc(8, GFP_KERNEL));
}

static noinline void leak_memory(void)
{
	/* Many, since a stale pointer in a stack or a slab's sheaf hides one. */
	for (int i = 0; i < 1000; i++)
		hidden((unsigned long)kmalloc(200, GFP_KERNEL));
}

static void use_after_free(void)
{
	u8 *object = kzalloc(8, GFP_KERNEL);
	u8 *stale = (u8 *)hidden((unsigned long)object);

	kfree(object);
	if (stale)
		hidden(*stale);
}

static int __init faulty_init(void)
{
	/* First, since any other report can turn lockdep off. */
	lock_both(&first, &second);
	lock_both(&second, &first);

	sleep_in_atomic();
	hidden(1U << hidden(40));
	leak_memory();
	use_after_free();
	return 0;
}
module_init(faulty_init);

MODULE_DESCRIPTION("Deliberate faults for the debug kernel of rdmadiag");
MODULE_LICENSE("GPL");
