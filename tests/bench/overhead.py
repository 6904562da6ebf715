#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What all four modules at their defaults add to healthy traffic, in instructions a message.

On rxe only the kernel's threads are counted, which is where the driver works at both ends.
perftest's own spinning would make the baseline larger and the share smaller. siw works within
perftest's system calls, where nothing has to be waited for, so there every task is counted.

usage: overhead.py JSON, which is what mlx5_cost.py printed
"""

import contextlib
import glob
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import time

from lib import cost, lab
from lib.ktap import wait_for

# The command, what sent() grows by for each message, and the messages that are counted.
# In ib_send_lat rxe0 sends one message and acknowledges another. With -e, perftest does not spin.
RXE = {
    "ib_send_lat 1 B": ("ib_send_lat -e -s 1", 1, 800),
    "ib_send_bw 1 B": ("ib_send_bw -e -s 1", 1, 1200),
    "ib_write_bw 1 B": ("ib_write_bw -s 1", 1, 1200),
    "ib_write_bw 64 KiB": ("ib_write_bw -s 65536 -t 16", 64, 16),
}
SIW = {
    "siw, ib_send_lat 1 B": ("ib_send_lat -e -s 1", 28, 1200),
    "siw, ib_write_bw 64 KiB": ("ib_write_bw -s 65536 -t 16", 65536, 100),
}
# Ethernet, IPv4, and TCP with timestamps
HEADERS = 14 + 20 + 32
POLLS = 2000
SAMPLES = 7
FEATURES = "/sys/kernel/debug/sched/features"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def sent(siw):
    """Return the packets that rxe0 has sent, or the bytes that siw has."""
    if not siw:
        return int(lab.read("/sys/class/net/veth0/statistics/tx_packets"))
    size, packets = lab.read("/proc/net/dev").split(" lo:")[1].split()[:2]
    return int(size) - HEADERS * int(packets)


def sample(processes, more, siw):
    """Once so much more is out, return the total and the instructions that count so far."""
    goal = sent(siw) + more
    while sent(siw) < goal:
        assert all(process.poll() is None for process in processes)
        time.sleep(0.01)
    # Let the driver finish what has been posted, so that no message is counted in part.
    processes[-1].send_signal(signal.SIGSTOP)
    total = None
    while total != (total := sent(siw)):
        time.sleep(0.02)
    own = sum(int(lab.read(f"/proc/{p.pid}/schedstat").split()[0]) for p in processes)
    figures = total, cost.busy() - (0 if siw else own) - time.process_time_ns()
    processes[-1].send_signal(signal.SIGCONT)
    return figures


def schedule(threads, policy, priority):
    for path in glob.glob("/proc/[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if lab.read(path).startswith(threads):
                os.sched_setscheduler(int(path.split("/")[2]), policy, os.sched_param(priority))


@contextlib.contextmanager
def steady_scheduling(latency):
    """Else a slight shift in timing changes the task switches, by more than is looked for.

    For latency, rxe's workers run at once and in turn. For bandwidth they wait until perftest has
    posted a whole batch, which gives the smallest baseline.
    """
    if latency:
        schedule("kworker/u", os.SCHED_FIFO, 1)
    else:
        lab.write(FEATURES, "NO_WAKEUP_PREEMPTION")
    yield
    schedule("kworker/u", os.SCHED_OTHER, 0)
    lab.write(FEATURES, "WAKEUP_PREEMPTION")


def perftest(command, unit, messages, siw=False):
    """Sample a run in its steady state, and stop it there."""
    command += " -F -R -d siw0 -n 100000" if siw else " -F -x 1 -m 1024 -u 20 -n 30000"
    with contextlib.ExitStack() as stack:

        def start(line):
            process = stack.enter_context(subprocess.Popen(line.split(), **QUIET))
            stack.callback(process.kill)
            return process

        if siw:
            server = start(command)
            wait_for(lambda: lab.run("ss -Hltn sport = 18515"))
            ends = [server, start(f"{command} {lab.SIW_ADDRESS}")]
        else:
            server = start(f"ip netns exec peer {command} -d rxe1")
            wait_for(lambda: lab.run("ss -N peer -Hltn sport = 18515"))
            ends = [server, start(f"{command} -d rxe0 192.0.2.2")]
        # On siw the set-up goes the same way as the messages.
        sample(ends, unit * messages if siw else 1, siw)
        if siw and "write" in command:
            # It has no part in a write, and spins until it is told of the end.
            server.send_signal(signal.SIGSTOP)
        with steady_scheduling("_lat" in command):
            marks = [sample(ends, count, siw) for count in (1, *[unit * messages] * SAMPLES)]
    costs = [(b[1] - a[1]) * unit / (b[0] - a[0]) for a, b in itertools.pairwise(marks)]
    print("#", command, [round(each) for each in costs], flush=True)
    return statistics.median(costs)


def testdev():
    """Return the cost of a kernel user's completion, from its interrupt to its callback."""
    qpn = lab.testdev("create")
    control = os.open("/sys/kernel/debug/ib_testdev/control", os.O_WRONLY)
    command, costs = f"complete {qpn} 0 0".encode(), []
    for _ in range(SAMPLES):
        start = cost.busy()
        for _ in range(POLLS):
            os.write(control, command)
        costs.append((cost.busy() - start) / POLLS)
    os.close(control)
    lab.testdev(f"destroy {qpn}")
    return statistics.median(costs)


def measure(modules):
    with cost.loaded(modules):
        figures = {name: perftest(*row) for name, row in RXE.items()}
        with lab.siw():
            # Else perftest spins while they wait for the CPU.
            schedule("siw_tx", os.SCHED_FIFO, 1)
            figures |= {name: perftest(*row, siw=True) for name, row in SIW.items()}
        return figures | {"ib_testdev": testdev()}


with lab.loaded("ib_testdev"):
    without, with_us = measure([]), measure(cost.MODULES)
    with cost.loaded(["ib_qpsnap completions=1"]):
        with_us["ib_testdev, completions=1"] = testdev()
    without["ib_testdev, completions=1"] = without["ib_testdev"]

results = {}
print(f"{'Instructions a message':26} {'without':>9} {'with':>9}")
for name, loaded in with_us.items():
    share = loaded / without[name] - 1
    print(f"{name:26} {without[name]:9.0f} {loaded:9.0f} {share:+7.2%}")
    results[name] = {"without": round(without[name]), "with": round(loaded)}
mlx5 = {"mlx5_instructions_per_sweep": json.loads(sys.argv[1])}
print(json.dumps({"benchmark": "overhead", "instructions_per_message": results} | mlx5))
