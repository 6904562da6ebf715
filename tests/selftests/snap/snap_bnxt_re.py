#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The bnxt_re back end. The real driver's handler takes notifications that ib_testdev makes up."""

import ctypes
import mmap

from lib import drivers, ktap, lab, snap
from lib.drivers import QP_ACCESS_ERR, QP_FATAL, kernel_qp, user_qp
from lib.ktap import ABSENT, case, cases, equal, holds
from lib.lab import testdev
from lib.uverbs import State

# From roce_hsi.h.
SEND, WRITE, READ, FETCH_ADD = 0x0, 0x4, 0x6, 0xB
TIMEOUT, RX_RANGE_ERROR, SRQ_LOAD_ERROR = 0x2, 0x9, 0x19
REMOTE_ADDRESS = 0x7F0012340000
MAP_32BIT = 0x40


def user_qp_with_ring():
    qp = user_qp()
    qp.ring = mmap.mmap(-1, 64 * 128, mmap.MAP_PRIVATE | MAP_32BIT)
    testdev(f"ring {qp.qpn} {ctypes.addressof(ctypes.c_char.from_buffer(qp.ring))}")
    return qp


@case
def probe_is_on_the_real_driver():
    holds(snap.status("testdev0"), backend="bnxt_re")
    equal(snap.probed("bnxt_re"), {"bnxt_re_aeq_handler"})


@case
def dead_peer_is_no_refusal():
    qp = user_qp_with_ring()
    testdev(f"post {qp.qpn} {SEND} 10")
    testdev(f"post {qp.qpn} {WRITE} 4096")
    testdev(f"notify {qp.qpn} {TIMEOUT} 0")
    equal(qp.events(), [QP_ACCESS_ERR])
    record = snap.only()
    holds(record, cause="retry_exceeded", user=True, backend="bnxt_re")
    holds(record["failure"], site="requester", reason="REQ_TIMEOUT_RETRY_LIMIT", reason_code=2)
    holds(record["first_error"], status=12, opcode="RDMA_WRITE", length=4096, wr_id=None)
    holds(record["first_error"], remote_addr=REMOTE_ADDRESS)
    assert "REQ_TIMEOUT_RETRY_LIMIT (0x2)" in lab.run(f"rdmadiag snap show {record['id']}")


@cases(
    {
        "REQ_RNR_TIMEOUT_RETRY_LIMIT": (0x3, "rnr_retry_exceeded", SEND, "SEND", 24),
        "REQ_NAK_ARRIVAL_2": (0x5, "remote_access_error", READ, "RDMA_READ", 24),
        "REQ_TX_MEMORY_ERROR": (
            0x9,
            "local_protection_error",
            FETCH_ADD,
            "ATOMIC_FETCH_AND_ADD",
            8,
        ),
    }
)
def kernel_request(reason, code, cause, kind, opcode, length):
    qpn = kernel_qp()
    # The last entry of the ring, so the consumer's index has wrapped.
    for _ in range(63):
        testdev(f"post {qpn} {WRITE} 1")
    wr_id = testdev(f"post {qpn} {kind} 24")
    testdev(f"notify {qpn} {code} 0")
    record = snap.only()
    holds(record, cause=cause, user=False)
    holds(record["failure"], site="requester", reason=reason)
    holds(record["first_error"], opcode=opcode, length=length)
    # A kernel user's is hashed.
    assert record["first_error"]["wr_id"] not in (None, wr_id), record


@cases(
    {
        "RES_RX_INVALID_R_KEY": (0x6, "rkey_unknown"),
        "RES_TX_DOMAIN_ERROR": (0xB, "rkey_wrong_pd"),
        "RES_RX_NO_PERMISSION": (0x8, "rkey_no_access"),
        "RES_RX_RANGE_ERROR": (0x9, "rkey_out_of_bounds"),
        "RES_EXCEEDS_WQE": (0x3, "receive_too_small"),
        "RES_MEMORY_ERROR": (0x12, "local_protection_error"),
        "RES_RX_PCI_ERROR": (0x1C, "device_error"),
    }
)
def responder(reason, code, cause):
    qpn = kernel_qp()
    testdev(f"receive {qpn}")
    testdev(f"notify {qpn} 0 {code}")
    record = snap.only()
    holds(record, cause=cause)
    holds(record["failure"], site="responder", reason=reason, reason_code=code)
    assert "?" not in lab.run(f"rdmadiag snap show {record['id']}")


@case
def reason_from_later_firmware_is_only_a_number():
    testdev(f"notify {kernel_qp()} 200 0")
    record = snap.only()
    holds(record, cause="device_error", first_error=None)
    holds(record["failure"], site="requester", reason=ABSENT, reason_code=200)
    snap.says(record, "with the reason 0xc8")


@cases({"variable": (), "garbage": (), "no ring": ()})
def request_is_not_guessed_with(what):
    qp = user_qp() if what == "no ring" else user_qp_with_ring()
    if what != "no ring":
        testdev(f"post {qp.qpn} {WRITE} 8")
    if what == "variable":
        testdev(f"variable {qp.qpn}")
    if what == "garbage":
        qp.ring[:] = b"\xff" * len(qp.ring)
    testdev(f"notify {qp.qpn} {TIMEOUT} 0")
    holds(snap.only()["first_error"], status=12, opcode=None, length=ABSENT)


@case
def close_raises_a_fatal_event_and_is_no_failure():
    qp = user_qp()
    qp.modify(State.ERR)
    equal(qp.events(), [QP_FATAL])
    qp.close()
    for kind in ("", "srq"):
        qpn = kernel_qp(kind)
        testdev(f"modify {qpn} err")
        testdev(f"destroy {qpn}")
    equal(snap.records(), [])


@case
def notification_can_come_after_the_owner_has_closed():
    qp = user_qp()
    qp.modify(State.ERR)
    testdev(f"notify {qp.qpn} {TIMEOUT} 0")
    qp.close()
    holds(snap.only(), cause="retry_exceeded")


@case
def srq_err_names_a_qp_or_in_a_later_driver_the_srq():
    qp = user_qp(srq=True)
    testdev(f"notify {qp.qpn} 0 {SRQ_LOAD_ERROR}")
    holds(snap.only()["failure"], reason="RES_SRQ_LOAD_ERROR")
    snap.clear()
    qp = user_qp(srq=True)
    testdev(f"srq-event {qp.qpn}")
    holds(snap.only(), qpn=qp.qpn, cause="srq_error")


@case
def shadow_of_qp1_is_passed_over():
    testdev(f"notify-shadow {kernel_qp()}")
    equal(snap.records(), [])


@case
def context_is_whole_and_false_fields_are_absent():
    testdev(f"notify {user_qp(grh=True).qpn} 0 {RX_RANGE_ERROR}")
    record = snap.only()
    equal(bytes.fromhex(record["attributes"]["context"]), bytes(n % 251 for n in range(1088)))
    # The driver gives 0xffff for that.
    holds(record["attributes"], queried=True, pkey_index=0)
    assert record["path"].get("flow_label") != 0xC123, record


@case
def qp_with_no_gid_is_not_queried():
    """The driver would warn."""
    qp, before = user_qp(), drivers.count("queries")
    holds(lab.rdmadiag(f"snap take testdev0 {qp.qpn}")["attributes"], queried=False)
    qp.close()
    equal(drivers.count("queries"), before)


@case
def another_layout_is_left_alone_and_its_event_names_no_side():
    log = ktap.KernelLog()
    drivers.pose_for_now("bnxt_re", "padding=64")
    holds(snap.status("testdev0"), backend="mismatch")
    assert "testdev0: back end off" in log.read()
    qp = user_qp()
    testdev(f"notify {qp.qpn} {TIMEOUT} 0")
    equal(qp.events(), [QP_ACCESS_ERR])
    record = snap.only()
    holds(record, cause="error_state", failure=ABSENT)
    snap.says(record, "QP_ACCESS_ERR", "neither whose request failed nor how")


ktap.main(drivers.posing_as("bnxt_re"), lab.loaded("ib_qpsnap"), before_each=snap.clear)
