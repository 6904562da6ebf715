#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Work that gets nowhere, recorded with no command given. The mlx5 suite runs these cases too."""

import os
import signal
import time

from lib import explain, ktap, lab, rank, snap
from lib.ktap import ABSENT, case, equal, holds, wait_for

SOON_MS = 1500
# For ever.
NO_TIMEOUT = 0


def hang(qpn, cause, queue="send"):
    """Wait for the one record, and return it."""
    wait_for(snap.count, 60)
    record = snap.only()
    holds(record, qpn=qpn, cause=cause, trigger="watchdog", state="RTS", first_error=None)
    holds(record["hang"], queue=queue, ended_ns=ABSENT)
    return record


def recovers():
    explain.await_text(snap.FILE, "recovered=true")
    record = snap.only()
    assert record["hang"]["ended_ns"] > record["time_ns"], record
    equal(explain.alarming(), [])


@case
def send_with_no_receive_is_stuck_after_ten_seconds():
    client, server = rank.pair()
    before = time.time()
    client.send()
    record = hang(client.qpn, "stuck_rnr")
    assert 10e9 <= record["hang"]["for_ns"] <= (time.time() - before) * 1e9, record
    explain.only("stuck_rnr", "receive", "It has been so since")
    equal(explain.alarming(), [f"qps_stuck{{device={rank.NEAR},cause=stuck_rnr}}"])
    server.receive()
    equal((client.status(), server.status()), (0, 0))
    recovers()
    assert "1 hang recovered" in lab.run("rdmadiag explain")


@case
def request_that_nobody_answers():
    snap.set_parameter("stall_ms", SOON_MS)
    client, server = rank.pair(timeout=NO_TIMEOUT)
    server.destroy()
    client.post()
    hang(client.qpn, "stuck_unanswered")
    client.destroy()
    explain.await_text(snap.FILE, "ended_ns=")
    holds(snap.only()["hang"], recovered=False)


@case
def completion_that_is_not_polled():
    snap.set_parameter("stall_ms", SOON_MS)
    client, _ = rank.pair()
    client.post()
    hang(client.qpn, "completions_not_polled", "completion")
    equal(client.status(), 0)
    recovers()


def owner_cannot_run(halt, state, phrase):
    snap.set_parameter("stall_ms", SOON_MS)
    group = rank.cgroup("halted")
    client, server = rank.pair((None, group))
    server.receive()
    resume = halt(server, group)
    client.send()
    equal(client.status(), 0)
    holds(hang(server.qpn, "process_stopped", "completion")["hang"], owner=state)
    explain.only("process_stopped", f"server (pid {server.pid})", phrase, "not being polled")
    resume()
    equal(server.status(), 0)
    recovers()


@case
def process_that_is_stopped():
    def stop(server, _):
        server.stop()
        return lambda: os.kill(server.pid, signal.SIGCONT)

    owner_cannot_run(stop, "stopped", "kill -CONT")


@case
def process_that_is_frozen():
    def freeze(_, group):
        lab.write(f"{group}/cgroup.freeze", "1")
        explain.await_text(f"{group}/cgroup.events", "frozen 1")
        return lambda: lab.write(f"{group}/cgroup.freeze", "0")

    owner_cannot_run(freeze, "frozen", "frozen with its cgroup")


@case
def stopped_process_with_nothing_to_poll_is_named_too():
    _, server = rank.pair()
    server.stop()
    explain.only("process_stopped", f"server (pid {server.pid})", f"kill -CONT {server.pid}")
    equal(explain.alarming(), ["processes_stopped"])


@case
def idle_busy_and_receiving_qps_are_not_stuck():
    snap.set_parameter("stall_ms", 2 * SOON_MS)
    used, waiting = rank.pair()
    equal(used.write(), 0)
    waiting.receive()
    busy, _ = rank.pair()
    # It began last, so its record shows that the others have had their time.
    stuck, _ = rank.pair()
    stuck.send()
    wait_for(lambda: equal(busy.write(), 0) or snap.count(), 60)
    equal(snap.only()["qpn"], stuck.qpn)


if __name__ == "__main__":
    ktap.main(*explain.modules(), before_each=explain.clear)
