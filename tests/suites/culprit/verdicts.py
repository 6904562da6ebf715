# SPDX-License-Identifier: GPL-2.0
"""The verdicts of rdmadiag explain, on clusters whose truth is known.

usage: verdicts.py RDMADIAG SAMPLES
"""

import collections
import functools
import glob
import json
import subprocess
import sys

from lib import checks
from lib.cluster import score
from lib.cluster.world import FAULTS, NEVER, World, plain
from lib.ktap import equal, holds, note

TOOL, SAMPLES = sys.argv[1:]
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function


def of_sample(folder, *options):
    command = [TOOL, "explain", *options, *sorted(glob.glob(f"{SAMPLES}/{folder}/*.tar.gz"))]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    equal(result.returncode, 1)
    return result.stdout


def explained(world):
    return json.loads(score.explain(TOOL, world, "--json"))


def is_told_apart(fault, nic):
    """Every culprit is true, sure and exact, and none is left out."""
    world = plain(fault=fault, nic=nic, rails=2, aborts=fault != "one_way")
    found = score.culprits(TOOL, world)
    faults = [score.fault_of(world, culprit) for culprit in found]
    assert all(faults) and all(fault in faults for fault in world.faults), found
    for culprit, true in zip(found, faults, strict=True):
        # A ConnectX does not show which packet waits for its answer.
        blind = true.kind == "one_way" and nic != "rxe"
        holds(culprit, reason=score.REASONS[true.kind][blind], confidence="high")
    if fault == "cut_off":
        equal([one["host"] for one in found], [host.name for host in world.faults[0].hosts])


for kind in FAULTS:
    for card in ("rxe", "roce", "infiniband"):
        CHECKS[f"{kind} on {card}"] = functools.partial(is_told_apart, kind, card)


@check
def no_flaw_in_the_evidence_makes_it_wrong_with_high_confidence():
    outcomes = collections.defaultdict(list)
    for seed in range(300):
        world = World(seed, hosts=(10, 16, 24)[seed % 3])
        outcomes[score.outcome(world, score.culprits(TOOL, world))].append(seed)
    note({outcome: len(seeds) for outcome, seeds in outcomes.items()})
    equal(outcomes["wrong_high"], [])
    assert len(outcomes["right"]) >= 240 and len(outcomes["wrong"]) <= 6, outcomes["wrong"]


@check
def a_healthy_job_has_no_culprit():
    holds(explained(plain(fault="none", skewed=0.1)), culprits=[], findings=[])


@check
def a_cancelled_job_is_one_verdict_that_blames_no_host():
    (verdict,) = explained(plain(fault="cancelled"))["verdicts"]
    holds(verdict, reason="process_died", confidence="low")
    assert "SIGTERM" in verdict["text"] and "scheduler" in verdict["next"][0], verdict


@check
def one_witness_does_not_decide_and_says_what_to_collect():
    world = plain(fault="gone")
    witness = next(e.peer.host for e in world.faults[0].hosts[0].ends if e.peer.failed != NEVER)
    for host in world.hosts:
        host.has_bundle = host is witness
    text = score.explain(TOOL, world)
    assert text.startswith("The evidence does not decide."), text
    assert "Collect a bundle from each of the job's other hosts" in text, text


@check
def one_host_of_a_thousand_is_named_in_the_first_line():
    world = plain(hosts=1000, fault="gone", skewed=0.1, missing=0.05, lossy=0.1)
    lines = score.explain(TOOL, world).splitlines()
    address = world.address(world.faults[0].hosts[0], 0)
    assert lines[0].startswith(f"{address} stopped answering at 2026-12-25T09:07:1"), lines[0]
    assert lines[0].endswith("followed from the job's abort. It sent no bundle."), lines[0]
    assert len(lines) <= 100, len(lines)


@check
def each_finding_is_of_one_verdict_and_all_shows_each():
    for seed in range(1000, 1030):
        world = World(seed, hosts=16)
        whole = explained(world)
        groups = [group for one in whole["verdicts"] for group in (one, *one["followers"])]
        total = len(whole["findings"])
        equal(sorted(index for group in groups for index in group["findings"]), list(range(total)))
        assert len(score.explain(TOOL, world).splitlines()) <= 100, seed
        assert not total or f"\n{total}. 2026" in score.explain(TOOL, world, "--all"), seed


@check
def the_first_of_a_few_findings_is_on_the_first_screen():
    lines = of_sample("bundle-v1").splitlines()
    screen = "\n".join(lines[:24])
    assert "\n1. " in screen and "which had been destroyed" in screen, screen
    assert len(lines) <= 100, len(lines)


@check
def a_reboot_is_no_skew():
    whole = json.loads(of_sample("reboot", "--json"))
    (culprit,) = whole["culprits"]
    holds(culprit, host="node0002", address="10.0.0.3", reason="rebooted", confidence="high")
    equal([host["clock"] for host in whole["hosts"]], [None] * 3)
    for finding in whole["findings"]:
        holds(finding["ends"][1], host="node0002", paired=None)
        equal({line["host"] for line in finding["timeline"]}, {finding["host"]})


@check
def no_qp_is_paired_with_one_of_another_job():
    for ring in ("whole", "recent", "none"):
        for fault in ("died", "rebooted"):
            whole = explained(plain(fault=fault, ring=ring, age=90, history=False))
            assert whole["findings"]
            # Only the later job's QPs are left.
            for finding in whole["findings"]:
                assert finding["ends"][1]["state"] != "live", finding
            for clock in (host["clock"] for host in whole["hosts"] if host["clock"]):
                assert clock["low_ms"] < 5 and clock["high_ms"] > -5, clock


checks.run("culprit", CHECKS)
