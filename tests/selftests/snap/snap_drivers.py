#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The drivers that have no back end, as ib_testdev poses as each."""

import threading

from lib import drivers, ktap, lab, snap
from lib.drivers import DEVICE_FATAL, QP_ACCESS_ERR, QP_FATAL, kernel_qp, pose_for_now, user_qp
from lib.ktap import ABSENT, case, cases, defer, equal, holds, wait_for
from lib.lab import testdev
from lib.uverbs import State

RETRY_EXCEEDED, GENERAL_ERROR = 12, 21


def queries_of(function):
    before = drivers.count("queries")
    result = function()
    return drivers.count("queries") - before, result


@cases(
    # The cause of a QP_ACCESS_ERR; the queries of a live QP and of a destroy; the PSNs told.
    {
        "unknown": ("access_violation", 1, 1, ""),
        "cxgb4": ("error_state", 1, 1, ""),
        "efa": ("access_violation", 1, 1, "sq_psn"),
        "erdma": ("error_state", 1, 1, "sq_psn rq_psn"),
        "hfi1": ("access_violation", 1, 1, "rq_psn"),
        "hns": ("access_violation", 0, 1, None),
        "ionic": ("access_violation", 0, 0, None),
        "mana": ("error_state", 0, 0, None),
        "mlx4": ("access_violation", 1, 1, "sq_psn rq_psn"),
        "ocrdma": ("access_violation", 0, 1, None),
        "qedr": ("access_violation", 0, 1, None),
    }
)
def events_and_queries(driver, cause, live, at_destroy, psns):
    pose_for_now(driver)
    qp = user_qp()
    made, record = queries_of(lambda: lab.rdmadiag(f"snap take testdev0 {qp.qpn}"))
    equal((made, record["attributes"]["queried"]), (live, live == 1))
    if live:
        equal([key for key in ("sq_psn", "rq_psn") if key in record["attributes"]], psns.split())
    else:
        snap.says(record, "was last moved to RTS")
    equal(queries_of(qp.destroy)[0], at_destroy)

    snap.clear()
    testdev(f"event {kernel_qp()} {QP_ACCESS_ERR}")
    holds(snap.only(), cause=cause, dest_qpn=0x77)


@case
def mlx4_is_not_asked_about_a_live_datagram_qp():
    """It would learn of SQE, and take another way back to RTS."""
    pose_for_now("mlx4")
    qpn = kernel_qp("ud")
    equal(queries_of(lambda: lab.rdmadiag(f"snap take testdev0 {qpn}"))[0], 0)


@case
def cxgb4_fails_one_qp_with_an_event_of_the_device():
    pose_for_now("cxgb4")
    qpn, _ = kernel_qp(), kernel_qp()
    testdev(f"event {qpn} {DEVICE_FATAL}")
    holds(snap.only(), qpn=qpn, cause="error_state")


@case
def qedr_raises_srq_err_for_an_empty_srq():
    pose_for_now("qedr")
    qp = user_qp(srq=True)
    testdev(f"srq-event {qp.qpn}")
    qp.close()
    equal(snap.records(), [])


@case
def qedr_on_iwarp_is_queried_and_names_no_side():
    pose_for_now("qedr", "iwarp=1")
    qpn = kernel_qp()
    equal(queries_of(lambda: lab.rdmadiag(f"snap take testdev0 {qpn}"))[0], 1)
    snap.clear()
    testdev(f"event {qpn} {QP_ACCESS_ERR}")
    holds(snap.only(), cause="error_state")


@cases(
    {
        "mlx4": (RETRY_EXCEEDED, 0x81),
        "mana": (GENERAL_ERROR, 0x81),
        "ocrdma": (RETRY_EXCEEDED, ABSENT),
    }
)
def completion_is_believed_as_far_as_it_is_written(driver, status, vendor_error):
    pose_for_now(driver)
    testdev(f"complete {kernel_qp('pool')} {RETRY_EXCEEDED} logged")
    holds(snap.only()["first_error"], status=status, vendor_error=vendor_error)


@cases({"mlx4": ([GENERAL_ERROR],), "hfi1": ([GENERAL_ERROR, RETRY_EXCEEDED],)})
def general_error_uses_up_the_record_unless_it_is_survived(driver, statuses):
    pose_for_now(driver)
    qpn = kernel_qp("pool")
    for status in (GENERAL_ERROR, RETRY_EXCEEDED):
        testdev(f"complete {qpn} {status} logged")
        records = snap.records()
    equal([record["first_error"]["status"] for record in records], statuses)


@case
def close_by_the_library_of_hns_may_be_a_failure():
    pose_for_now("hns")
    defer(lab.run, "rdmadiag snap level 1")
    for level in (1, 2):
        lab.run(f"rdmadiag snap level {level}")
        qp = user_qp()
        qp.modify(State.ERR)
        qp.destroy()
    holds(snap.status("testdev0"), unchecked=2)
    holds(snap.only(), cause="closed_or_failed")


@case
def hung_firmware_holds_only_the_qp_that_it_was_asked_about():
    pose_for_now("unknown")
    first, failing, idle = kernel_qp(), kernel_qp(), [user_qp() for _ in range(3)]
    revive = drivers.hang("hang_queries")
    testdev(f"event {first} {QP_FATAL}")
    wait_for(lambda: drivers.count("waiting"))

    testdev(f"event {failing} {QP_FATAL}")
    others = threading.Thread(
        target=lambda: [testdev(f"destroy {failing}"), *(qp.destroy() for qp in idle)]
    )
    others.start()
    defer(others.join)
    defer(revive)
    wait_for(lambda: not others.is_alive())
    equal((drivers.count("waiting"), drivers.count("queries")), (1, 1))

    revive()
    wait_for(lambda: snap.count() == 2)
    equal(
        {(r["qpn"], r["cause"]) for r in snap.records()},
        {(first, "qp_fatal"), (failing, "qp_fatal")},
    )
    holds(snap.status("testdev0"), unchecked=3)
    # It has timed out, so it is left in peace for a while.
    record = lab.rdmadiag(f"snap take testdev0 {kernel_qp()}")
    holds(record["attributes"], queried=False, context=ABSENT)
    equal(drivers.count("queries"), 1)


lab.unload("ib_testdev")
ktap.main(lab.loaded("ib_qpsnap"), before_each=snap.clear)
