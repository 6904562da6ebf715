# SPDX-License-Identifier: GPL-2.0
"""A job of Open MPI over UCX, whose ranks use the two devices in turn."""

import os

from lib import lab, rank
from lib.ktap import defer, wait_for

OPTIONS = (
    "--allow-run-as-root --oversubscribe --bind-to none --mca pml ucx --mca pml_ucx_tls any "
    "--mca pml_ucx_devices any --mca btl self --mca osc ^ucx --mca mpi_yield_when_idle 1"
)
COMMON = {"UCX_MODULES": "ib,mlx5", "UCX_HANDLE_ERRORS": "none"}
# On rxe, 7 retries never run out.
ON_RXE = {
    "UCX_TLS": "rc",
    "UCX_IB_GID_INDEX": "1",
    "UCX_UD_VERBS_ETH_DGID_CHECK": "n",
    "UCX_RC_VERBS_RETRY_COUNT": "3",
}
ON_MLX5 = {"UCX_TLS": "rc_x"}
FOR_EVER = 10**9


def start(rounds=FOR_EVER, ranks=3):
    """Return mpirun and the ID of each rank's process, once they are connected."""
    settings = os.environ | COMMON | (ON_RXE if rank.on_roce() else ON_MLX5)
    group = rank.cgroup("mpi")
    launcher = lab.start(
        f"mpirun {OPTIONS} -n {ranks} mpi-ring {rounds} {rank.NEAR}:1 {rank.FAR}:1",
        env=settings,
        preexec_fn=lambda: lab.write(f"{group}/cgroup.procs", "0"),
    )
    defer(end, group)
    pids = {}
    while len(pids) < ranks:
        line = launcher.stdout.readline()
        assert line[:1].isdigit(), (line, launcher.poll(), launcher.stderr.read())
        number, pid = map(int, line.split())
        pids[number] = pid
    return launcher, pids


def end(group):
    lab.write(f"{group}/cgroup.kill", "1")
    wait_for(lambda: "populated 0" in lab.read(f"{group}/cgroup.events"), 60)
