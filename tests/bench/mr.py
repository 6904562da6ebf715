#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What the modules add to the registration of one page on rxe, and to its deregistration."""

import json
import statistics

from lib import cost, lab

REGIONS, SAMPLES = 2000, 5
SETTINGS = {
    "without": (),
    "defaults": ("ib_qpsnap", "sdpprf"),
    "mr=0": ("ib_qpsnap", "sdpprf mr=0"),
    "mr=0 backends=0": ("ib_qpsnap backends=0", "sdpprf mr=0"),
    "no probes": ("ib_qpsnap backends=0 refusals=0", "sdpprf mr=0"),
}


def measure(modules):
    """Return the instructions of the calling process for one call of each."""
    with cost.loaded(modules):
        runs = [lab.run(f"memory_regions rxe0 {REGIONS}").split() for _ in range(SAMPLES)]
    columns = zip(*runs, strict=True)
    register, deregister = (statistics.median(map(int, column)) for column in columns)
    return {"register": register, "deregister": deregister}


results = {}
print(f"{'Instructions':16} {'register':>9} {'deregister':>11}")
with lab.network():
    for name, modules in SETTINGS.items():
        results[name] = figures = measure(modules)
        print(f"{name:16} {figures['register']:9} {figures['deregister']:11}", flush=True)
print(json.dumps({"benchmark": "mr", **results}))
