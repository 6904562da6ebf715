#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The instructions that one event costs, in sdpprf and in its baselines.

ring.sh runs this on one emulated CPU whose clock counts instructions.
The loops that it times are in tests/fixtures/ring/bench.c.
"""

import json

from lib import lab

RUN = "/sys/module/prf_bench/parameters/run"
EVENTS = 100_000
RUST = ("ours", "ours_text")
C = ("ours_c", "ours_c_text", "ftrace_ring", "text_ring", "trace_printk", "floor")


def elapsed(way):
    lab.write(RUN, way)
    return int(lab.read(RUN))


def cost(way):
    """Leave out the loop, and the call of an empty function in the same language."""
    return round((elapsed(way) - elapsed("nothing" if way in RUST else "nothing_c")) / EVENTS)


def logged():
    return lab.fields(lab.read("/proc/net/sdpprf_stats"))["logged"]


with lab.loaded("sdpprf"), lab.loaded("prf_bench"):
    results = {way: cost(way) for way in RUST + C}
    lab.write("/proc/net/sdpprf_control", "modules=0")
    results |= {"disabled": cost("ours"), "disabled_c": cost("ours_c")}
    # A way that logs nothing would be cheap.
    assert logged() == 4 * EVENTS, logged()
    assert f"/{EVENTS} " in lab.run("head -n 4 /sys/kernel/tracing/trace")

print("Instructions for one event")
for way, instructions in results.items():
    print(f"  {way:14}{instructions:6}")
for way in ("ftrace_ring", "text_ring"):
    print(f"  ours is 1/{results[way] / results['ours']:.1f} of {way}")
print(json.dumps(results))
