# SPDX-License-Identifier: GPL-2.0
"""Holding what rdmadiag explain says of a world against the truth."""

import json
import subprocess
import tempfile

from lib.cluster import bundles

# The reasons that are true of each fault. The first says most.
REASONS = {
    "died": ("process_died", "qps_closed", "host_silent"),
    "stopped": ("process_stopped", "stuck_rnr"),
    "gone": ("host_silent",),
    "rebooted": ("rebooted", "host_silent"),
    "port_down": ("port_down", "unreachable", "host_silent"),
    "port": ("unreachable", "host_silent"),
    "one_way": ("one_way", "unreachable", "host_silent"),
    "rail": ("rail",),
    "cut_off": ("cut_off", "unreachable", "host_silent"),
    "setting": ("setting", "unreachable", "host_silent"),
    "stray": ("local_protection_error", "qp_error"),
}


def explain(tool, world, *options):
    with tempfile.TemporaryDirectory() as folder:
        command = [tool, "explain", *options, *bundles.write(world, folder)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode in (0, 1) and not result.stderr, result.stderr
    return result.stdout


def culprits(tool, world):
    return json.loads(explain(tool, world, "--json"))["culprits"]


def is_at(world, fault, culprit):
    if fault.kind == "rail":
        return culprit["host"] is None and culprit["device"] == world.device(fault.rail)
    rails = range(world.plan.rails)
    return any(
        culprit["host"] == host.name
        if culprit["host"]
        else culprit["address"] in (world.address(host, rail) for rail in rails)
        for host in fault.hosts
    )


def fault_of(world, culprit):
    """Return the fault of which a culprit's place and reason are both true, if there is one."""
    true = (f for f in world.faults if culprit["reason"] in REASONS[f.kind])
    return next((fault for fault in true if is_at(world, fault, culprit)), None)


def outcome(world, found):
    """Judge the first culprit. One that is false with high confidence counts wherever it stands."""
    if any(one["confidence"] == "high" and not fault_of(world, one) for one in found):
        return "wrong_high"
    if not found or found[0]["confidence"] == "low":
        return "undecided"
    fault = fault_of(world, found[0])
    if not fault:
        return "wrong"
    # The old failure is true, but is not what was asked about.
    return "undecided" if fault.kind == "stray" else "right"
