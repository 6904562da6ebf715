#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Compare the console of boot.py's second panic with what the modules showed just before.

usage: console.py RDMADIAG FOLDER
"""

import json
import re
import sys

from lib import lab, ring
from lib.ktap import equal

SAME = ("id", "device", "qpn", "cause", "peer_id", "time_ns")
SECRET = re.compile(r"wr_id|addr|psn|context|offset|0x[0-9a-f]{6}|ffff[0-9a-f]{12}")

tool, folder = sys.argv[1:]
before, console = json.loads(lab.read(f"{folder}/second.json")), lab.read(f"{folder}/console")
after = json.loads(lab.run([tool, "snap", "list", "--json", "--file", f"{folder}/console"]))
assert len({record["cause"] for record in after}) >= 10, after
equal(
    *([[record[key] for key in SAME] for record in found] for found in (after, before["records"]))
)

for line in re.findall(r"\] ib_qpsnap: (.*)", console):
    assert not SECRET.search(line), line
events = ring.parse("\n".join(re.findall(r"\] sdpprf: (\d.*)", console)))
equal(len(events), 64)
messages = [event.message for event in events]
ring.in_order(before["events"], *messages)
equal(messages[-32:], before["events"][-32:])
