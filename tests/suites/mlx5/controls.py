# SPDX-License-Identifier: GPL-2.0
"""What a test can do to the cable and the firmware, as an application then sees it."""

import os
import time

import model
from connection import LONG_TIMEOUT, connect
from lib import ktap, lab
from lib.ktap import case, cases, equal, wait_for
from pyverbs import enums as e

WRITE = e.IBV_WR_RDMA_WRITE


def traffic_flows():
    near, far = connect()
    near.fill(b"crossing")
    equal(near.attempt(WRITE), 0)
    equal(far.mr.read(8, 0), b"crossing")


@case
def cut_cable_takes_both_ports_down():
    near, far = connect()
    model.inject("cable cut", "cable connect")
    for end in near, far:
        end.await_event(e.IBV_EVENT_PORT_ERR)
        equal(end.context.query_port(1).state, e.IBV_PORT_DOWN)
    near.post(WRITE)
    failure = near.completion()
    equal((failure.status, failure.vendor_err), (e.IBV_WC_RETRY_EXC_ERR, 0x81))

    model.control("cable connect")
    for end in near, far:
        end.await_event(e.IBV_EVENT_PORT_ACTIVE)
    traffic_flows()


@cases({"mlx5_0": (b"original",), "mlx5_1": (b"crossing",)})
def drop_loses_one_direction(card, outcome):
    near, far = connect()
    near.fill(b"crossing")
    far.fill(b"original")
    model.inject(f"drop {card} on", f"drop {card} off")
    equal(near.attempt(WRITE), e.IBV_WC_RETRY_EXC_ERR)
    equal(far.mr.read(8, 0), outcome)
    equal(far.context.query_port(1).state, e.IBV_PORT_ACTIVE)


@case
def request_whose_answer_was_lost_is_executed_once():
    near, far = connect(LONG_TIMEOUT + 1)
    far.fill(bytes(8))
    model.inject("drop mlx5_1 on", "drop mlx5_1 off")
    near.post(e.IBV_WR_ATOMIC_FETCH_AND_ADD, operands=(1,))
    wait_for(far.word)
    equal(near.cq.poll(), (0, []))
    model.control("drop mlx5_1 off")
    equal((near.completion().status, near.word(), far.word()), (0, 0, 1))


@case
def commands_are_counted_for_each_card():
    with lab.reloaded("ib_qpsnap", "counters_ms=0"):
        near, _ = connect()
        before = {card: model.commands(card) for card in model.CARDS}
        equal(near.attempt(WRITE), 0)
        for _ in range(3):
            near.qp.query(e.IBV_QP_STATE)
        near.qp.close()
        made = model.commands("mlx5_0") - before["mlx5_0"]
        equal(made, {"QUERY_QP": 3, "2RST_QP": 1, "DESTROY_QP": 1})
        equal(model.commands("mlx5_1"), before["mlx5_1"])


@case
def slow_firmware_delays_a_command():
    near, _ = connect()
    model.inject("firmware mlx5_0 slow 1500", "firmware mlx5_0 ok")
    start = time.monotonic()
    equal(near.qp.query(e.IBV_QP_STATE)[0].qp_state, e.IBV_QPS_RTS)
    assert time.monotonic() - start >= 1.5


@case
def dead_firmware_holds_commands_and_not_traffic():
    near, _ = connect()
    log, before = ktap.KernelLog(), model.commands("mlx5_0")
    model.inject("firmware mlx5_0 dead", "firmware mlx5_0 ok")
    query = lab.start("cat /sys/class/infiniband/mlx5_0/ports/1/rate")
    wait_for(lambda: model.commands("mlx5_0") != before)
    wait_for(lambda: "health compromised" in log.read(), 30)
    equal(near.attempt(WRITE), 0)
    equal(query.poll(), None)
    model.control("firmware mlx5_0 ok")
    equal(query.communicate()[0], "100 Gb/sec (4X EDR)\n")


@cases(
    {
        "nothing": ("", "expected: cable"),
        "verb": ("cable chew", "expected: cable"),
        "card": ("drop mlx5_2 on", "neither mlx5_0 nor mlx5_1"),
        "delay": ("firmware mlx5_0 slow -1", "not a number of milliseconds"),
        "length": ("x" * 5000, "longer than 256 bytes"),
    }
)
def bad_control_is_refused(_, command, complaint):
    result = lab.attempt(f"lab-mlx5 {command}")
    assert result.returncode == 2 and complaint in result.stderr, result
    assert model.commands("mlx5_0")["INIT_HCA"]


@case
def driver_recovers_from_a_crash():
    near, _ = connect()
    log = ktap.KernelLog()
    model.control("firmware mlx5_0 crash")
    near.await_event(e.IBV_EVENT_DEVICE_FATAL)
    wait_for(lambda: "health recovery succeeded" in log.read(), 120)
    traffic_flows()


@case
def driver_unloads_and_loads_again():
    before = model.commands("mlx5_1")
    lab.run("rmmod mlx5_ib mlx5_core")
    assert not os.path.exists("/sys/class/infiniband/mlx5_1")
    equal((model.commands("mlx5_1") - before)["TEARDOWN_HCA"], 1)
    lab.load("mlx5_ib")
    traffic_flows()
