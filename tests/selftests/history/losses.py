#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Packets and MADs that are lost, where no QP fails."""

from lib import explain, ktap, lab, rank, roce, snap
from lib.ktap import case, defer, equal, holds, wait_for
from lib.umad import Umad

COUNTERS = "/sys/class/infiniband/{}/ports/1/hw_counters/{}"


def counter(device, name):
    return int(lab.read(COUNTERS.format(device, name)))


def risen(device, name):
    found = explain.notes("rise")
    return sum(one["total"] for one in found if (one["device"], one["counter"]) == (device, name))


@case
def loss_that_a_job_survives_is_a_finding_and_old_totals_are_not():
    lab.run("tc qdisc add dev veth0 root netem loss 5%")
    defer(lab.run, "tc qdisc delete dev veth0 root")
    watched = ("rxe0", "completer_retry_err")
    before = counter(*watched)
    # On rxe, 7 retries never run out.
    client, _ = rank.pair(timeout=14, retry_cnt=7)
    wait_for(lambda: any(client.write(rank.REGION) for _ in range(5)) or risen(*watched) >= 20, 90)
    equal(client.write(), 0)
    assert risen(*watched) <= counter(*watched) - before

    found = explain.findings()
    equal({one["cause"] for one in found}, {"packet_loss"})
    assert "rxe0" in [one["device"] for one in found], found
    explain.first_screen("retransmitted on rxe0 port 1 since", "a second")
    assert "last_loss_timestamp_seconds{device=rxe0,port=1,cause=packet_loss}" in explain.alarming()
    equal(snap.records(), [])

    # The last of the rise is read after the clear, unless the module starts afresh.
    lab.unload("ib_qpsnap")
    lab.load("ib_qpsnap")
    equal((explain.findings(), explain.alarming()), ([], []))


@case
def receiver_that_is_late_is_no_loss():
    client, server = rank.pair(min_rnr_timer=16)
    client.send()
    wait_for(lambda: risen("rxe0", "rcvd_rnr_err") > 20)
    server.receive()
    equal((client.status(), server.status(), explain.findings()), (0, 0, []))


@case
def silent_peer_of_a_umad_request_is_named():
    with Umad() as umad:
        umad.time_out(0x0A, 3)
    holds(explain.only("mad_timeout", f"{roce.DESTINATION} did not answer 3 MADs"), count=3)


@case
def with_no_module_there_is_no_all_clear():
    lab.unload("ib_qpsnap")
    defer(lab.load, "ib_qpsnap")
    result = lab.attempt("rdmadiag explain")
    equal(result.returncode, 2)
    assert "nothing was recording" in result.stdout and "modprobe ib_qpsnap" in result.stderr, (
        result
    )
    assert "No failure is on record" not in result.stdout, result


ktap.main(*explain.modules(), before_each=explain.clear)
