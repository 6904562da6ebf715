# SPDX-License-Identifier: GPL-2.0
"""Comparing the mlx5 back end's records with what an application saw."""

from lib import snap
from lib.ktap import ABSENT, equal, holds, wait_for
from pyverbs import enums as e

WRITE = e.IBV_WR_RDMA_WRITE
FATAL_EVENTS = {"QP_ACCESS_ERR", "QP_REQ_ERR", "QP_FATAL", "CQ_ERR"}


def _match_end(found, end, seen):
    first, request = end["first"], end["request"]
    failed = first and first["status"] != snap.FLUSH
    events = FATAL_EVENTS & set(end["events"])
    if not (failed or events):
        return equal(found, [])
    twice = seen["case"] == "fail-twice" and end is seen["requester"]
    equal([record["cause"] for record in found[:-1]], ["local_protection_error"] * twice)
    record = found[-1]
    holds(record, user=True, pid=seen["pid"], comm="rdma-fault", port=1, backend="mlx5")
    if "CQ_ERR" in events:
        return holds(record, cause="cq_overrun")
    if record["type"] == "RC":
        holds(record, state="ERR", dest_qpn=end["dest_qpn"])
        holds(record["attributes"], timeout=end["timeout"], mtu=end["mtu"], queried=False)
    holds(record["outcome"], flushed=end["flushed"], unread=ABSENT)
    if not failed:
        equal(({record["outcome"]["event"]}, record["first_error"]), (events, None))
        return None

    error = record["first_error"]
    holds(error, status=first["status"], vendor_err=first["vendor_err"], wr_id=None)
    # Which send overruns the peer's CQ is up to the card.
    if seen["case"] == "recv-cq-overrun":
        return holds(error, opcode="SEND", side="requester")
    receive = request["opcode"] == "RECV"
    holds(error, opcode=request["opcode"], side="responder" if receive else "requester")
    holds(error, length=ABSENT if receive and "srq" in record else request["length"])
    remote = request["opcode"].startswith(("RDMA", "ATOMIC"))
    return holds(error, remote_addr=request["remote_addr"] if remote else ABSENT)


def match_fault(seen):
    """Check that each end of rdma-fault has a true record if it failed, and none if not."""
    found = snap.records()
    ends = [(snap.of(seen[name], found), seen[name]) for name in ("requester", "responder")]
    for own, end in ends:
        _match_end(own, end, seen)
    equal(len(found), sum(len(own) for own, _ in ends))


def fail(end, length=40):
    """Have a write fail with LOC_PROT_ERR, which leaves the peer well. Returns its completion."""
    end.post(WRITE, parts=((end.mr.length - 1, length),))
    completion = end.completion()
    equal((completion.qp_num, completion.status), (end.qpn, e.IBV_WC_LOC_PROT_ERR))
    return completion


def match_failed(record, end, completion, length=40):
    """Check the record of a `fail`."""
    holds(record, device="mlx5_0", qpn=end.qpn, dest_qpn=end.peer.qpn, state="ERR")
    holds(record["first_error"], status=completion.status, vendor_err=completion.vendor_err)
    holds(record["first_error"], opcode="RDMA_WRITE", length=length, remote_addr=end.peer.mr.buf)


def succeed(end, count):
    for _ in range(count):
        equal(end.attempt(WRITE), 0)


def await_count(count):
    wait_for(lambda: snap.count() == count)
