# SPDX-License-Identifier: GPL-2.0
"""Count how often the first culprit of rdmadiag explain is right, on clusters that are made up.

usage: culprit.py RDMADIAG [FIRST_SEED]
"""

import collections
import json
import sys

from lib.cluster import score
from lib.cluster.world import FAULTS, World

TOOL, FIRST_SEED = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1_000_000
# For each size, the clusters of each fault.
SIZES = {10: 50, 16: 40, 32: 20, 100: 10, 1000: 1}
OUTCOMES = ("right", "undecided", "wrong", "wrong_high")


def worlds():
    plans = [
        {"hosts": hosts, "fault": fault}
        for hosts, count in SIZES.items()
        for fault in FAULTS * count
    ]
    plans += [{"hosts": 4000, "fault": fault, "rails": 1} for fault in ("gone", "cut_off", "two")]
    for seed, plan in enumerate(plans, FIRST_SEED):
        yield seed, World(seed, **plan)


def main():
    rows = collections.defaultdict(collections.Counter)
    for seed, world in worlds():
        plan, found = world.plan, score.culprits(TOOL, world)
        outcome = score.outcome(world, found)
        if outcome == "wrong_high":
            print(f"seed {seed} is wrong with high confidence: {plan}")
        clean = not (plan.skewed or plan.missing or plan.lossy or plan.ring == "none")
        groups = (
            plan.fault,
            f"{plan.hosts} hosts",
            plan.nic,
            "whole" if clean else "flawed",
            "all",
        )
        for key in enumerate(groups):
            rows[key][outcome] += 1
            if outcome == "right":
                exact = score.REASONS[score.fault_of(world, found[0]).kind][0]
                rows[key]["exact"] += found[0]["reason"] == exact
                rows[key]["high"] += found[0]["confidence"] == "high"

    columns = (*OUTCOMES, "exact", "high")
    print(f"{'':12}", *(f"{column:>10}" for column in columns))
    for (_, name), row in sorted(rows.items(), key=lambda item: item[0][0]):
        print(f"{name:12}", *(f"{row[column]:10}" for column in columns))
    print(json.dumps({name: row for (_, name), row in rows.items()}))
    return rows[4, "all"]["wrong_high"] != 0


sys.exit(main())
