#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""A job with many QPs takes all of the host's memory, and the kernel kills it."""

import mmap
import os
import signal

from lib import ktap, lab, snap
from lib.ktap import case, equal
from lib.uverbs import UserQp

QPS, FAILED, QP_FATAL = 40, 10, 1


def job():
    lab.write("/proc/self/oom_score_adj", "1000")
    qps = [UserQp().connect() for _ in range(QPS)]
    for qp in qps[:FAILED]:
        lab.testdev(f"event {qp.qpn} {QP_FATAL}")
    taken = []
    while True:
        taken.append(mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))


@case
def the_victim_waits_for_nothing_and_its_failures_are_kept():
    log = ktap.KernelLog()
    child = os.fork()
    if child == 0:
        try:
            job()
        finally:
            os._exit(1)
    equal(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), -signal.SIGKILL)
    assert f"Out of memory: Killed process {child} " in log.read()
    assert f"pid {child} " not in lab.run("rdma resource show qp")
    equal([record["pid"] for record in snap.records()], [child] * FAILED)
    equal(snap.status("testdev0")["unchecked"], QPS - FAILED)


ktap.main(lab.loaded("ib_testdev"), lab.loaded("ib_qpsnap"), before_each=snap.clear)
