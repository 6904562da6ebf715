#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What the mlx5 back end costs on the model: for a busy CQ, or for many idle QPs.

usage: mlx5_cost.py busy|idle
"""

import collections
import contextlib
import json
import statistics
import subprocess
import sys
import time

from lib import cost, lab, snap

QPS = (1000, 10000)
# In units of 1,024 completions between two sweeps, into a CQ of 65,536.
BURSTS = (1, 16, 32, 64)
SECONDS = 15


@contextlib.contextmanager
def queue_pairs(count, cq_size):
    """Yield a function that takes a step of scale_qps."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["scale_qps", "mlx5_0", str(count), str(cq_size)], **pipes) as process:

        def step(name):
            process.stdin.write(f"{name}\n".encode())
            assert process.stdout.readline(), f"scale_qps could not {name}"

        assert process.stdout.readline(), "scale_qps did not start"
        yield step


def commands():
    counts = collections.Counter(lab.fields(lab.run("lab-mlx5 commands mlx5_0")))
    return sum(count for name, count in counts.items() if name.endswith(("_QP", "_CQ")))


def a_second(sweep_ms):
    """Return the instructions that the whole guest runs in a second."""
    lab.write(f"{snap.PARAMETERS}/sweep_ms", str(sweep_ms))
    time.sleep(1)
    start = cost.busy()
    time.sleep(SECONDS)
    return (cost.busy() - start) / SECONDS


def life(count, modules):
    """Return for each QP the instructions of each step and of an idle second, and the commands."""
    figures = {}
    with cost.loaded(modules), queue_pairs(count, 4) as step:

        def measure(name):
            start = cost.busy()
            step(name)
            figures[name] = round((cost.busy() - start) / count)

        before = commands()
        measure("create")
        measure("connect")
        if modules:
            default = lab.read(f"{snap.PARAMETERS}/sweep_ms").strip()
            without = a_second(0)
            figures["idle"] = round((a_second(default) - without) / count)
        measure("destroy")
        figures["commands"] = (commands() - before) / count
        assert not modules or not snap.count(), "a healthy QP was recorded"
    return figures


def idle():
    results = {"without": life(QPS[0], ())} | {count: life(count, cost.MODULES) for count in QPS}
    columns = ("create", "connect", "destroy", "idle", "commands")
    print(f"{'mlx5, for each QP':18}", *(f"{column:>9}" for column in columns))
    for name, figures in results.items():
        print(f"{name:>18}", *(f"{figures.get(column, ''):9}" for column in columns))
    return results


def sweep():
    """Reading the records makes this process sweep."""
    start = time.process_time_ns()
    lab.read(snap.FILE)
    return time.process_time_ns() - start


def busy():
    results = {}
    print(f"{'mlx5, completions':18} {'instructions a sweep':>22}")
    with cost.loaded(["ib_qpsnap sweep_ms=0"]), queue_pairs(1, 65535) as step:
        step("create")
        step("connect")
        baseline = statistics.median(sweep() for _ in range(5))
        for burst in BURSTS:
            for _ in range(burst):
                step("write")
            results[burst * 1024] = figure = sweep() - baseline
            print(f"{burst * 1024:18} {figure:22}")
        assert not snap.count(), "a healthy QP was recorded"
    return results


print(json.dumps({"busy": busy, "idle": idle}[sys.argv[1]]()))
