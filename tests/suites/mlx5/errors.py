# SPDX-License-Identifier: GPL-2.0
"""The faults of rdma-fault: what the specification has an application see, and their records."""

import records
from lib import lab, snap
from lib.ktap import case, cases, equal, holds

LENGTH, PROTECTION, FLUSHED = 1, 4, 5
INVALID, ACCESS, OPERATION, RETRIES, RNR_RETRIES = 9, 10, 11, 12, 13


def failed(status=None, *events, state="ERR"):
    return {"state": state, "status": status, "events": sorted(events)}


WELL = failed(state="RTS")
LAST_WQE = "QP_LAST_WQE_REACHED"

# What the requester and the responder see, and the arguments of rdma-fault that must lead to it.
OUTCOMES = [
    (WELL, WELL, "healthy, --srq healthy, uc-bad-rkey-imm"),
    (failed(FLUSHED), failed(FLUSHED), "app-error"),
    (failed(RETRIES), failed(state="DESTROYED"), "peer-gone"),
    (WELL, failed(state="DESTROYED"), "silent-hang"),
    (failed(RNR_RETRIES), WELL, "rnr, --srq rnr"),
    (WELL, WELL, "rnr-hang"),
    (
        failed(PROTECTION),
        WELL,
        "bad-lkey, stale-lkey, lkey-wrong-pd, dereg-lkey, lkey-out-of-bounds, read-bad-lkey",
    ),
    (failed(PROTECTION, state="SQE"), WELL, "uc-bad-lkey, ud-bad-lkey"),
    (
        failed(ACCESS),
        failed(None, "QP_ACCESS_ERR"),
        (
            "bad-rkey, stale-rkey, dereg-rkey, rkey-wrong-pd, rkey-no-access, read-no-access, "
            "rkey-out-of-bounds, inline-bad-rkey, late-posts, fail-twice"
        ),
    ),
    (failed(ACCESS), failed(FLUSHED, "QP_ACCESS_ERR"), "write-imm-bad-rkey"),
    (failed(ACCESS), failed(None, "QP_ACCESS_ERR", LAST_WQE), "--srq bad-rkey"),
    (
        failed(INVALID),
        failed(None, "QP_REQ_ERR"),
        "qp-no-access, no-responder-resources, misaligned-atomic, mtu-larger, mtu-smaller",
    ),
    (failed(INVALID), failed(LENGTH), "recv-too-small, long-recv-too-small"),
    (failed(INVALID), failed(LENGTH, LAST_WQE), "--srq recv-too-small"),
    (
        failed(OPERATION),
        failed(PROTECTION),
        (
            "recv-bad-lkey, recv-stale-lkey, recv-dereg-lkey, recv-wrong-pd, recv-no-access, "
            "recv-out-of-bounds"
        ),
    ),
    (WELL, failed(LENGTH), "uc-recv-too-small, ud-recv-too-small"),
    (WELL, failed(PROTECTION), "ud-recv-bad-lkey"),
    (failed(None, "CQ_ERR", "QP_FATAL"), WELL, "cq-overrun"),
    (failed(OPERATION), failed(None, "CQ_ERR", "QP_FATAL"), "recv-cq-overrun"),
]


@cases({name: ends for *ends, names in OUTCOMES for name in names.split(", ")})
def fault(arguments, *expected):
    seen = lab.fault(f"--mlx5 {arguments}")
    for end, outcome in zip((seen["requester"], seen["responder"]), expected, strict=True):
        first = end["first"] or {}
        equal(failed(first.get("status"), *end["events"], state=end["state"]), outcome)
        if first and end["request"]:
            equal(first["wr_id"], end["request"]["wr_id"])
    records.match_fault(seen)


@case
def requests_behind_a_failed_one_are_flushed():
    seen = lab.fault("--mlx5 peer-gone")
    holds(seen["requester"], succeeded=0, failed=1, flushed=seen["writes"] - 1)
    holds(snap.only()["sq"], outstanding=seen["writes"])
