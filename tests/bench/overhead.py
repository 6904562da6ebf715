#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What all four modules at their defaults add to healthy traffic, in instructions a message.

On rxe only the kernel's threads are counted, which is where the driver works at both ends.
perftest's own spinning would make the baseline larger and the share smaller.
"""

import json
import os
import resource
import subprocess
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

from lib import cost, lab
from lib.ktap import wait_for

# The command, its iterations, and the messages in each. With -e it sleeps instead of spinning.
PERFTEST = {
    "ib_send_lat 1 B": ("ib_send_lat -e -s 1", 3000, 2),
    "ib_send_bw 1 B": ("ib_send_bw -e -s 1", 8000, 1),
    "ib_write_bw 1 B": ("ib_write_bw -s 1", 8000, 1),
    "ib_write_bw 64 KiB": ("ib_write_bw -s 65536 -t 4", 200, 1),
}
POLLS = 10_000


def in_kernel_threads():
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    own = sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, whose))
    return cost.busy() - own * 1e9


def perftest(command, iterations, messages):
    command += f" -F -x 1 -u 20 -n {iterations}"
    server = f"ip netns exec peer {command} -d rxe1"
    start = in_kernel_threads()
    with subprocess.Popen(server.split(), stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: lab.run("ss -N peer -Hltn sport = 18515"), 600)
        lab.run(f"{command} -d rxe0 192.0.2.2")
    assert process.returncode == 0
    return (in_kernel_threads() - start) / (iterations * messages)


def testdev():
    """Return the cost of a kernel user's completion, from its interrupt to its callback."""
    qpn = lab.testdev("create")
    control = os.open("/sys/kernel/debug/ib_testdev/control", os.O_WRONLY)
    command, costs = f"complete {qpn} 0 0".encode(), []
    for _ in range(3):
        start = cost.busy()
        for _ in range(POLLS):
            os.write(control, command)
        costs.append((cost.busy() - start) / POLLS)
    os.close(control)
    lab.testdev(f"destroy {qpn}")
    return min(costs)


def measure(modules):
    with cost.loaded(modules):
        figures = {name: perftest(*row) for name, row in PERFTEST.items()}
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
print(json.dumps({"benchmark": "overhead", "instructions_per_message": results}))
