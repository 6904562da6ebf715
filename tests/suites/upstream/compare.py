#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Compare what guest.py printed without our modules and with them, and judge the snapshots.

usage: compare.py WITHOUT WITH
"""

import collections
import json
import os
import sys

FLUSH = 5


def reports(path):
    """Return the reports of each test. One that races with itself has many."""
    found = collections.defaultdict(list)
    with open(path) as file:
        for report in (json.loads(line) for line in file if line.startswith('{"test"')):
            found[report["test"]].append(report)
    return found


def tally(reports):
    return dict(sorted(collections.Counter(report["result"] for report in reports).items()))


def listed_causes():
    with open(os.path.join(os.path.dirname(__file__), "causes.txt")) as file:
        rows = [line.split() for line in file if line.strip() and line[0] != "#"]
    return {test: sorted(causes) for test, *causes in rows}


def name(qp):
    return qp["device"], qp["qpn"]


def outcome(report):
    """Return what must be the same in both runs."""
    # An interface that goes down takes the echo QP with it, which only one run has.
    ours = [name(record) for record in report.get("snapshots", []) if record["comm"] == "ib_pingd"]
    theirs = [qp for qp in report["broken"] if name(qp) not in ours]
    firsts = [[each["status"] for each in qp["completions"][:1]] for qp in theirs]
    return {"result": report["result"], "subtests": report["subtests"], "broken": sorted(firsts)}


def disagreements(qp, record):
    """Yield where a record differs from the completions that its QP's owner was given."""
    errors = [each for each in qp["completions"] if each["status"] != FLUSH]
    error, flushed = record["first_error"], len(qp["completions"]) - len(errors)
    shown = [{key: error[key] for key in ("status", "wr_id")}] if error else []
    if errors[:1] != ([] if error and error["hidden"] else shown):
        yield f"QP {qp['qpn']} completed with {errors[:1]}, but its record has {error}"
    counts = {"flushed": flushed, "lost_completions": qp["lost"]}
    if not counts.items() <= record["outcome"].items():
        yield f"QP {qp['qpn']} had {counts}, but its record has {record['outcome']}"


def problems(without, with_us, causes):
    racy = len(without) > 1
    if outcome(with_us) not in map(outcome, without):
        yield f"without our modules: {outcome(without[0])}\n{without[0]['output']}"
        yield f"with them: {outcome(with_us)}\n{with_us['output']}"
    if "timeout" in tally([*without, with_us]):
        yield "it did not end in time"

    broken, records = (sorted(with_us[key], key=name) for key in ("broken", "snapshots"))
    if list(map(name, broken)) != list(map(name, records)):
        yield f"it broke {list(map(name, broken))}, but {list(map(name, records))} have records"
    else:
        for qp, record in zip(broken, records, strict=True):
            # The witness does not see a kernel user's completions.
            if record["user"]:
                yield from disagreements(qp, record)
    found = sorted({record["cause"] for record in records})
    # All that is known of a refused rkey, if the QP is destroyed as rxe dequeues the packet.
    vague = sorted("access_violation" if cause.startswith("rkey_") else cause for cause in causes)
    if found not in (causes, vague) and (found or not racy):
        yield f"the causes are {found}, but causes.txt has {causes}"


def main():
    without, with_us = map(reports, sys.argv[1:])
    if not without or list(without) != list(with_us):
        sys.exit(f"the runs had {len(without)} and {len(with_us)} tests")
    causes, failed = listed_causes(), 0
    for test, rounds in with_us.items():
        listed = causes.get(test, [])
        found = [text for report in rounds for text in problems(without[test], report, listed)]
        failed += bool(found)
        varied = f"{tally(without[test])} without our modules, {tally(rounds)} with them"
        result = varied if rounds[1:] else rounds[0]["result"]
        print(f"{'not ok' if found else 'ok'} - {test}: {result}")
        for line in "\n".join(found).splitlines():
            print(f"# {line}")
    for title, run in (("Without our modules", without), ("With them", with_us)):
        steady = [report for report, *more in run.values() if not more]
        broken = sum(len(report["broken"]) for report in steady)
        print(f"# {title}, of those run once: {tally(steady)}, and {broken} QPs broken")
    print(f"{len(with_us) - failed} the same and explained, {failed} not")
    sys.exit(failed != 0)


main()
