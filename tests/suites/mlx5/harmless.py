# SPDX-License-Identifier: GPL-2.0
"""The mlx5 back end asks nothing of the firmware, and either module can go at any moment."""

import collections
import contextlib

import devx
import model
import records
from connection import SHORT_TIMEOUT, End, connect
from lib import jobs, ktap, lab, snap
from lib.ktap import case, cases, defer, equal, holds, wait_for
from pyverbs import enums as e
from pyverbs.pyverbs_error import PyverbsRDMAError
from pyverbs.qp import QP, QPCap, QPInitAttr


@contextlib.contextmanager
def without_modules():
    lab.unload("ib_qpsnap")
    try:
        yield
    finally:
        lab.load("ib_qpsnap")


def commands_of(function):
    before = model.commands("mlx5_0")
    function()
    made = model.commands("mlx5_0") - before
    return collections.Counter({name: n for name, n in made.items() if name.endswith(("QP", "CQ"))})


@cases({"healthy": (), "peer-gone": (), "app-error": ()})
def no_firmware_command_for(fault):
    watched = commands_of(lambda: lab.fault(f"--mlx5 {fault}"))
    with without_modules():
        equal(watched, commands_of(lambda: lab.fault(f"--mlx5 {fault}")))
    assert watched["CREATE_QP"], watched


@case
def no_firmware_command_for_qps_on_a_cq_that_laps():
    snap.set_parameter("sweep_ms", 0)
    busy, _ = connect()
    ends = [busy, *(connect(near=End("mlx5_0", beside=busy))[0] for _ in range(2))]
    records.succeed(busy, 100)
    records.succeed(ends[1], 3)
    made = commands_of(lambda: [end.qp.close() for end in ends])
    equal(made, {"2RST_QP": 3, "DESTROY_QP": 3})
    equal(snap.records(), [])


@case
def driver_of_another_layout_is_left_alone():
    log = ktap.KernelLog()
    with without_modules(), lab.loaded("rdmadiag_initiator", "grow=64"), lab.loaded("ib_qpsnap"):
        holds(snap.status("mlx5_0"), backend="mismatch")
        holds(snap.status("mlx5_1"), backend="mlx5")
        assert "mlx5_0: back end off" in log.read()
        lab.fault("--mlx5 peer-gone")
        holds(snap.only(), cause="error_state", trigger="destroy", first_error=None)


@case
def failed_qp_is_queried_on_request():
    snap.set_parameter("contexts", 2)
    near, _ = connect()
    completion = records.fail(near)
    record = snap.only()
    records.match_failed(record, near, completion)
    holds(record["attributes"], queried=True)


@case
def query_does_not_change_the_next_modify():
    """The driver keeps the state that a query finds, and chooses a modify's command by that."""
    snap.set_parameter("contexts", 2)

    def recover(look):
        end = End("mlx5_0")
        cap = QPCap(max_send_wr=8, max_recv_wr=8)
        qp = QP(end.pd, QPInitAttr(e.IBV_QPT_UC, scq=end.cq, rcq=end.cq, cap=cap))
        end.qp, end.qpn = qp, qp.qp_num
        end.connect(End("mlx5_1"), SHORT_TIMEOUT)
        records.fail(end)
        look(end)
        return commands_of(lambda: attempt_move(end, e.IBV_QPS_RTS))

    def attempt_move(end, state):
        with contextlib.suppress(PyverbsRDMAError):
            end.move(state)

    def take(end):
        holds(lab.rdmadiag(f"snap take mlx5_0 {end.qpn}")["attributes"], queried=False)

    watched = recover(take)
    with without_modules():
        equal(watched, recover(lambda _: None))
        assert watched != recover(lambda end: end.qp.query(e.IBV_QP_STATE)), watched


@case
def failure_is_recorded_with_dead_firmware():
    near, _ = connect()
    model.inject("firmware mlx5_0 dead", "firmware mlx5_0 ok")

    def fail():
        completion = records.fail(near)
        records.match_failed(snap.only(), near, completion)

    equal(commands_of(fail), {})


@case
def qp_in_doubt_is_not_queried_once_the_firmware_is_dead():
    near, _ = connect()
    with lab.reloaded("ib_qpsnap", "counters_ms=0"):
        log, before = ktap.KernelLog(), model.commands("mlx5_0")
        model.inject("firmware mlx5_0 dead", "firmware mlx5_0 ok")
        wait_for(lambda: "health compromised" in log.read(), 30)
        record = lab.rdmadiag(f"snap take mlx5_0 {near.qpn}")
        holds(record["attributes"], queried=False)
        equal(model.commands("mlx5_0"), before)


def traffic():
    """Start a stream of writes, and one of failures."""
    options = "-F -D 600 -q 4 -s 64 -t 8 -Q 1"
    server = jobs.serve(f"ib_write_bw -d mlx5_1 {options}")
    faults = "sh -c 'while rdma-fault --mlx5 bad-rkey >/dev/null; do :; done'"
    others = [f"ib_write_bw -d mlx5_0 {options} 127.0.0.1", faults]
    processes = [server, *map(lab.start, others)]
    listing = "rdma resource show qp link mlx5_0/1 state RTS"
    wait_for(lambda: lab.run(listing).count("ib_write_bw") == 4, 60)
    return processes


@case
def module_unloads_under_traffic():
    processes = traffic()
    connect(near=devx.DevxEnd())
    for _ in range(3):
        wait_for(snap.count, 60)
        with without_modules():
            equal([process.poll() for process in processes], [None] * 3)


@case
def driver_unloads_under_traffic():
    traffic()
    wait_for(snap.count, 60)
    defer(lab.load, "mlx5_ib")
    lab.run("rmmod mlx5_ib")
    holds(snap.status("mlx5_0"), present=False)
    lab.load("mlx5_ib")
    snap.clear()
    records.match_fault(lab.fault("--mlx5 peer-gone"))
    equal(snap.count(), 1)
