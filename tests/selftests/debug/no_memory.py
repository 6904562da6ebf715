#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Allocations fail at random while the modules run: ours, and those of what we call."""

import collections
import contextlib
import errno
import functools

from lib import ktap, lab, mad, modules, pingd, ring, snap
from lib.ktap import case, equal, holds

FAILSLAB = "/sys/kernel/debug/failslab"
QP_FATAL = 1


@functools.cache
def code_of(module):
    """Return the first and the last address of a module's functions."""
    lines = lab.run(["grep", rf" [tT] .*\[{module}\]$", "/proc/kallsyms"]).splitlines()
    addresses = [int(line.split()[0], 16) for line in lines]
    return min(addresses), max(addresses)


@contextlib.contextmanager
def failing_allocations(module, percent):
    """Fail that share of the allocations that have the module on their stack."""
    start, end = code_of(module)
    settings = {"verbose": 0, "times": -1, "ignore-gfp-wait": 0, "stacktrace-depth": 32}
    settings |= {"require-start": hex(start), "require-end": hex(end), "probability": percent}
    for name, value in settings.items():
        lab.write(f"{FAILSLAB}/{name}", str(value))
    try:
        yield
    finally:
        lab.write(f"{FAILSLAB}/probability", "0")


def despite_no_memory(function, *arguments):
    while True:
        try:
            return function(*arguments)
        except OSError as error:
            equal(error.errno, errno.ENOMEM)


def check_accounted_for(device, qpns):
    """Each of these has failed, so it has a record or has been counted as lost."""
    recorded = {record["qpn"] for record in snap.records() if record["device"] == device}
    lost = snap.status(device)["lost_unrecorded"]
    ktap.note(f"{len(qpns)} failed, {len(recorded)} recorded, {lost} counted as lost")
    assert recorded and recorded <= set(qpns), recorded
    assert 0 < len(set(qpns) - recorded) <= lost <= len(qpns)


@case
def failures_without_a_back_end_are_recorded_or_counted():
    snap.clear()
    with failing_allocations("ib_qpsnap", 10):
        qpns = [lab.testdev("create") for _ in range(100)]
        for qpn in qpns:
            lab.testdev(f"event {qpn} {QP_FATAL}")
            lab.testdev(f"destroy {qpn}")
    check_accounted_for("testdev0", qpns)


@case
def failures_on_rxe_are_recorded_or_counted():
    snap.clear()
    with failing_allocations("ib_qpsnap", 15):
        qpns = [lab.fault("bad-lkey")["requester"]["qpn"] for _ in range(20)]
    check_accounted_for("rxe0", qpns)


@case
def pings_are_answered_or_counted():
    pingd.ping("-c 1 -W 20 2001:db8::2")
    meter, qpn = pingd.Meter(), pingd.counters()["echo_qpn"]
    with failing_allocations("ib_pingd", 10):
        for number in range(1, 61):
            mad.send(mad.ping(number))
            mad.send(mad.echo(64, 64), qpn=qpn, qkey=mad.ECHO_QKEY)
            seen = despite_no_memory(meter.settled, 2 * number)
    ktap.note(seen)
    holds(seen, requests=120, echoes=60, echo_qpn=0, replies=120 - seen["dropped"])
    assert 0 < seen["failed"] < 120, seen


@case
def events_and_mads_are_counted_without_memory():
    ring.clear()
    lab.write(modules.MADSTAT, "reset")
    with failing_allocations("sdpprf", 100):
        qpn = lab.fault("bad-lkey")["requester"]["qpn"]
    ring.in_order(ring.story("rxe0", qpn), "created", "error", "destroyed")
    with failing_allocations("ib_madstat", 100):
        pingd.ping("-c 5 -W 20 192.0.2.2")
    equal([row["received"] for row in lab.rdmadiag("mad") if row["device"] == "rxe1"], [5])


def timeless(text):
    return [line for line in text.splitlines() if "now_ns=" not in line]


@case
def a_read_is_whole_or_an_error():
    lab.fault("bad-lkey")
    for module, paths in modules.FILES.items():
        whole, outcomes = {path: timeless(lab.read(path)) for path in paths}, collections.Counter()
        with failing_allocations(module, 15):
            for path in paths * 60:
                try:
                    equal(timeless(lab.read(path)), whole[path])
                    outcomes["whole"] += 1
                except OSError as error:
                    outcomes[errno.errorcode[error.errno]] += 1
        equal(sorted(outcomes), ["ENOMEM", "whole"])


@case
def a_snapshot_of_live_qps_is_taken_or_refused():
    qpn, taken = lab.testdev("create"), 0
    ktap.defer(lab.testdev, f"destroy {qpn}")
    snap.clear()
    # A buffered file would try a refused write again as it closes.
    with open(snap.FILE, "wb", buffering=0) as file, failing_allocations("ib_qpsnap", 7):
        for _ in range(30):
            try:
                file.write(f"take {qpn} testdev0".encode())
                taken += 1
            except OSError as error:
                equal(error.errno, errno.ENOMEM)
    assert 0 < taken < 30
    equal(snap.count(), taken)


@case
def they_still_work():
    modules.check_working()


ktap.main(lab.network(), lab.loaded("ib_testdev"), *map(lab.loaded, modules.FILES))
