#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""ib_pingd on RoCE: its answers to hand-made requests, and its limits."""

import ctypes
import itertools
import os
import struct
import threading
import time

from lib import ktap, lab, mad, pingd, series, tracing
from lib.ktap import case, defer, equal, holds, wait_for
from lib.mad import echo
from lib.pingd import NAME, NOBODY, PEER, Meter, counters, give_neighbour, ping, ports

# How many requests may wait for neighbours: in all, and of one sender.
WAITING, SHARE = 32, 8
FLOODER = "2001:db8::66"
# The attribute that asks for the echo QP and the MTU.
ECHO_QP = 0x20


def flood(sources, send=lambda tid, source: mad.send(mad.ping(tid), source=source)):
    """Send requests from these addresses in turn, until the returned function is called."""
    stop = threading.Event()

    def run():
        for tid, source in zip(range(5000), itertools.cycle(sources)):
            send(tid, source)
            if stop.wait(0 if tid < 200 else 0.005):
                break

    def end():
        stop.set()
        thread.join()

    thread = threading.Thread(target=run)
    thread.start()
    defer(end)
    return end


def flood_from_nobody():
    end = flood([NOBODY])
    wait_for(lambda: counters()["backlog"] >= SHARE)
    return end


def flood_of_echoes():
    qpn = counters()["echo_qpn"]
    flood(
        ["2001:db8::1", NOBODY],
        lambda _, source: mad.send(echo(512, 512), qpn=qpn, qkey=mad.ECHO_QKEY, source=source),
    )
    wait_for(lambda: counters()["backlog"] >= SHARE)


def send_echo(payload, **options):
    mad.send(payload, qpn=counters()["echo_qpn"], qkey=mad.ECHO_QKEY, **options)


@case
def reply_is_built_from_zeros():
    tap, tid = mad.Tap(), 0xFEDCBA9876543210
    mad.send(mad.ping(tid, filler=b"\xff"))
    reply = mad.ping(tid, method=mad.GET_RESPONSE, data=NAME.encode())
    equal(tap.next()[1:], (mad.NO_QPN, mad.GSI_QKEY, mad.GSI_QPN, reply))


@case
def what_is_unknown_gets_its_status():
    tap, meter = mad.Tap(), Meter()
    # Send and Trap; Get of an unknown attribute; Set, Report, and a vendor's method.
    for method, attribute, reply, status in [
        (0x03, 0, None, None),
        (0x05, 0, None, None),
        (0x01, 0x1234, 0x81, 0x0C),
        (0x02, 0, 0x81, 0x08),
        (0x06, 0, 0x86, 0x08),
        (0x7F, 0, 0xFF, 0x08),
    ]:
        mad.send(mad.ping(method, method=method, attribute=attribute, filler=b"\xff"))
        if reply:
            equal(
                tap.next().mad, mad.ping(method, method=reply, attribute=attribute, status=status)
            )
    holds(meter.settled(6), requests=6, replies=4, ignored=2, dropped=0)


@case
def short_requests_are_counted():
    tap, meter, other = mad.Tap(), Meter(), Meter("rxe0")
    for length in (40, 128, 255):
        mad.send(mad.ping(length)[:length])
    mad.send(mad.ping(256))
    equal(mad.tid(tap.next().mad), 256)
    ping("-c 7 192.0.2.2")
    holds(meter.settled(11), requests=11, replies=8, short=3, dropped=0)
    holds(other.settled(), requests=0)
    holds(counters(), state="serving", sysstat="off")


@case
def reply_keeps_the_traffic_class():
    # The last is marked as congested, which the reply must not claim.
    for target, sent, expected in [("2001:db8::2", 104, 104), ("192.0.2.2", 107, 106)]:
        tap = mad.Tap(ipv4=":" not in target)
        ping(f"-c 1 --tclass {sent} {target}")
        equal(tap.next().traffic_class, expected)


@case
def echo_is_never_larger_and_never_bounces():
    tap, meter = mad.Tap(), Meter()
    mad.send(mad.ping(1, attribute=ECHO_QP))
    told = struct.unpack_from("!4sIII", tap.next().mad, 40)
    equal(told, (b"\0RD\1", counters()["echo_qpn"], mad.ECHO_QKEY, 1024))

    send_echo(echo(64, 64, kind=2))
    send_echo(echo(64, 64), source_qpn=mad.GSI_QPN)
    send_echo(echo(64, 64)[:12])
    for size, back, length in [(1000, 1000, 1000), (100, 4096, 100), (1000, 0, 16)]:
        send_echo(echo(size, back))
        equal(tap.next()[1:], (mad.NO_QPN, mad.ECHO_QKEY, told[1], echo(length, back, kind=2)))
    holds(meter.settled(7), echoes=6, replies=4, ignored=3)

    # A request in the name of rxe0's echo QP costs one reply, and no more.
    other = Meter("rxe0")
    send_echo(echo(64, 64), source_qpn=ports()["rxe0", 1]["echo_qpn"])
    holds(other.settled(1), echoes=1, ignored=1, replies=0)


@case
def rate_is_limited_and_shared():
    rate = 20
    give_neighbour(FLOODER)
    pingd.set_parameter("rate", rate)
    meter, start, qpn = Meter(), time.monotonic(), counters()["echo_qpn"]

    def send(tid, source):
        mad.send(mad.ping(tid), source=source)
        mad.send(echo(64, 64), qpn=qpn, qkey=mad.ECHO_QKEY, source=source)

    end = flood([FLOODER], send)
    wait_for(lambda: counters()["limited"] > 100, 60)
    holds(ping("-c 5 -W 20 2001:db8::2"), received=5)
    end()
    seen = meter.settled()
    ktap.note(seen)
    assert rate < seen["replies"] <= rate * (time.monotonic() - start + 2), seen
    assert seen["echoes"] > 50 and seen["dropped"] == seen["limited"], seen


@case
def echoes_count_against_the_rate():
    pingd.set_parameter("rate", 1)
    meter, start = Meter(), time.monotonic()
    for _ in range(14):
        send_echo(echo(64, 64))
    seen = meter.settled(14)
    assert 1 <= seen["replies"] <= time.monotonic() - start + 2, seen
    holds(seen, limited=14 - seen["replies"])


@case
def slow_questions_are_limited():
    ping("-c 1 2001:db8::2")
    meter, start, before = Meter(), time.monotonic(), counters()["limited"]

    def ask():
        for tid in range(30):
            mad.send(mad.ping(tid, attribute=ECHO_QP), times=SHARE)
        return counters()["limited"] > before

    wait_for(ask, 60)
    seen, seconds = meter.settled(), time.monotonic() - start
    ktap.note(f"{seen} in {seconds:.1f} s")
    assert 100 <= seen["replies"] <= 100 * (seconds + 2), seen


@case
def questions_spare_the_driver():
    # Keep within the limit on slow questions, which the case before has used up.
    time.sleep(1)
    tap, queries, start = mad.Tap(), tracing.calls("ib_query_port"), time.monotonic()
    for tid in range(100):
        mad.send(mad.ping(tid, attribute=ECHO_QP))
        equal(struct.unpack_from("!I", tap.next().mad, 52), (1024,))
        time.sleep(0.02)
    assert 0 < len(queries()) <= 8 + time.monotonic() - start < 100, queries()


@case
def nothing_is_sent_to_a_group():
    defer(lab.run, f"ip -n peer neighbour delete {FLOODER} dev veth1")
    for group in ("ff:ff:ff:ff:ff:ff", "33:33:00:00:00:01"):
        lab.run(f"ip -n peer neighbour replace {FLOODER} lladdr {group} dev veth1")
        meter = Meter()
        mad.send(mad.ping(1), source=FLOODER)
        send_echo(echo(64, 64), source=FLOODER)
        holds(meter.settled(2), unresolved=2, replies=0)


@case
def rmpp_brings_no_more_than_there_is():
    pingd.reload_for_now("sysstat=1")
    tap, meter = mad.Tap(), Meter()
    mad.send(mad.cpu_list(1, mad.RMPP_DATA, segment=1, window=2**32 - 1))
    for acknowledged in (1000, 2**32 - 1):
        mad.send(mad.cpu_list(2, mad.RMPP_ACK, segment=acknowledged, window=2**32 - 1))
    holds(meter.settled(3), ignored=3, replies=0)

    mad.send(mad.cpu_list(3, mad.RMPP_ACK, segment=0, window=2**32 - 1))
    data = [tap.next().mad[40:] for _ in range(meter.settled(4)["replies"])]
    equal(b"".join(data).count(b" MHZ "), os.cpu_count())
    assert all(any(segment) for segment in data[:-1]) and data[-1].endswith(b"\0"), data


@case
def unresolved_floods_are_bounded_and_stall_nothing():
    ping("-c 1 2001:db8::2")
    for count, most in [(1, SHARE), (1000, WAITING)]:
        meter, before = Meter(), counters()["busy"]
        end = flood([f"2001:db8::1:{n:x}" for n in range(count)])
        wait_for(lambda: counters()["busy"] > before)  # noqa: B023 - it is called at once
        # One more is in the hands of the receive handler, and one of a worker that is done.
        backlogs = [counters()["backlog"] for _ in range(50)]
        assert 0 < max(backlogs) <= most + 2, backlogs
        if count > 1:
            lab.rping(7200)
        holds(ping("-c 10 -W 20 --sweep-size 2001:db8::2"), received=10, largest_ok=1024)
        end()
        seen = meter.settled()
        ktap.note(seen)
        assert seen["unresolved"] >= most and seen["limited"] == seen["failed"] == 0, seen


@case
def unload_during_flood():
    end = flood_from_nobody()
    pingd.unload_for_now()
    end()
    lab.load("ib_pingd")
    # With no agent the MAD core answers by itself, and stalls a second for each request.
    give_neighbour(NOBODY)
    holds(ping("-c 1 -W 20 2001:db8::2"), received=1)


@case
def unload_during_echoes():
    assert "ib_pingd" in lab.run(f"{PEER} rdma resource show pd")
    flood_of_echoes()
    pingd.unload_for_now()
    assert "ib_pingd" not in lab.run(f"{PEER} rdma resource show pd")


@case
def device_removed_during_flood():
    lab.renew_network()
    # Only the echoes go on: the MAD core cannot close a port safely while MADs come in.
    flood_from_nobody()()
    flood_of_echoes()
    lab.run(f"{PEER} rdma link delete rxe1")
    assert ("rxe1", 1) not in ports()


@case
def device_removed_during_unload():
    """The MAD core must keep the port open for as long as we are taking leave of it."""
    lab.need_module("ib_pingd")
    lab.renew_network()
    rdma = lab.start(f"{PEER} rdma -b -")
    lab.run("rdma link delete rxe0")
    leaving = tracing.calls("ib_unregister_mad_agent")
    functions = "ib_unregister_device_and_put", "ib_dealloc_pd_user", "ib_mad_remove_device"
    traces = [tracing.calls(function) for function in functions]
    defer(lab.load, "ib_pingd")

    # The unload has to wait for this request, and the request a second for its neighbour.
    mad.send(mad.ping(1), source=NOBODY)
    wait_for(lambda: counters()["backlog"])
    unload = threading.Thread(target=ctypes.CDLL(None).delete_module, args=(b"ib_pingd", 0))
    unload.start()
    wait_for(leaving)
    equal(rdma.communicate("link delete rxe1\n", 60), ("", ""))
    unload.join()

    lines = [trace() for trace in traces]
    ours = [line for line in lines[1] if f"-{unload.native_id} " in line]
    removal, left, closed = (tracing.seconds(some[0]) for some in (lines[0], ours, lines[2]))
    assert removal < left < closed, lines


@case
def devices_come_and_go():
    lab.renew_network()
    lab.run("rdma dev set rxe0 name renamed")
    assert ("renamed", 1) in ports() and ("rxe0", 1) not in ports(), ports()
    holds(ping("-c 1 192.0.2.1", prefix=PEER), received=1)

    count = 300 if series.RXE_DISASSOCIATES else 30
    process = lab.start(f"rdmadiag ping -c {count} -i 0.1 192.0.2.2")
    assert process.stdout.readline().startswith("Pong")
    lab.run("rdma link delete renamed", timeout=60)
    assert ("renamed", 1) not in ports()
    _, errors = process.communicate(timeout=40)
    if series.RXE_DISASSOCIATES:
        assert process.returncode == 2 and errors.startswith("rdmadiag: "), errors
    else:
        equal((process.returncode, errors), (0, ""))

    lab.run("rdma link add rxe0 type rxe netdev veth0")
    holds(ping("-c 1 192.0.2.1", prefix=PEER), received=1)
    holds(ports()["rxe0", 1], requests=1)


ktap.main(lab.network(), pingd.serving())
