#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The instructions that reading costs while the rings are empty, and once they are full."""

import json
import os
import resource
import time
from urllib.request import urlopen

from lib import ktap, lab, ring, snap

JOURNAL = "/tmp/snapshots.jsonl"
FILL = "/sys/module/prf_test/parameters/run"
QP_FATAL = 1


def cpu_ns(pid):
    tasks = os.listdir(f"/proc/{pid}/task")
    return sum(int(lab.read(f"/proc/{pid}/task/{task}/schedstat").split()[0]) for task in tasks)


def elapsed(function, *arguments):
    start = time.monotonic_ns()
    function(*arguments)
    return time.monotonic_ns() - start


def work_of(command):
    """While a command waits for the host's files, the guest's clock jumps to its next timer."""
    lab.run(command)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    lab.run(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return round((sum(after[:2]) - sum(before[:2])) * 1e9)


def fail(qpn):
    lab.testdev(f"event {qpn} {QP_FATAL}")


def saved():
    return lab.read(JOURNAL).count('"events":["') if os.path.exists(JOURNAL) else 0


def measure(qpn, url):
    """The QP is older than all else in the ring, so none of that can be passed over for its age."""
    watch = lab.start(f"rdmadiag snap watch --output {JOURNAL}")
    assert "watching" in watch.stderr.readline()
    time.sleep(1)
    count, before, start = saved(), cpu_ns(watch.pid), time.monotonic_ns()
    fail(qpn)
    record = int(watch.stdout.readline().split()[0])
    delay, work = time.monotonic_ns() - start, cpu_ns(watch.pid) - before
    ktap.equal(saved(), count + 1)
    watch.terminate()
    watch.wait()
    urlopen(url).read()
    # The exporter serves one page for a second.
    time.sleep(1)
    return {
        "watch_delay": delay,
        "watch": work,
        "show": work_of(f"rdmadiag snap show {record}"),
        "scrape": elapsed(lambda: urlopen(url).read()),
        "metrics": work_of("rdmadiag metrics"),
        "cat": work_of(f"dd if={ring.RING} of=/dev/null bs=64k"),
    }


for module in ("ib_testdev", "sdpprf", "ib_qpsnap", "prf_test"):
    lab.load(module)
exporter = lab.start("rdmadiag metrics --listen 127.0.0.1:0 --json")
address = json.loads(exporter.stdout.readline())["url"]
first, second = lab.testdev("create"), lab.testdev("create")
results = {"empty": measure(first, address)}
for _ in range(1022):
    other = lab.testdev("create")
    fail(other)
    lab.testdev(f"destroy {other}")
lab.write(FILL, "fill 70000")
results["full"] = measure(second, address)
ktap.equal((snap.count(), ring.stats()["lost"] > 0), (1024, True))

print(f"{'Millions of instructions':26}{'empty':>8}{'full':>8}{'ratio':>7}")
for name, empty in results["empty"].items():
    full = results["full"][name]
    print(f"  {name:24}{empty / 1e6:8.1f}{full / 1e6:8.1f}{full / empty:7.2f}")
print(json.dumps({"benchmark": "readers", **results}))
