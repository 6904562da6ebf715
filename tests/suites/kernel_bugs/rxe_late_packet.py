#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Makes the kernel warn in rxe_sched_task, with none of our modules loaded.

rxe queues a packet and only then schedules its QP's task. In between, another CPU can drain the
packet, and with it the last reference to a QP that is being destroyed. A kprobe widens the gap.
"""

import time

from lib import ktap, lab, rank

TRACING = "/sys/kernel/tracing"

lab.attempt(f"mount -t tracefs none {TRACING}")
lab.write(f"{TRACING}/kprobe_events", "p:slow rxe_sched_task")
lab.write(f"{TRACING}/options/stacktrace", "1")
lab.write(f"{TRACING}/events/kprobes/slow/enable", "1")

writer, target, log = rank.End(), rank.End(), ktap.KernelLog()
writer.open(rank.NEAR)
target.open(rank.FAR)
for attempt in range(500):
    rank.join(writer, target, timeout=0)
    for _ in range(4):
        writer.post(length=rank.REGION)
    time.sleep(attempt % 8 / 2000)
    target.destroy()
    writer.destroy()
    writer.cq.poll(64)
    if "WARNING" in log.read():
        break
