// SPDX-License-Identifier: GPL-2.0

//! Polling in softirq context.
//!
//! C header: [`include/linux/irq_poll.h`](srctree/include/linux/irq_poll.h)

use crate::{bindings, compat::local_interrupt_disable, identity::Identity};
use kernel::types::Opaque;

/// In a softirq, returns the `struct irq_poll` whose turn it is on this CPU.
///
/// If the caller is within a poll, it is that one. No other CPU can be running it.
///
/// # Safety
///
/// The caller has not interrupted code that had interrupts off, as an NMI or a kprobe can. That
/// code may be changing this CPU's list of polls.
pub unsafe fn current() -> Option<Identity> {
    // SAFETY: The shim only reads this CPU's preemption count.
    if !unsafe { bindings::rdma_helper_in_serving_softirq() } {
        return None;
    }
    // The CPU's list is static, and the running poll is its first entry. An entry that is added at
    // the end points to its head.
    let marker = Opaque::<bindings::irq_poll>::zeroed();
    let marker = marker.get();
    let _irq = local_interrupt_disable();
    // SAFETY: `marker` is on this stack, and leaves the list before interrupts are on again, so it
    // is never polled. Only this CPU changes its list while it is online, with interrupts off, and
    // the caller has not interrupted that. So `head` and `first` stay for that long too.
    let first = unsafe {
        bindings::irq_poll_init(marker, 0, None);
        bindings::irq_poll_sched(marker);
        let head = (*marker).list.next;
        let first = kernel::container_of!((*head).next, bindings::irq_poll, list);
        bindings::irq_poll_complete(marker);
        first
    };
    (first != marker).then(|| Identity::of(first))
}
