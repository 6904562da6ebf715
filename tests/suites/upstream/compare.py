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
    """Return the side and the cause of each QP that a test breaks."""
    with open(os.path.join(os.path.dirname(__file__), "causes.txt")) as file:
        rows = [line.split() for line in file if line.strip() and line[0] != "#"]
    return {test: sorted(tuple(qp.split("=")) for qp in qps) for test, *qps in rows}


def name(qp):
    return qp["device"], qp["qpn"]


def outcome(report):
    """Return what must be the same in both runs."""
    # An interface that goes down takes the echo QP with it, which only one run has.
    ours = [name(record) for record in report.get("snapshots", []) if record["comm"] == "ib_pingd"]
    theirs = [qp for qp in report["broken"] if name(qp) not in ours]
    firsts = [(qp["side"], [each["status"] for each in qp["completions"][:1]]) for qp in theirs]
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


def wrong_causes(pairs, listed):
    """Yield a complaint unless the broken QPs and their records have the listed causes."""
    found = set()
    for qp, record in pairs:
        side, cause = qp["side"], record["cause"]
        # All that is known of a refused rkey, if its QP or memory goes before rxe frees the packet.
        if cause == "access_violation" and qp["overtaken"]:
            cause = next((c for s, c in listed if s == side and c.startswith("rkey_")), cause)
        found.add((side, cause))
    if sorted(found) != listed:
        yield f"the causes are {sorted(found)}, but causes.txt has {listed}"


def problems(without, with_us, listed):
    if outcome(with_us) not in map(outcome, without):
        yield f"without our modules: {outcome(without[0])}\n{without[0]['output']}"
        yield f"with them: {outcome(with_us)}\n{with_us['output']}"
    broken, records = (sorted(with_us[key], key=name) for key in ("broken", "snapshots"))
    # A test that races with itself breaks its QPs only in the rounds in which it fails.
    racy = len(without) > 1
    if with_us["result"] not in (("pass", "fail") if racy else ("pass", "skip")):
        yield f"its result is {with_us['result']}:\n{with_us['output']}"
    if racy and with_us["result"] == "pass":
        listed = []
    if not with_us["rxe_fails_with_link"]:
        listed = [(side, cause) for side, cause in listed if cause != "link_down"]

    if list(map(name, broken)) != list(map(name, records)):
        yield f"it broke {list(map(name, broken))}, but {list(map(name, records))} have records"
        return
    pairs = list(zip(broken, records, strict=True))
    for qp, record in pairs:
        # The tracer does not see a kernel user's completions.
        if record["user"]:
            yield from disagreements(qp, record)
    yield from wrong_causes(pairs, listed)


def judge(test, without, rounds, listed):
    """Print a test's line, and return its first words. A skipped test has shown nothing."""
    found = [text for report in rounds for text in problems(without, report, listed)]
    verdict = "not ok" if found else "skipped" if rounds[0]["result"] == "skip" else "ok"
    varied = f": {tally(without)} without our modules, {tally(rounds)} with them"
    print(f"{verdict} - {test}{varied if rounds[1:] else ''}")
    for line in "\n".join(found).splitlines():
        print(f"# {line}")
    return verdict


def main():
    without, with_us = map(reports, sys.argv[1:])
    if not without or list(without) != list(with_us):
        sys.exit(f"the runs had {len(without)} and {len(with_us)} tests")
    causes = listed_causes()
    verdicts = collections.Counter(
        judge(test, without[test], rounds, causes.get(test, [])) for test, rounds in with_us.items()
    )
    broken = sum(len(report["broken"]) for rounds in with_us.values() for report in rounds)
    print(f"# {broken} QPs were broken with our modules loaded")
    print(f"{verdicts['ok']} passed, {verdicts['not ok']} failed, {verdicts['skipped']} skipped")
    sys.exit(verdicts["not ok"] != 0 or verdicts["ok"] == 0)


main()
