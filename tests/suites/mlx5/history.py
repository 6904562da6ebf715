# SPDX-License-Identifier: GPL-2.0
"""The cases of selftests/history that any device can run, and those that need the model."""

import errno
import importlib

import model
import records
from connection import End, connect
from lib import explain, lab, rank, snap
from lib.ktap import KernelLog, case, cases, equal, fails, holds, wait_for
from pyverbs.cq import CQ
from pyverbs.device import Context

rank.NEAR, rank.FAR = model.CARDS
for name in ("refusals", "hangs", "exits", "open_mpi"):
    importlib.import_module(f"selftests.history.{name}")

# About 4 s.
SLOW_TIMEOUT = 20
TIMEOUTS = "/sys/class/infiniband/mlx5_0/ports/1/hw_counters/local_ack_timeout_err"


def create_cq_as_user(_, memlock):
    context = Context(name=rank.NEAR)
    rank.become_user(memlock)
    CQ(context, 255)


@cases({"buffer": (4096, 16384), "doorbell": (16384, 4096)})
def memlock_that_refuses_a_cq(_, memlock, needed):
    fails(errno.ENOMEM, rank.Rank(None).do, create_cq_as_user, memlock)
    explain.only("memlock_exceeded")
    (note,) = explain.notes("refusal")
    holds(note, verb="create_cq", not_pinned=needed)


@case
def loss_that_a_job_survives():
    snap.set_parameter("counters_ms", 200)
    before = model.commands("mlx5_0")["QUERY_Q_COUNTER"]
    wait_for(lambda: model.commands("mlx5_0")["QUERY_Q_COUNTER"] > before + 1)
    near = End("mlx5_0")
    ends = [connect(SLOW_TIMEOUT, End("mlx5_0", beside=near))[0] for _ in range(10)]
    model.inject("drop mlx5_0 on", "drop mlx5_0 off")
    before = int(lab.read(TIMEOUTS))
    for end in ends:
        end.post(records.WRITE)
    wait_for(lambda: int(lab.read(TIMEOUTS)) >= before + len(ends))
    model.control("drop mlx5_0 off")
    equal([near.completion().status for _ in ends], [0] * len(ends))
    total = int(lab.read(TIMEOUTS)) - before
    explain.await_text(explain.HISTORY, f"total={total} ")
    explain.only("packet_loss", f"local_ack_timeout_err rose by {total} ", "mlx5_0 port 1")


@case
def cut_cable_comes_before_the_failure():
    client, _ = rank.pair()
    model.inject("cable cut", "cable connect")
    equal(client.write(), 12)
    found = explain.causes("port_down", "port_down", "retry_exceeded")
    equal(list(explain.seen(found[2])), ["link_down"])
    assert "port 1 is down" in lab.run("rdmadiag doctor", status=1)


@case
def peer_that_ends_once_the_retries_are_over_is_not_their_cause():
    """With no sweep, the error is found only after that."""
    snap.set_parameter("sweep_ms", 0)
    client, server = rank.pair(timeout=SLOW_TIMEOUT, retry_cnt=0)
    model.inject("drop mlx5_0 on", "drop mlx5_0 off")
    equal((client.write(), server.exit(0), client.exit(1)), (12, 0, 1))
    equal(explain.seen(explain.only("retry_exceeded")), {})


@cases({"write": ("access_violation",), "send": ("local_protection_error",)})
def race_at_teardown(request, cause):
    model.inject("drop mlx5_1 on", "drop mlx5_1 off")
    rank.Rank(rank.FAR).tear_down_under(request)
    (refusal,) = snap.records(f"--device {rank.FAR}")
    holds(refusal, cause=cause, teardown_race=True)
    equal((explain.findings(), explain.alarming()), ([], []))


@case
def counters_are_not_read_from_dead_firmware():
    snap.set_parameter("counters_ms", 0)
    log = KernelLog()
    model.inject("firmware mlx5_0 dead", "firmware mlx5_0 ok")
    wait_for(lambda: "health compromised" in log.read(), 30)
    before = {card: model.commands(card) for card in model.CARDS}
    snap.set_parameter("counters_ms", 100)
    wait_for(lambda: (model.commands("mlx5_1") - before["mlx5_1"])["QUERY_Q_COUNTER"] > 15)
    equal(model.commands("mlx5_0"), before["mlx5_0"])


@case
def doctor_passes_the_cards():
    found = {one["detail"]: one for one in lab.rdmadiag("doctor")}
    holds(found["mlx5_0 is recorded by the mlx5 back end."], status="ok")
    holds(found["mlx5_1 port 1 is active at 100 Gb/sec (4X EDR)."], status="ok")
