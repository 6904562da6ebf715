#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""ib_pingd's round trip, beside a user-space responder's and the MAD core's own refusal.

"make bench" runs this on one emulated CPU whose clock counts instructions, so a
microsecond here is a thousand instructions, at both ends together.
"""

import contextlib
import json
import os
import pathlib
import subprocess
import sys

from lib import lab
from lib.ktap import wait_for

COUNT = 400
# Busy processes for each CPU. The second load is a node with more threads than cores,
# where a task that wakes has several others to queue behind.
LOADS = {"busy": 2, "crowded": 8}
# The client stands for another host, so it does not wait for the busy CPU.
CLIENT = "chrt --fifo 50 rdmadiag ping -W 10 --json"


@contextlib.contextmanager
def running(command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def umad_of(device):
    names = pathlib.Path("/sys/class/infiniband_mad").glob("umad*")
    return next(
        f"/dev/infiniband/{n.name}" for n in names if lab.read(n / "ibdev") == f"{device}\n"
    )


def measure(target, answered="received"):
    """Return the round trips of requests that each find the responder asleep."""
    seen = json.loads(lab.attempt(f"{CLIENT} -c {COUNT} -i 0.0013 {target}").stdout)
    assert seen[answered] == COUNT, seen
    return seen["rtt_us" if answered == "received" else "refused_rtt_us"]


def idle_and_busy(target):
    wait_for(lambda: lab.attempt(f"{CLIENT} -c 1 {target}").returncode == 0)
    row = {"median_us": measure(target)["median"]}
    for load, hogs in LOADS.items():
        with contextlib.ExitStack() as stack:
            for _ in range(hogs * os.cpu_count()):
                stack.enter_context(running(["sh", "-c", "while :; do :; done"]))
            row[f"{load}_p99_us"] = measure(target)["p99"]
    return row


def compare(title, target, server):
    with lab.loaded("ib_pingd"):
        ours = idle_and_busy(target)
    with running(server):
        user = idle_and_busy(target)
    core = {"median_us": measure(target, "refused")["median"]}

    print(f"\n{title:32} {'median us':>10} {'busy p99 us':>15} {'crowded p99 us':>15}")
    for name, row in [("ib_pingd", ours), (os.path.basename(server[0]), user), ("MAD core", core)]:
        tails = " ".join(f"{row.get(f'{load}_p99_us', '-'):>15}" for load in LOADS)
        print(f"  {name:30} {row['median_us']:10.1f} {tails}")
    ratios = {
        "median_to_user": (ours["median_us"] / user["median_us"], 0.7),
        "median_to_core": (ours["median_us"] / core["median_us"], 1.2),
    }
    for load in LOADS:
        ratios[f"{load}_p99_to_user"] = (ours[f"{load}_p99_us"] / user[f"{load}_p99_us"], 0.2)
    for name, (ratio, most) in ratios.items():
        print(f"  {name:30} {ratio:10.3f}   at most {most}: {'met' if ratio <= most else 'MISSED'}")
    sys.stdout.flush()
    ratios = {name: round(ratio, 3) for name, (ratio, _) in ratios.items()}
    return {"ib_pingd": ours, "user": user, "core": core, **ratios}


responder = [f"{lab.BUILD}/ping_responder", umad_of("rxe1")]
results = {"roce": compare("RoCE v2, rxe0 to rxe1", "192.0.2.2", responder)}
# As on a ConnectX, an address handle then costs no firmware command.
with lab.loaded("ib_testdev", "ports=2 driver=mlx4"):
    server = ["ibping", "-S", "-C", "testdev0", "-P", "2"]
    results["infiniband"] = compare("InfiniBand, ib_testdev", "2", server)
print(json.dumps({"benchmark": "ping", **results}))
