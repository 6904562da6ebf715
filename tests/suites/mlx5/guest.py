#!/usr/bin/python3 -uB
# SPDX-License-Identifier: GPL-2.0
"""Run the cases of the ConnectX model, all in one boot.

usage: guest.py RDMA-CORE-FOLDER [CASE]...
"""

import importlib
import sys

from lib import ktap

folder = sys.argv.pop(1)
sys.path += [folder, f"{folder}/tests"]
for name in ("programs", "ucx", "traffic", "errors", "rdma_core", "controls"):
    importlib.import_module(name)
ktap.main()
