# SPDX-License-Identifier: GPL-2.0
"""CQs that are hard to read: a record is true, or says that it does not know."""

import contextlib
import os
import random

import devx
import records
from connection import End, connect
from lib import lab, snap
from lib.ktap import ABSENT, case, cases, defer, equal, holds, wait_for
from pyverbs import enums as e
from pyverbs.pyverbs_error import PyverbsError
from records import WRITE

RING = 16


def beside(end):
    """Return a new connection whose near end shares this one's CQ."""
    # So that the test decides when the CQ is read.
    snap.set_parameter("sweep_ms", 0)
    return connect(near=End("mlx5_0", beside=end))[0]


def unread(record, why):
    holds(record, cause="error_state", first_error=None)
    holds(record["outcome"], unread=why)
    snap.says(record, "the status is not known")


@cases({str(count): (count,) for count in (0, 15, 16, 17, 31, 32, 33, 47, 48, 100)})
def shared_cq_wraps_after(_, count):
    busy, _ = connect()
    near = beside(busy)
    records.succeed(busy, count)
    completion = records.fail(near)
    records.succeed(busy, RING - 2)
    records.match_failed(snap.only(), near, completion)


@cases({"flush": (), "destroy": ()})
def overwritten_error_shows_at(way):
    busy, _ = connect()
    near = beside(busy)
    records.fail(near)
    records.succeed(busy, RING + 1)
    if way == "flush":
        equal(near.attempt(WRITE), e.IBV_WC_WR_FLUSH_ERR)
    else:
        near.qp.close()
    record = snap.only()
    holds(record, qpn=near.qpn)
    unread(record, "overwritten")


@case
def deep_queue_of_flushes_does_not_hide_the_error():
    near, _ = connect(near=End("mlx5_0", entries=8191, depth=4096))
    snap.set_parameter("sweep_ms", 0)
    for _ in range(4096):
        near.receive()
    completion = records.fail(near)
    near.qp.close()
    records.match_failed(snap.only(), near, completion)


@cases({"sweep": (), "destroy": ()})
def many_qps_fail_at_once_before_a(way):
    snap.set_parameter("sweep_ms", 0)
    ends = [End("mlx5_0", entries=8191, depth=256)]
    ends += [End("mlx5_0", beside=ends[0], depth=256) for _ in range(19)]
    far = End("mlx5_1")
    for end in ends:
        end.connect(far, 10)
        for _ in range(256):
            end.receive()
        end.post(WRITE, parts=((end.mr.length - 1, 40),))
    polled = []
    wait_for(lambda: polled.extend(ends[0].cq.poll(8192)[1]) or len(polled) == 20 * 257)
    if way == "destroy":
        ends[-1].qp.close()
    found = {r["qpn"]: (r["cause"], r["outcome"]["flushed"]) for r in snap.records()}
    equal(found, {end.qpn: ("local_protection_error", 256) for end in ends})


@case
def umem_that_is_being_freed_is_not_read():
    snap.set_parameter("sweep_ms", 0)
    near, _ = connect(near=devx.DevxEnd())
    # The model refuses, but a driver whose card has died would go ahead.
    with contextlib.suppress(PyverbsError):
        near.umem.close()
    near.forge(near.qpn)
    record = lab.rdmadiag(f"snap take mlx5_0 {near.qpn}")
    holds(record, first_error=None)
    holds(record["outcome"], unread="unreadable")


@cases({"destroy": (), "reset": ()})
def old_errors_are_not_blamed_on_the_next_use_after(way):
    other, _ = connect()
    near = beside(other)
    number = near.qpn
    completion = records.fail(near)
    # Its owner closes up the entries that it has not polled, and so changes the ring.
    other.post(WRITE)
    for _ in range(3):
        near.post(WRITE)
    records.match_failed(snap.only(), near, completion)
    if way == "reset":
        near.move(e.IBV_QPS_RESET)
        connect(near=near)
    else:
        near.qp.close()
        near = beside(other)
    equal((near.qpn, other.completion().status), (number, 0))
    for _ in range(RING + 4):
        records.succeed(near, 1)
        equal(snap.count(), 1)
    completion = records.fail(near, length=77)
    records.match_failed(snap.records()[1], near, completion, length=77)


@cases({"larger": (15, 255), "smaller": (255, 15)})
def resized_cq(_, before, after):
    near, _ = connect(near=End("mlx5_0", entries=before))
    records.succeed(near, 37)
    near.post(WRITE)
    near.cq.resize(after)
    equal(near.completion().status, 0)
    records.succeed(near, 5)
    completion = records.fail(near)
    record = snap.only()
    records.match_failed(record, near, completion)
    holds(record["first_error"], side="requester")


@case
def entries_of_128_bytes():
    os.environ["MLX5_CQE_SIZE"] = "128"
    defer(os.environ.pop, "MLX5_CQE_SIZE")
    records.match_fault(lab.fault("--mlx5 recv-too-small"))
    equal(snap.count(), 2)


@cases({"64": (), "128": (devx.WIDE,)})
def devx_entries_of(_, *fields):
    near, far = connect(near=devx.DevxEnd(*fields))
    for _ in range(20):
        near.write(far.mr.rkey)
        equal(near.completion()[0], 0)
    near.write(far.mr.rkey + 1, length=99)
    syndrome, vendor = near.completion()
    near.write(far.mr.rkey)
    equal((syndrome, near.completion()[0]), (0x13, 0x05))
    near.modify(0x507)
    (record,) = snap.records("--device mlx5_0")
    holds(record, qpn=near.qpn, dest_qpn=far.qpn, unlisted=True, pid=os.getpid(), type="RC")
    holds(record["attributes"], mtu=1024, timeout=10, retry_cnt=2)
    holds(record["first_error"], status=10, vendor_err=vendor, length=99, remote_addr=far.mr.buf)
    holds(record["outcome"], flushed=1)


UNREADABLE = {
    "collapsed": ([devx.COLLAPSED], False),
    "compressed": ([devx.COMPRESSED], False),
    "in_a_dma_buf": ([], True),
}


@cases(UNREADABLE)
def cq_that_is(_, fields, dma_buf):
    near, far = connect(near=devx.DevxEnd(*fields, dma_buf=dma_buf))
    # As a responder it gets an event, which needs no CQ.
    near.mr.close()
    far.peer = far
    equal(far.attempt(WRITE), e.IBV_WC_REM_ACCESS_ERR)
    records.await_count(2)
    (record,) = snap.records("--device mlx5_0")
    holds(record, qpn=near.qpn, cause="access_violation", first_error=None)
    holds(record["outcome"], unread="unreadable")


@cases(UNREADABLE)
def failed_request_is_counted_as_unchecked_in_a_cq_that_is(_, fields, dma_buf):
    near, far = connect(near=devx.DevxEnd(*fields, dma_buf=dma_buf))
    far.qp.close()
    near.write(far.mr.rkey)
    equal(near.completion()[0], 0x15)
    near.qp.close()
    equal(snap.records(), [])
    holds(snap.status("mlx5_0"), unchecked=1)


@case
def compressed_entry_ends_the_reading():
    near, _ = connect(near=devx.DevxEnd())
    near.forge(near.qpn, last_byte=0x2C)
    record = lab.rdmadiag(f"snap take mlx5_0 {near.qpn}")
    holds(record, state="RTS", first_error=None)
    holds(record["outcome"], unread="unreadable")


@case
def process_cannot_forge_the_error_of_another_qp():
    victim, _ = connect()
    near, _ = connect(near=devx.DevxEnd())
    near.forge(victim.qpn)
    equal(snap.records(), [])


@case
def rings_full_of_rubbish():
    victim, _ = connect()
    near, _ = connect(near=devx.DevxEnd())
    rubbish = random.Random(1)
    for _ in range(200):
        near.memory[:] = rubbish.randbytes(len(near.memory))
        # An entry that claims to be compressed would end the reading.
        for end in range(63, devx.PAGE, 64):
            near.memory[end] &= 0xF3
        equal(snap.count(), 0)
    completion = records.fail(victim)
    records.match_failed(snap.only(), victim, completion)


@case
def rubbish_in_the_send_queue_is_not_reported_as_the_request():
    near, far = connect(near=devx.DevxEnd())
    near.memory[devx.SQ : devx.CQ_RECORD] = b"PAYLOAD!" * (devx.PAGE // 8)
    near.forge(devx.WRITE << 24 | near.qpn)
    record = snap.only()
    holds(record, sq=ABSENT, dest_qpn=far.qpn)
    holds(record["first_error"], opcode="RDMA_WRITE", length=ABSENT, remote_addr=ABSENT)
