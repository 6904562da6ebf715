#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Errors in the arrays that the core polls into: each is put down to its own QP, or to none."""

from lib import ktap, lab, snap
from lib.ktap import ABSENT, case, cases, defer, equal, holds
from lib.lab import testdev

LOCAL_PROTECTION, RETRY_EXCEEDED = 4, 12
POOLS = {"softirq": ("pool", "pool-wq"), "workqueue": ("pool-wq", "pool")}


def kernel_qp(kind):
    qpn = testdev(f"create {kind}")
    defer(testdev, f"destroy {qpn}")
    return qpn


def errors():
    return [(record["qpn"], record["first_error"]["status"]) for record in snap.records()]


@cases(POOLS)
def logged_error_is_recorded_at_once(_, pool, __):
    kernel_qp(pool)
    qpn = kernel_qp(pool)
    testdev(f"complete {qpn} {RETRY_EXCEEDED} logged")
    record = snap.only()
    holds(record, qpn=qpn, trigger="completion", cause="retry_exceeded", asked=ABSENT)
    holds(record["first_error"], status=RETRY_EXCEEDED, vendor_error=0x81)


@cases(POOLS)
def old_error_on_another_cq_is_not_blamed(_, pool, other_pool):
    healthy, failing = kernel_qp(other_pool), kernel_qp(pool)
    testdev(f"old-error {healthy} {failing} {RETRY_EXCEEDED}")
    testdev(f"complete {failing} {LOCAL_PROTECTION} logged")
    testdev(f"drain {healthy}")
    equal(errors(), [(failing, LOCAL_PROTECTION)])


def half_written_slot():
    """Return a QP that has failed, and a healthy one that a poll has paired with its error."""
    failed, healthy = kernel_qp("pool-wq"), kernel_qp("pool-wq")
    testdev(f"complete {failed} {RETRY_EXCEEDED} logged")
    testdev(f"stall-poll {healthy}")
    defer(testdev, f"resume-poll {healthy}")
    return failed, healthy


@case
def half_written_slot_is_not_believed_at_a_modify():
    failed, healthy = half_written_slot()
    testdev(f"modify {healthy} err")
    equal(errors(), [(failed, RETRY_EXCEEDED)])


@case
def half_written_slot_is_not_believed_when_another_user_logs():
    failed, _ = half_written_slot()
    other = kernel_qp("pool")
    testdev(f"complete {other} {LOCAL_PROTECTION} logged")
    equal(errors(), [(failed, RETRY_EXCEEDED), (other, LOCAL_PROTECTION)])


@cases(POOLS)
def slot_is_not_read_while_the_driver_logs(_, pool, __):
    """As mlx5 does, the device names the status before it writes the rest."""
    qpn = kernel_qp(pool)
    testdev(f"complete {qpn} {RETRY_EXCEEDED} 0")
    equal(errors(), [])
    testdev(f"modify {qpn} err")
    holds(snap.only()["first_error"], status=RETRY_EXCEEDED, vendor_error=0x81)


ktap.main(lab.loaded("ib_testdev"), lab.loaded("ib_qpsnap"), before_each=snap.clear)
