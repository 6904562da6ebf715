#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Our callbacks on tracepoints that have a second user.

One user is reached by a static call. Only with two is the call indirect, so that kCFI checks
the type of the callback. Its warning fails the case.
"""

from lib import ktap, lab, ring, snap
from lib.ktap import case, defer, holds
from lib.tracing import TRACING
from lib.umad import Umad

VENDOR_CLASS = 0x0A


def trace(*events):
    """Make ftrace a user of the events. Return a way to check that each has fired."""
    lab.write(f"{TRACING}/trace", "")
    for event in events:
        lab.write(f"{TRACING}/events/{event}/enable", "1")
        defer(lab.write, f"{TRACING}/events/{event}/enable", "0")

    def check():
        text = lab.read(f"{TRACING}/trace")
        for event in events:
            assert f" {event.split('/')[1]}: " in text, f"{event} never fired"

    return check


@case
def packets_of_rxe():
    fired = trace("skb/kfree_skb")
    seen = lab.fault("bad-rkey")
    fired()
    # Only the callback can tell which key was refused.
    (record,) = snap.of(seen["responder"], snap.records())
    holds(record["key"], role="rkey")


@case
def connection_manager():
    fired = trace("rdma_cma/cm_event_handler")
    lab.rping(7320)
    fired()
    assert any("ESTABLISHED" in message for message in ring.messages())


@case
def mads():
    core = ("ib_mad_ib_send_mad", "ib_mad_recv_done_handler")
    user = ("ib_umad_write", "ib_umad_read_recv", "ib_umad_read_send")
    fired = trace(*(f"ib_mad/{name}" for name in core), *(f"ib_umad/{name}" for name in user))
    with Umad() as umad:
        umad.exchange(VENDOR_CLASS, 1)
        umad.time_out(VENDOR_CLASS, 1)
    fired()
    (row,) = (r for r in lab.rdmadiag("mad") if (r["device"], r["class"]) == ("rxe0", VENDOR_CLASS))
    holds(row, umad_writes=2, umad_reads=2, sent=2, received=1)


ktap.main(lab.network(), *map(lab.loaded, ("ib_qpsnap", "sdpprf", "ib_madstat")))
