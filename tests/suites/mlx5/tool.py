# SPDX-License-Identifier: GPL-2.0
"""rdmadiag selftest on the model."""

from lib import lab, selftest, snap
from lib.ktap import case


@case
def selftest_passes():
    selftest.passes("mlx5_0")


@case
def selftest_fails_when_records_come_late():
    snap.set_parameter("sweep_ms", 0)
    table = lab.run("rdmadiag selftest mlx5_1", status=1)
    row = "peer-gone stay requester RETRY_EXC_ERR 0x81 retry_exceeded mismatch; in_time is false,"
    assert row in " ".join(table.split()), table
