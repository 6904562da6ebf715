# SPDX-License-Identifier: GPL-2.0
"""Running cases of rdma-fault side by side, or in a fixed order with the driver's work."""

import contextlib
import itertools
import json
import os

from lib import lab, snap

BATCH = 18
WORKQUEUE_CPUS = "/sys/devices/virtual/workqueue/cpumask"


def start_all(cases):
    """Clear the records, and start a process for each case. Much of a case is waiting."""
    snap.clear()
    processes = [lab.start(f"rdma-fault {arguments}") for arguments in cases]
    # They must not keep the drivers from answering in time.
    for process in processes:
        os.setpriority(os.PRIO_PROCESS, process.pid, 10)
    return processes


def _last_report(process):
    output = process.stdout.read()
    assert process.wait() == 0, (process.args, process.stderr.read())
    seen = json.loads(output)
    assert seen["settled"], seen
    return seen


def finish_all(processes):
    """Let the processes end. Return what each saw, with its records. There must be no others."""
    for process in processes:
        process.stdin.close()
    reports = [_last_report(process) for process in processes]
    found = {process.pid: [] for process in processes}
    for record in snap.records():
        assert record["pid"] in found, record
        found[record["pid"]].append(record)
    return [(seen, found[seen["pid"]]) for seen in reports]


def together(cases):
    """Run the cases at once. Those with --hold keep their QPs until all have failed."""
    processes = start_all(cases)
    for process in processes:
        if "--hold" in process.args:
            process.stdout.readline()
    return finish_all(processes)


class Batches:
    """Cases that are each run once, along with their neighbours, when one is first asked for."""

    def __init__(self, cases, options=""):
        self._batches = list(itertools.batched(cases, BATCH))
        self._options, self._outcomes = options, {}

    def outcome(self, case):
        """Return what the case saw, and its records."""
        if case not in self._outcomes:
            (batch,) = (batch for batch in self._batches if case in batch)
            outcomes = together(f"{self._options} {each}" for each in batch)
            self._outcomes |= dict(zip(batch, outcomes, strict=True))
        return self._outcomes[case]


@contextlib.contextmanager
def workqueues_on_first_cpu():
    """Confine the work of rxe and siw to the CPU where `rdma-fault --realtime` preempts it."""
    before = lab.read(WORKQUEUE_CPUS)
    lab.write(WORKQUEUE_CPUS, "1")
    try:
        yield
    finally:
        lab.write(WORKQUEUE_CPUS, before)
