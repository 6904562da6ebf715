# SPDX-License-Identifier: GPL-2.0
"""Seeing a kernel function's calls, with the kernel's own kprobe events."""

import os
import re

from lib import lab
from lib.ktap import defer

TRACING = "/sys/kernel/tracing"


def _define(line):
    with open(os.open(f"{TRACING}/kprobe_events", os.O_WRONLY | os.O_APPEND), "w") as file:
        file.write(line)


def calls(function, fetches=""):
    """Trace a function until the case ends. Return a way to get a line for each call so far."""
    _define(f"p:lab/{function} {function} {fetches}")
    defer(_define, f"-:lab/{function}")
    lab.write(f"{TRACING}/trace", "")
    lab.write(f"{TRACING}/events/lab/{function}/enable", "1")
    defer(lab.write, f"{TRACING}/events/lab/{function}/enable", "0")
    return lambda: [line for line in lab.read(f"{TRACING}/trace").splitlines() if function in line]


def seconds(line):
    """Return when the call on a line was made."""
    return float(re.search(r" (\d+\.\d+): ", line)[1])
