#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Open MPI over UCX: whole, with a rank killed, and with one stopped. mlx5 runs these too."""

import os
import signal

from lib import explain, ktap, mpi
from lib.ktap import case, equal, holds


@case
def healthy_mpi_job_is_no_finding():
    launcher, _ = mpi.start(rounds=20)
    equal(launcher.wait(), 0)
    equal((explain.findings(), explain.alarming()), ([], []))


@case
def killed_rank_went_first():
    launcher, pids = mpi.start()
    os.kill(pids[1], signal.SIGKILL)
    assert launcher.wait() != 0
    first = explain.findings()[0]
    holds(first, cause="process_killed")
    for peer in (0, 2):
        assert f"of mpi-ring (pid {pids[peer]})" in first["explanation"], first
    explain.first_screen(f"mpi-ring (pid {pids[1]}) was killed by SIGKILL")


@case
def stopped_rank_is_named():
    _, pids = mpi.start()
    os.kill(pids[2], signal.SIGSTOP)
    explain.await_text(f"/proc/{pids[2]}/status", "(stopped)")
    holds(explain.findings()[0], cause="process_stopped")
    explain.first_screen(f"mpi-ring (pid {pids[2]}) is stopped", "not being polled")


if __name__ == "__main__":
    ktap.main(*explain.modules(), before_each=explain.clear)
