# SPDX-License-Identifier: GPL-2.0
"""Reporting the checks of a suite that runs on the host."""

import sys
import traceback

from lib.ktap import note


def run(suite, checks):
    """Call each function of a dict, print "ok" or "not ok" with its key, and exit."""
    failed = False
    for name, check in checks.items():
        try:
            check()
        except Exception:  # noqa: BLE001 - whatever it is, it fails this check alone
            note(traceback.format_exc())
            failed = True
            print("not ", end="")
        print(f"ok - {suite}: {name.replace('_', ' ')}")
    sys.exit(failed)
