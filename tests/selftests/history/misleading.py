#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Situations that invite a wrong answer."""

import os
import re
import signal
import time

from lib import explain, jobs, ktap, lab, prom, rank, series, snap
from lib.ktap import case, cases, defer, equal, holds, wait_for
from pyverbs import cm_enums as cm
from pyverbs import enums as e
from pyverbs.cmid import CMID, AddrInfo, CMEvent, CMEventChannel, ConnParam
from pyverbs.qp import QPCap, QPInitAttr

RETRY_EXCEEDED = 12


@cases({"512": (), "65536": ()})
def requests_of_any_size_are_seen_to_be_lost(size):
    cut = lab.cutter()
    command = f"ib_write_bw -F -x 1 -s {size} -t 4 -D 600 -u 17"
    snap.set_parameter("stall_ms", 2000)
    jobs.serve(f"{command} -d rxe1")
    sent = "/sys/class/net/veth0/statistics/tx_packets"
    before = int(lab.read(sent))
    lab.start(f"{command} -d rxe0 127.0.0.1")
    wait_for(lambda: int(lab.read(sent)) > before + 500, 60)
    cut()
    wait_for(snap.count, 60)
    (found,) = (one for one in explain.findings() if one["qpn"])
    guesses = explain.guessed(found)
    assert "requests_lost" in guesses and "answers_lost" not in guesses, found


@case
def peer_that_was_destroyed_later_was_there_at_the_time():
    cut = lab.cutter()
    client, server = rank.pair()
    cut()
    equal(client.write(), RETRY_EXCEEDED)
    snap.only()
    server.destroy()
    found = explain.only("retry_exceeded")
    equal((found["order"]["first"], found["disagreements"]), (0, []))
    text = lab.run("rdmadiag explain", status=1)
    assert "there at the time" in text and not re.search(r"Other end:? +gone", text), text


@cases(
    {
        "unnoticed": ("write", "rkey_deregistered", True),
        "that_fails_the_requester": ("write", "rkey_deregistered", False),
        "of_a_send_unnoticed": ("send", "recv_lkey_deregistered", True),
        "of_a_send_that_fails": ("send", "recv_lkey_deregistered", False),
    }
)
def race_at_teardown(_, request, cause, unnoticed):
    if unnoticed:
        # The refusal never arrives, as when the requester has closed its end meanwhile.
        lab.run("tc qdisc add dev veth0 clsact")
        defer(lab.run, "tc qdisc delete dev veth0 clsact")
        lab.run("tc filter add dev veth0 ingress protocol ip u32 match u8 0 0 action drop")
    rank.Rank(rank.FAR).tear_down_under(request)
    (refusal,) = snap.records(f"--device {rank.FAR}")
    holds(refusal, cause=cause, teardown_race=True)
    if unnoticed:
        equal((explain.findings(), explain.alarming()), ([], []))
    else:
        explain.only(cause)
        assert explain.alarming()


def cm_event(channel, kind):
    event = CMEvent(channel)
    equal(event.event_type, kind)
    return event


def connect_by_rdma_cm():
    """Return a client, a server, the server's channel, and what must outlive them."""
    near, far = CMEventChannel(), CMEventChannel()
    client = CMID(creator=near)
    client.resolve_addr(AddrInfo(dst="192.0.2.2", dst_service="7471", port_space=cm.RDMA_PS_TCP))
    cm_event(near, cm.RDMA_CM_EVENT_ADDR_RESOLVED).ack_cm_event()
    client.resolve_route()
    cm_event(near, cm.RDMA_CM_EVENT_ROUTE_RESOLVED).ack_cm_event()
    client.create_qp(QPInitAttr(e.IBV_QPT_RC, cap=QPCap()))
    with open("/run/netns/peer") as namespace:
        os.setns(namespace)
    listener = CMID(creator=far)
    address = {"src": "192.0.2.2", "src_service": "7471", "port_space": cm.RDMA_PS_TCP}
    listener.bind_addr(AddrInfo(**address, flags=cm.RAI_PASSIVE))
    listener.listen()
    client.connect(ConnParam())
    request = cm_event(far, cm.RDMA_CM_EVENT_CONNECT_REQUEST)
    server = CMID(creator=request, listen_id=listener)
    request.ack_cm_event()
    server.create_qp(QPInitAttr(e.IBV_QPT_RC, cap=QPCap()))
    server.accept(ConnParam())
    for channel in near, far:
        cm_event(channel, cm.RDMA_CM_EVENT_ESTABLISHED).ack_cm_event()
    return client, server, far, near, listener


def refuse_a_late_send(straggler):
    """Another QP sends what the fabric would have held up."""
    own = straggler.create()
    straggler.connection = connect_by_rdma_cm()
    client, server, channel, *_ = straggler.connection
    buffer = server.reg_msgs(64)
    server.post_recv(buffer)
    client.disconnect()
    cm_event(channel, cm.RDMA_CM_EVENT_DISCONNECTED).ack_cm_event()
    target = {"qpn": server.qpn, "gid": "0000:" * 5 + "ffff:c000:0202", "rkey": 0, "buffer": 0}
    psn = server.query_qp(e.IBV_QP_RQ_PSN)[0].rq_psn
    straggler.connect(own, target, timeout=0, sq_psn=psn)
    buffer.close()
    straggler.send()
    wait_for(lambda: server.query_qp(e.IBV_QP_STATE)[0].qp_state == e.IBV_QPS_ERR)
    straggler.destroy()
    return "refused"


@case
def crash_after_the_disconnect_is_only_a_teardown():
    """Debian's qperf server ends so."""
    process = rank.Rank(rank.NEAR)
    equal(process.do(refuse_a_late_send), "refused")
    process.kill(signal.SIGSEGV)
    holds(snap.only(), cause="recv_lkey_deregistered", teardown_race=True)
    equal((explain.findings("--all"), explain.alarming()), ([], []))


@case
def pingd_does_not_serve_once_rxe_has_lost_qp1():
    lab.renew_network()
    with lab.loaded("ib_pingd"):
        lab.run("rdmadiag ping -c 1 -W 20 192.0.2.2")
        lab.run("ip -netns peer -batch -", input="link set veth1 down\nlink set veth1 up")
        if not series.RXE_FAILS_WITH_LINK:
            wait_for(lambda: "ACTIVE" in lab.read("/sys/class/infiniband/rxe0/ports/1/state"))
            lab.run("rdmadiag ping -c 1 -W 20 192.0.2.2")
            assert "qp1_failed" not in lab.read("/proc/driver/ib_pingd")
            return
        explain.await_text("/proc/driver/ib_pingd", "qp1_failed")
        wait_for(lambda: "ACTIVE" in lab.read("/sys/class/infiniband/rxe0/ports/1/state"))
        equal(prom.series(lab.run("rdmadiag metrics"))["pingd_serving{device=rxe1,port=1}"], 0)
        result = lab.attempt("rdmadiag ping -c 1 192.0.2.2")
        advice = result.stdout + result.stderr
        assert "not serving" in advice and "4791" not in advice, result
        revive = re.search(r"rdma link delete .*", advice)[0]
        assert revive in lab.run("rdmadiag doctor", status=1)
        lab.run(["ip", "netns", "exec", "peer", "sh", "-c", revive])
        wait_for(lambda: lab.attempt("rdmadiag ping -c 1 192.0.2.2").returncode == 0)


@case
def commands_for_a_link_local_peer_run_as_printed():
    client, server = rank.join(rank.Rank("rxe0"), rank.Rank("rxe1"), ("fe80", "fe80"))
    server.destroy()
    equal(client.write(), RETRY_EXCEEDED)
    text = lab.run(f"rdmadiag snap show {snap.only()['id']}") + lab.run(
        "rdmadiag explain", status=1
    )
    commands = set(re.findall(r"rdmadiag (?:ping|snap) .*", text))
    assert any("fe80" in command for command in commands), text
    with lab.loaded("ib_pingd", "ask_peer=1"):
        for command in commands:
            endless = command.startswith("rdmadiag ping fe80")
            lab.run(command + " -c 1 -W 20" * endless)


@case
def bundle_of_a_roce_host_has_the_nics_state_and_misses_no_ibswitches():
    lab.run("rdmadiag report -o /tmp/roce.tar.gz")
    defer(lab.run, "rm /tmp/roce.tar.gz")
    members = lab.run("tar tf /tmp/roce.tar.gz")
    assert "ethtool_-S_veth0" in members and "ibswitches" not in members, members
    (host,) = lab.rdmadiag("explain /tmp/roce.tar.gz")["hosts"]
    assert "ibswitches" not in str(host["gaps"]), host


def step_clock(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


@case
def step_of_the_clock_leaves_one_time_and_is_mentioned():
    lab.fault("peer-gone")
    step_clock(7200)
    defer(step_clock, -7200)
    record = snap.only("--since 10m")
    found = explain.only("retry_exceeded", options="--since 10m")
    equal(record["time"][:18], found["time"][:18])
    assert abs(record["clock_step_ns"] / 1e9 - 7200) < 5, record
    for command, status in ((f"snap show {record['id']}", 0), ("snap list", 0), ("explain", 1)):
        result = lab.attempt(f"rdmadiag {command}")
        assert result.returncode == status and "stepped" in result.stdout + result.stderr, result


ktap.main(*explain.modules(), before_each=explain.clear)
