#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""`snap show --ask-peer`: what ib_pingd tells of a QP, and to whom."""

import re
import struct
import threading

from lib import ktap, lab, mad, pingd, snap
from lib.ktap import case, cases, defer, equal, holds, wait_for

STRANGER = "2001:db8::77"
# The signature, "looked at the records too", and no QP.
NOTHING = b"\0RD\x01\x02\xff".ljust(216, b"\0")


def prepare():
    snap.clear()
    pingd.set_parameter("ask_peer", 1)


def fail(arguments):
    """Cause a fault and keep its QPs. Return the process, what it saw, and both ends' records."""
    process, seen = lab.hold(arguments)
    found = snap.records()
    ends = (snap.of(seen[end], found) for end in ("requester", "responder"))
    return process, seen, *(own[0] if own else None for own in ends)


def ask(record, status=0):
    return lab.rdmadiag(f"snap show {record['id']} --ask-peer", status)["peer"]


def question(seen, ours=None, theirs=None):
    numbers = ours or seen["responder"]["qpn"], theirs or seen["requester"]["qpn"]
    return mad.ping(1, attribute=0x21, data=struct.pack("!II", *numbers))


@cases(
    {
        "mtu-larger": ("mtu_mismatch", "The MTUs differ: 256 there, and 1024 here."),
        "recv-too-small": ("receive_too_small", "for a receive of 128 bytes"),
        "--ipv6 dereg-rkey": ("rkey_deregistered", "with the event QP_ACCESS_ERR"),
    }
)
def both_ends_in_one_answer(arguments, cause, phrase):
    process, seen, ours, theirs = fail(arguments)
    equal(theirs["cause"], cause)
    end = seen["responder"]
    told = {"outcome": "answered", "qpn": end["qpn"], "mtu": end["mtu"], "cause": cause}
    holds(ask(ours), exists=True, state="ERR", dest_qpn=ours["qpn"], **told)
    lab.release(process)
    holds(ask(ours), exists=False, state=None, **told)
    text = lab.run(f"rdmadiag snap show {ours['id']} --ask-peer")
    assert phrase in text.split("The peer, asked now\n")[1].split("\n\n")[0], text


@case
def peer_is_gone():
    *_, ours, _ = fail("peer-gone")
    holds(ask(ours), outcome="answered", exists=False, recording=True, cause=None)


@case
def off_by_default():
    *_, ours, _ = fail("bad-rkey")
    pingd.unload_for_now()
    holds(ask(ours, 1), outcome="no_pingd", exists=None)
    lab.load("ib_pingd")
    holds(ask(ours, 1), outcome="disabled", exists=None, cause=None, snapshot=None)


@case
def tells_only_the_other_end_and_only_what_is_listed():
    pingd.give_neighbour(STRANGER)
    process, seen, _, _ = fail("--ipv6 dereg-rkey")
    tap = mad.Tap()

    def told(request, **options):
        mad.send(request, **options)
        return tap.next().mad[40:]

    data = told(question(seen))
    equal(struct.unpack_from("!4sBBHI", data), (b"\0RD\1", 2, 6, 1024, seen["requester"]["qpn"]))
    equal(
        re.sub(r"age_ms=\d+", "age_ms=N", data[12:].rstrip(b"\0").decode()),
        " class=failure site=responder check=key role=rkey fault=unknown deregistered=true"
        " event=QP_ACCESS_ERR age_ms=N mtu=1024 length=256 payload=0",
    )
    equal(told(question(seen), source=STRANGER), NOTHING)
    for number in (mad.GSI_QPN, pingd.counters()["echo_qpn"], 0x123456, 0xFFFFFFFF):
        equal(told(question(seen, ours=number)), NOTHING)
    lab.release(process)
    equal(told(question(seen), source=STRANGER), NOTHING)
    equal(told(question(seen, theirs=0x123456)), NOTHING)


@case
def either_module_comes_and_goes():
    lab.need_module("ib_qpsnap")
    _, seen, ours, _ = fail("--ipv6 rnr")
    saved = lab.run(f"rdmadiag snap show {ours['id']} --json")
    meter, stop = pingd.Meter(), threading.Event()

    def ask_repeatedly():
        for _ in range(3000):
            mad.send(question(seen))
            if stop.wait(0.1):
                break

    thread = threading.Thread(target=ask_repeatedly)
    thread.start()
    defer(thread.join)
    defer(stop.set)
    defer(lab.load, "ib_qpsnap")
    for _ in range(2):
        lab.load("ib_qpsnap")
        # A question that is being answered holds the module for that long.
        wait_for(lambda: lab.attempt("rmmod ib_qpsnap").returncode == 0, 90)
    stop.set()
    assert meter.settled(1)["replies"] > 0

    command = f"rdmadiag snap show {ours['id']} --file - --ask-peer"
    text = lab.run(command, input=saved)
    assert "exists, in state RTS" in text and "ib_qpsnap is not loaded there" in text, text
    lab.load("ib_qpsnap")
    assert "has no record of a failure" in lab.run(command, input=saved)


ktap.main(lab.network(), lab.loaded("ib_qpsnap"), pingd.serving(), before_each=prepare)
