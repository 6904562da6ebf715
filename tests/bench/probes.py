#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What the modules' probes add to healthy traffic, beside the same traffic without them.

"make bench" runs this on one emulated CPU whose clock counts instructions, so a
nanosecond here is one instruction, in the kernel or out of it, at either end.
"""

import contextlib
import json
import os
import subprocess
import sys

sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

from lib import lab
from lib.ktap import wait_for

SETUPS = {
    "baseline": [],
    "ib_qpsnap": [("ib_qpsnap", "")],
    "ib_qpsnap+sdpprf": [("ib_qpsnap", ""), ("sdpprf", "")],
    "backends=0": [("ib_qpsnap", "backends=0 completions=0"), ("sdpprf", "backends=0")],
}
FEW, MANY = 100, 600


def busy_ns():
    """Return how long tasks have run. The clock itself also counts waiting."""
    lines = (line.split() for line in lab.read("/proc/schedstat").splitlines())
    return sum(int(words[7]) for words in lines if words[0].startswith("cpu"))


def rping(count):
    """Return the cost of a connection that carries so many rounds."""
    address = f"-a 192.0.2.2 -C {count}"
    with subprocess.Popen(
        f"ip netns exec peer rping -s {address}".split(), stderr=subprocess.DEVNULL
    ):
        wait_for(lambda: "LISTEN" in lab.run("ip netns exec peer rdma resource show cm_id"))
        start = busy_ns()
        lab.run(f"rping -c {address}")
        return busy_ns() - start


def per_round():
    """The difference of two lengths leaves out the connecting; the least of three, the noise."""
    few, many = (min(rping(count) for _ in range(3)) for count in (FEW, MANY))
    return (many - few) // (MANY - FEW)


results = {}
print("Instructions for one rping round on rxe (4 sends, 1 read, 1 write of 64 bytes)")
for name, modules in SETUPS.items():
    with contextlib.ExitStack() as stack:
        for module in modules:
            stack.enter_context(lab.loaded(*module))
        results[name] = per_round()
    print(f"{name:18} {results[name]:8} {results[name] / results['baseline'] - 1:+7.1%}")
print(json.dumps({"benchmark": "probes", "instructions_per_round": results}))
