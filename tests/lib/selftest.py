# SPDX-License-Identifier: GPL-2.0
"""Running rdmadiag selftest."""

import json

from lib import lab, snap
from lib.ktap import equal, holds


def passes(device):
    """Check that every row matches, and that nothing takes its records for trouble."""
    report = lab.attempt(f"rdmadiag selftest --json {device}")
    assert report.returncode == 0, report
    report = json.loads(report.stdout)
    holds(report, matched=len(report["rows"]), mismatched=0, untested=0)
    recorded = [row["record"] for row in report["rows"] if row["record"]]
    equal(sorted(recorded), sorted(record["id"] for record in snap.records()))
    assert len(recorded) >= 30, report

    counted = [line for line in lab.run("rdmadiag metrics").splitlines() if "cause=" in line]
    assert counted and all('probe="true"' in line for line in counted), counted
    lab.bare_report("/tmp/selftest.tar.gz")
    equal(lab.rdmadiag("explain /tmp/selftest.tar.gz")["findings"], [])
