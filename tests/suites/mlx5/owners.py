# SPDX-License-Identifier: GPL-2.0
"""A failure is recorded whatever its owner does next."""

import os
import time

import records
from connection import End, connect
from lib import lab, ring, snap
from lib.ktap import ABSENT, case, cases, equal, holds, wait_for
from pyverbs import enums as e
from records import WRITE

ENDINGS = {
    "destroy": ([],),
    "err": ([e.IBV_QPS_ERR],),
    "reset": ([e.IBV_QPS_RESET],),
    "err_and_reset": ([e.IBV_QPS_ERR, e.IBV_QPS_RESET],),
}


@cases(ENDINGS)
def failure_then(_, states):
    snap.set_parameter("sweep_ms", 0)
    near, _ = connect()
    completion = records.fail(near)
    for state in states:
        near.move(state)
    near.qp.close()
    records.match_failed(snap.only(), near, completion)


@cases(ENDINGS)
def healthy_then(_, states):
    ends = connect()
    for end in ends:
        end.receive()
        records.succeed(end, 40)
    for end in ends:
        for state in states:
            end.move(state)
        end.qp.close()
    equal(snap.records(), [])
    holds(snap.status("mlx5_0"), unchecked=0)


@case
def outstanding_requests_are_listed():
    snap.set_parameter("sweep_ms", 0)
    near, far = connect()
    near.receive(((0, 100), (200, 11)))
    near.receive()
    records.fail(near)
    near.post(e.IBV_WR_RDMA_READ, parts=((0, 1), (8, 2), (16, 3)), offset=32)
    near.post(e.IBV_WR_SEND, parts=((0, 0),))
    near.post(e.IBV_WR_ATOMIC_FETCH_AND_ADD, operands=(1,))
    equal([near.completion().status for _ in range(5)], [snap.FLUSH] * 5)
    record = snap.only()
    sends = [
        {"opcode": "RDMA_WRITE", "length": 40, "remote_addr": far.mr.buf},
        {"opcode": "RDMA_READ", "length": 6, "remote_addr": far.mr.buf + 32},
        {"opcode": "SEND", "length": 0},
        {"opcode": "ATOMIC_FETCH_AND_ADD", "length": 8, "remote_addr": far.mr.buf},
    ]
    holds(record["sq"], outstanding=4, entries=sends)
    holds(record["rq"], entries=[{"opcode": "RECV", "length": n} for n in (111, 8)])
    holds(record["outcome"], flushed=5)


@case
def failure_then_sigkill():
    process, seen = lab.hold("--mlx5 peer-gone")
    process.kill()
    process.wait()
    records.match_fault(seen)


@case
def record_comes_unasked_with_the_interval_of_its_error():
    near, _ = connect()
    before = time.monotonic_ns()
    completion = records.fail(near)
    after = time.monotonic_ns()
    # Reading the records would itself read the CQs. Reading the ring does not.
    wait_for(lambda: "error LOC_PROT_ERR (4), found in its CQ" in ring.story("mlx5_0", near.qpn))
    logged = time.monotonic_ns()
    record = snap.only()
    records.match_failed(record, near, completion)
    holds(record, pid=os.getpid(), trigger="completion")
    earliest, latest = record["outcome"]["earliest_ns"], record["outcome"]["latest_ns"]
    assert record["owner"]["created_ns"] <= earliest <= after, (record, after)
    assert before <= latest <= logged, (record, before, logged)


@case
def explain_orders_failures_by_their_intervals():
    # The second is recorded at once, by its destroy, but only after the first has been read.
    (first, _), (second, _) = connect(), connect()
    records.fail(first)
    wait_for(lambda: "found in its CQ" in "".join(ring.story("mlx5_0", first.qpn)))
    snap.count()
    records.fail(second)
    second.qp.close()
    lab.bare_report("/tmp/mlx5.tar.gz")
    found = lab.rdmadiag("explain /tmp/mlx5.tar.gz", status=1)
    holds(found["first"], certainty="certain")
    equal([finding["ends"][0]["qpn"] for finding in found["findings"]], [first.qpn, second.qpn])


@case
def qp_that_is_older_than_the_module():
    (failed, _), (failing, _) = connect(), connect()
    records.fail(failed)
    with lab.reloaded("ib_qpsnap", ""):
        completion = records.fail(failing)
        records.match_failed(snap.only(), failing, completion)
        failed.qp.close()
        holds(snap.records()[-1], qpn=failed.qpn, cause="error_state", first_error=None)


@cases({"write": (WRITE, "RDMA_WRITE", 10), "send": (e.IBV_WR_SEND, "SEND", 13)})
def kernel_user(_, opcode, name, status):
    parameters = "/sys/module/rdmadiag_initiator/parameters"
    far = End("mlx5_1")
    with lab.loaded("rdmadiag_initiator", f"dest_qpn={far.qpn}"):
        near = type("Kernel", (), {"lid": 1, "qpn": int(lab.read(f"{parameters}/qpn"))})
        far.connect(near, 10)
        lab.write(f"{parameters}/post", str(opcode))
        saw = {key: int(lab.read(f"{parameters}/{key}")) for key in ("status", "vendor_err")}
    equal(saw["status"], status)
    record = snap.only("--device mlx5_0") if status == 13 else snap.records("--device mlx5_0")[0]
    holds(record, qpn=near.qpn, user=False, comm="rdmadiag_initiator", dest_qpn=far.qpn)
    holds(record["first_error"], **saw, opcode=name, length=512, remote_addr=ABSENT)
