#!/usr/bin/python3 -uB
# SPDX-License-Identifier: GPL-2.0
"""Run the cases of the ConnectX model and of the mlx5 back end, all in one boot.

usage: guest.py RDMA-CORE-FOLDER [CASE]...
"""

import importlib
import sys

from lib import ktap, lab, ring, snap

folder = sys.argv.pop(1)
sys.path += [folder, f"{folder}/tests"]
for name in (
    "programs",
    "ucx",
    "traffic",
    "errors",
    "rdma_core",
    "owners",
    "rings",
    "kinds",
    "tool",
    "history",
    "harmless",
    "partitions",
    "controls",
):
    importlib.import_module(name)


def before_each():
    snap.clear()
    ring.clear()


ktap.main(lab.loaded("ib_qpsnap"), lab.loaded("sdpprf"), before_each=before_each)
