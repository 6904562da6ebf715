#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The irdma back end. The real driver's functions take events that ib_testdev makes up."""

from lib import drivers, ktap, lab, snap
from lib.drivers import QP_ACCESS_ERR, kernel_qp, user_qp
from lib.ktap import ABSENT, case, cases, equal, holds
from lib.lab import testdev

# From the driver's headers.
BAD_PD, REMOTE_ACCESS, TOO_LONG, CATASTROPHIC = 0x105, 0x20D, 0x303, 0x700
CLOSE_COMPLETE, RESET, FIN, TERMINATE, RETRIES, RNRS = 0x501, 0x502, 0x503, 0x509, 0x50A, 0x50F


@case
def probes_are_on_the_real_driver():
    holds(snap.status("testdev0"), backend="irdma")
    wanted = {"irdma_cm_disconn", "irdma_terminate_connection", "irdma_terminate_received"}
    equal(snap.probed("irdma"), wanted)


@cases(
    {
        "retries": (f"{RETRIES} sq", "LLP_TOO_MANY_RETRIES", "requester", "retry_exceeded"),
        "rnr": (f"{RNRS} sq", "LLP_TOO_MANY_RNRS", "requester", "rnr_retry_exceeded"),
        "own key": (f"{BAD_PD} sq", "AMP_BAD_PD", "requester", "local_protection_error"),
        "key of a receive": (f"{BAD_PD} rq", "AMP_BAD_PD", "responder", "local_protection_error"),
        "key of either end": (BAD_PD, "AMP_BAD_PD", "device", "device_error"),
        "catastrophe": (CATASTROPHIC, "LCE_QP_CATASTROPHIC", "device", "device_error"),
        "unknown": (0x7FF, ABSENT, "device", "device_error"),
    }
)
def roce(_, event, reason, site, cause):
    testdev(f"ae {kernel_qp()} {event}")
    record = snap.only()
    holds(record, cause=cause, backend="irdma")
    holds(record["failure"], site=site, reason=reason)


@case
def refusal_by_the_peer_is_not_ours():
    qp = user_qp()
    testdev(f"ae {qp.qpn} {REMOTE_ACCESS} sq")
    equal(qp.events(), [QP_ACCESS_ERR])
    record = snap.only()
    holds(record, cause="remote_access_error", user=True)
    holds(record["first_error"], status=10, wr_id=None)


@case
def what_the_query_does_not_report_is_as_it_was_given():
    record = lab.rdmadiag(f"snap take testdev0 {user_qp().qpn}")
    holds(record["attributes"], queried=True, timeout=14, pkey_index=0)
    holds(record["attributes"], sq_psn=ABSENT, rq_psn=ABSENT)
    holds(record["path"], dlid=9)
    assert "PSN" not in lab.run(f"rdmadiag snap show {record['id']}")


@case
def iwarp():
    drivers.pose_for_now("irdma", "iwarp=1")
    for event in (FIN, CLOSE_COMPLETE):
        testdev(f"ae {kernel_qp()} {event}")
    equal(snap.records(), [])
    for event, cause in {
        RESET: "connection_lost",
        RETRIES: "connection_lost",
        TERMINATE: "peer_terminated",
        TOO_LONG: "receive_too_small",
    }.items():
        snap.clear()
        testdev(f"ae {kernel_qp()} {event}")
        record = snap.only()
        holds(record, cause=cause, iwarp=True)
        holds(record["failure"], reason_code=event)
    # Its state does not follow an error.
    equal(drivers.count("queries"), 0)


@case
def another_layout_is_left_alone_and_its_event_names_no_side():
    drivers.pose_for_now("irdma", "padding=64")
    holds(snap.status("testdev0"), backend="mismatch")
    testdev(f"ae {kernel_qp()} {REMOTE_ACCESS} sq")
    holds(snap.only(), cause="error_state", failure=ABSENT)


ktap.main(drivers.posing_as("irdma"), lab.loaded("ib_qpsnap"), before_each=snap.clear)
