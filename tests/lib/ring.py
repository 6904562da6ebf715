# SPDX-License-Identifier: GPL-2.0
"""sdpprf's files."""

import collections
import os
import re

from lib import lab
from lib.ktap import defer, equal

RING = "/proc/net/sdpprf"
STATS = "/proc/net/sdpprf_stats"
QUERY = "/proc/net/sdpprf_query"
CONTROL = "/proc/net/sdpprf_control"
SDPSTATS = "/proc/net/sdpstats"
EMPTY = "No performance logs\n"
CPUS = sorted(os.sched_getaffinity(0))

SDP_FORMAT = "%-6d: [%5d.%06d] %-50s - [%d %d:%d] skb: %s %s:%d"
LINE = re.compile(
    r"(\d+) *: \[ *(\d+)\.(\d{6})\] (.*\S|) * - \[(\d+) (-?\d+):(-?\d+)\] "
    r"skb: ([0-9a-f]{16}) (\w+):(\d+)"
)
Line = collections.namedtuple("Line", "index time message pid ports handle function")

# A storm's IDs are the CPU, one of four contexts, and a sequence number.
CONTEXTS, SEQUENCE_BITS = 4, 20
STORM_SOURCES = [cpu * CONTEXTS + context for cpu in CPUS for context in range(CONTEXTS)]


def parse(text):
    """Return the lines of a listing, having checked their format, numbering and order."""
    lines = []
    for line in [] if text == EMPTY else text.splitlines():
        match = LINE.fullmatch(line)
        assert match, line
        index, seconds, micros, message, pid, local, remote, handle, function, site = match.groups()
        index, time, ports = int(index), (int(seconds), int(micros)), (int(local), int(remote))
        values = (index, *time, message, int(pid), *ports, handle, function, int(site))
        equal(line, SDP_FORMAT % values)
        assert not lines or (index == lines[-1].index + 1 and time >= lines[-1].time), line
        lines.append(Line(index, time, message, int(pid), ports, handle, function))
    return lines


def lines():
    return parse(lab.read(RING))


def query(words):
    """Return the fields of an answer's first line, and its other lines."""
    with open(QUERY, "r+b", buffering=0) as file:
        file.write(words.encode())
        head, *rest = file.readall().decode().splitlines()
    return lab.fields(head), rest


def nanoseconds(line):
    """Return the time of a line that has nine decimals."""
    return int("".join(re.match(r"\d+ *: \[ *(\d+)\.(\d{9})\] ", line).groups()))


def messages():
    return [line.message for line in lines()]


def story(device, qpn):
    """Return the messages about one QP."""
    prefix = f"{device} qp {qpn} "
    return [text.removeprefix(prefix) for text in messages() if text.startswith(prefix)]


def in_order(seen, *starts):
    rest = iter(seen)
    assert all(any(text.startswith(start) for text in rest) for start in starts), (starts, seen)


def stats():
    return lab.fields(lab.read(STATS))


def clear():
    lab.write(RING, "\n")


def switch(words):
    """Set switches until the case ends."""
    defer(lab.write, CONTROL, lab.read(CONTROL))
    lab.write(CONTROL, words)


def counters():
    """Return sdpstats as a dict. A histogram is a dict too, from each bucket's range."""
    found = {"send_bytes": {}, "completion_ns": {}}
    for row in map(lab.fields, lab.read(SDPSTATS).splitlines()):
        if "histogram" in row:
            found[row["histogram"]][row["min"], row["max"]] = row["count"]
        else:
            found[row.get("event") or row.get("site") or row["loss"]] = row["count"]
    return found


def reset():
    clear()
    lab.write(SDPSTATS, "\n")
