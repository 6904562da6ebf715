#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The instructions that one event costs, in sdpprf and in its baselines.

ring.sh runs this on one emulated CPU whose clock counts instructions.
The loops that it times are in tests/fixtures/ring/bench.c.
"""

import json
import re

from lib import lab, ring

RUN = "/sys/module/prf_bench/parameters/run"
EVENTS = 100_000
OURS = ("sdp_line", "ours_c", "ours", "ours_c_text", "ours_text")
BASELINES = ("sdp_line_2009", "text_ring", "ftrace_ring", "trace_printk", "floor", "nothing_c")
RATIOS = (("sdp_line", "sdp_line_2009"), ("ours_c", "ftrace_ring"), ("ours", "ftrace_ring"))


def cost(way):
    """This includes the loop, and its call of a function that holds the one line."""
    lab.write(RUN, way)
    return round(int(lab.read(RUN)) / EVENTS)


def logged():
    return lab.fields(lab.read("/proc/net/sdpprf_stats"))["logged"]


with lab.loaded("sdpprf"), lab.loaded("prf_bench"):
    results = {"sdp_line": cost("sdp_line")}
    first = ring.parse(lab.run(f"head -n 1 {ring.RING}"))[0]
    assert re.fullmatch(r"post_send mid = SDP_MID_DATA, bufs = \d+", first.message), first
    assert first.ports == (5001, 0), first
    results |= {way: cost(way) for way in OURS[1:] + BASELINES}
    lab.write("/proc/net/sdpprf_control", "modules=0")
    results |= {"disabled": cost("ours"), "disabled_c": cost("ours_c")}
    # A way that logs nothing would be cheap.
    assert logged() == len(OURS) * EVENTS, logged()
    assert f"/{EVENTS} " in lab.run("head -n 4 /sys/kernel/tracing/trace")

print("Instructions for one event, with the loop")
for way, instructions in results.items():
    print(f"  {way:14}{instructions:6}")
for way, baseline in RATIOS:
    print(f"  {way} is 1/{results[baseline] / results[way]:.1f} of {baseline}")
print(json.dumps(results))
