#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""ib_qpsnap on rxe and siw without their back ends: turned off, left out, or not matching."""

import contextlib

from lib import ktap, lab, snap
from lib.ktap import ABSENT, case, cases, defer, equal, holds


def turned_off():
    lab.load("ib_qpsnap", "backends=0")


def left_out():
    lab.run(f"insmod {lab.BUILD}/ib_qpsnap.generic")


def other_driver():
    lab.load("ib_qpsnap")
    replace_rxe(f"insmod {lab.BUILD}/rdma_rxe.other")
    defer(replace_rxe, "modprobe rdma_rxe")


def replace_rxe(command):
    lab.network_down()
    lab.unload("rdma_rxe")
    lab.run(command)
    lab.network_up()


@cases(
    {
        "off": (turned_off, "is off"),
        "not_built": (left_out, "built without"),
        "mismatch": (other_driver, "not the one"),
    }
)
def rxe(backend, load, reason):
    defer(lab.unload, "ib_qpsnap")
    load()
    holds(snap.status("rxe0"), backend=backend, polls_watched=False)
    for name in ("healthy", "app-error", "--srq app-error"):
        lab.fault(name)
    equal(snap.records(), [])

    def generic(record, end, seen):
        holds(record, pid=seen["pid"], dest_qpn=end["dest_qpn"], state=end["state"], sq=ABSENT)
        holds(record, first_error=None, backend=backend)
        assert reason in lab.run(f"rdmadiag snap show {record['id']}")

    for name, causes in {
        "peer-gone": ("error_state", None),
        "bad-rkey": ("error_state", "access_violation"),
        "cq-overrun": ("cq_overrun", None),
    }.items():
        snap.clear()
        snap.expect(lab.fault(name), *causes, compare=generic)


@case
def siw_has_only_its_events():
    with contextlib.ExitStack() as stack:
        stack.enter_context(lab.loaded("ib_qpsnap", "backends=0"))
        stack.enter_context(lab.siw())
        for name in ("healthy", "idle", "app-error"):
            lab.fault(f"--siw {lab.SIW_ADDRESS} {name}")
        equal(snap.records(), [])
        seen = lab.fault(f"--siw {lab.SIW_ADDRESS} rkey-wrong-pd")
        (record,) = snap.of(seen["responder"], snap.records())
        # It raises that event for its own requests too.
        holds(record, cause="error_state", backend="off")
        holds(record["outcome"], event="QP_ACCESS_ERR")
        holds(record["path"], destination=lab.SIW_ADDRESS)


ktap.main(lab.network())
