# SPDX-License-Identifier: GPL-2.0
"""The bytes that cross the cable, and the completions and events that announce them."""

import random

from connection import SIZE, connect
from lib.ktap import case, equal
from pyverbs import enums as e

# Out of order, unaligned, and across pages.
PARTS = [(600_001, 300_000), (3, 1), (4090, 70_000)]
LENGTH = sum(length for _, length in PARTS)
OFFSET = 12_345


def filled():
    """Return two ends, and the different bytes that each one's region is full of."""
    near, far = connect()
    contents = [random.Random(seed).randbytes(SIZE) for seed in (1, 2)]
    near.fill(contents[0])
    far.fill(contents[1])
    return near, far, *contents


def gather(region, parts):
    return b"".join(region[offset : offset + length] for offset, length in parts)


def check_region(end, before, parts, message):
    """The message must be in those parts of the region, and the rest untouched."""
    expected = bytearray(before)
    for offset, length in parts:
        expected[offset : offset + length], message = message[:length], message[length:]
    assert end.mr.read(SIZE, 0) == expected, "the region holds other bytes"


@case
def write_moves_its_bytes_and_no_others():
    near, far, ours, theirs = filled()
    far.receive()
    equal(near.attempt(e.IBV_WR_RDMA_WRITE_WITH_IMM, PARTS, OFFSET, immediate=0x1234), 0)
    arrival = far.completion()
    equal((arrival.status, arrival.byte_len, arrival.imm_data), (0, LENGTH, 0x1234))
    check_region(far, theirs, [(OFFSET, LENGTH)], gather(ours, PARTS))


@case
def read_moves_its_bytes_and_no_others():
    near, _, ours, theirs = filled()
    equal(near.attempt(e.IBV_WR_RDMA_READ, PARTS, OFFSET), 0)
    check_region(near, ours, PARTS, gather(theirs, [(OFFSET, LENGTH)]))


@case
def send_waits_for_a_receive():
    near, far, ours, theirs = filled()
    near.post(e.IBV_WR_SEND, PARTS)
    equal(near.qp.query(e.IBV_QP_STATE)[0].qp_state, e.IBV_QPS_RTS)
    equal(near.cq.poll(), (0, []))
    far.receive(PARTS[::-1])
    equal((near.completion().status, far.completion().byte_len), (0, LENGTH))
    check_region(far, theirs, PARTS[::-1], gather(ours, PARTS))


@case
def atomics_return_the_old_value():
    near, far = connect()
    far.fill((40).to_bytes(8, "little"))
    for opcode, operands, old, new in (
        (e.IBV_WR_ATOMIC_FETCH_AND_ADD, (2,), 40, 42),
        (e.IBV_WR_ATOMIC_CMP_AND_SWP, (41, 7), 42, 42),
        (e.IBV_WR_ATOMIC_CMP_AND_SWP, (42, 1 << 40), 42, 1 << 40),
    ):
        equal(near.attempt(opcode, operands=operands), 0)
        equal((near.word(), far.word()), (old, new))


@case
def receives_posted_after_a_failure_are_flushed():
    near, _ = connect()
    equal(near.attempt(e.IBV_WR_RDMA_WRITE, offset=SIZE), e.IBV_WC_REM_ACCESS_ERR)
    near.receive()
    equal(near.completion().status, e.IBV_WC_WR_FLUSH_ERR)
