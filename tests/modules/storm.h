/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TD_STORM_H
#define TD_STORM_H

#include <linux/types.h>

/* An ID is the CPU, above one of four contexts, above a sequence number. */
#define TD_CONTEXT_SHIFT	20
#define TD_CPU_SHIFT		22

typedef void td_storm_fn(void *data, u32 id);

/*
 * Calls @raise @count times from each of task, softirq, hard IRQ and NMI context
 * on every CPU, and returns the total.
 */
long td_storm_calls(td_storm_fn *raise, void *data, u32 count);

#endif
