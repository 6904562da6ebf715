#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""One boot of a host that keeps its snapshots in the current folder. It ends with no shutdown.

usage: boot.py CASE CAUSE...

Breaks a connection by that case of rdma-fault, and expects these causes on disk.
"""

import os
import sys

from lib import lab, snap
from lib.ktap import equal, wait_for
from lib.systemd import SNAPSHOTS, Systemd

fault, *causes = sys.argv[1:]
systemd = Systemd(os.getcwd())
systemd.wait()
systemd.ctl(f"start {SNAPSHOTS}")
wait_for(lambda: os.path.exists(snap.FILE))
lab.fault(fault)


def saved():
    return lab.rdmadiag(f"snap list --file {systemd.file}") if os.path.exists(systemd.file) else []


wait_for(lambda: len(saved()) >= len(causes), 60)
# Each boot numbers its records from 1.
equal([(record["id"], record["cause"]) for record in saved()], [(1, cause) for cause in causes])
