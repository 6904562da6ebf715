#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The stock clients and `rdmadiag ping` on InfiniBand, between the two ports of ib_testdev."""

import ipaddress
import os
import re
import struct

from lib import drivers, ktap, lab, pingd
from lib.ktap import case, defer, equal, holds, wait_for
from lib.pingd import NAME, Meter, ping, ports, refused, reload_for_now, unload_for_now
from lib.umad import Server
from lib.uverbs import Command, UserQp

# Where address handles cost a command, a flood that outruns the workers is partly dropped.
DEVICE = "ports=2 driver=mlx4"
FROM_1 = "-C testdev0 -P 1"
GIDS = {port: ipaddress.ip_address(f"fe80::200:7e:57de:{port}") for port in (1, 2)}


class CabledQp(UserQp):
    """A QP that is connected to another of the device, and not to a made-up peer."""

    def connect_to(self, other):
        self._other = other
        self.connect()

    def _call(self, command, request, reply_format=""):
        if command == Command.MODIFY_QP:
            request = bytearray(request)
            struct.pack_into("=H", request, 20, self._other.port)
            struct.pack_into("=I", request, 84, self._other.qpn)
        return super()._call(command, bytes(request), reply_format)


def cabled_pair():
    near, far = CabledQp(port=1), CabledQp(port=2)
    for qp, other in [(near, far), (far, near)]:
        defer(qp.close)
        qp.connect_to(other)
    return near, far


def stock_server():
    server = lab.start("ibping -S -C testdev0 -P 2")
    wait_for(lambda: lab.attempt("rdmadiag ping -c 1 2").returncode == 0)
    return server


@case
def ibping_count():
    for port, lid in [(1, 2), (2, 1)]:
        meter = Meter("testdev0", lid)
        output = lab.run(f"ibping -C testdev0 -P {port} -c {port} {lid}")
        equal(output.count(f"Pong from {NAME} (Lid {lid})"), port)
        holds(meter.settled(), requests=port, replies=port)


@case
def ibping_flood():
    meter = Meter("testdev0", 2)
    output = lab.run(f"ibping {FROM_1} -t 20000 -f -c 1000 2")
    assert "1000 packets transmitted, 1000 received" in output, output
    holds(meter.settled(), requests=1000, replies=1000)


@case
def ibping_oui():
    reload_for_now("oui=0x123456")
    assert f"Pong from {NAME}" in lab.run(f"ibping {FROM_1} -o 0x123456 -c 1 2")
    assert " 0 received" in lab.run(f"ibping {FROM_1} -f -c 1 2")
    holds(ping("-c 1 -o 0x123456 2"), received=1)
    holds(ping("-c 1 2", 1), outcome="no_pingd")


@case
def ibsysstat_is_off_by_default():
    # The client does not look at the status, so the MAD core's refusal reads as an empty name.
    equal(lab.run(f"ibsysstat {FROM_1} 2 host").strip(), "")
    holds(ports()["testdev0", 2], sysstat="off")


@case
def ibsysstat():
    reload_for_now("sysstat=1")
    defer(pingd.set_names)
    equal(lab.run(f"ibsysstat {FROM_1} 2 ping"), "sysstat ping succeeded\n")
    equal(lab.run(f"ibsysstat {FROM_1} 2 host"), f"{NAME}\n")
    pingd.set_names(b"other", b"example.org")
    equal(lab.run(f"ibsysstat {FROM_1} 2 host"), "other.example.org\n")
    holds(ports()["testdev0", 2], sysstat="serving", requests=3)

    # With more than three CPUs, this takes RMPP.
    listed = lab.run(f"ibsysstat {FROM_1} -t 20000 2 cpu").strip().splitlines()
    models = re.findall(r"^model name\s*: (.*)", lab.read("/proc/cpuinfo"), re.MULTILINE)
    equal(len(listed), os.cpu_count())
    for number, (line, model) in enumerate(zip(listed, models, strict=True)):
        assert re.fullmatch(rf"cpu {number}: model {re.escape(model)} MHZ [1-9]\d*\.\d{{3}}", line)


@case
def by_lid():
    expected = {"name": NAME, "received": 5, "device": "testdev0"}
    holds(ping("2"), address="LID 2", source="LID 1", port=1, lid=2, **expected)
    holds(ping("-d testdev0 -P 2 0x1"), source="LID 2", port=2, **expected)
    holds(ping("-f -c 200 -W 20 2"), received=200)
    holds(ping("-c 1 -W 0.2 9", 1), outcome="silence", sent=1)
    refused("rdmadiag ping 49152", "not a unicast LID")
    refused("rdmadiag ping --tclass 8 2", "use --sl")


@case
def by_lid_against_the_stock_server():
    unload_for_now()
    holds(ping("-c 1 2", 1), outcome="no_pingd")
    stock_server()
    holds(ping("2"), name=f"{NAME}.(none)", received=5)
    holds(ping("-c 1 --sweep-size 2", 1), outcome="no_echo", received=1, largest_ok=None)


@case
def taken_port_is_skipped():
    unload_for_now()
    server, log = stock_server(), ktap.KernelLog()
    lab.load("ib_pingd")
    assert "testdev0 port 2: the ping class is taken" in log.read()
    holds(ports()["testdev0", 2], state="taken", echo_qpn=0)
    holds(ping("-c 1 -P 2 1"), name=NAME)
    equal(server.poll(), None)
    lab.unload("ib_pingd")


@case
def by_gid():
    """The test plays the subnet administrator."""
    administrator = Server(0x03, 2)
    path = {56 + 40: (2).to_bytes(2), 56 + 53: b"\x05"}
    process = lab.start(f"rdmadiag ping -c 1 {GIDS[2].exploded}")
    _, query = administrator.answer(path)
    equal((query[16:18], query[64:96]), (b"\x00\x35", GIDS[2].packed + GIDS[1].packed))
    assert process.communicate(timeout=30)[0].startswith(f"Pong from {NAME} ({GIDS[2]})")

    process = lab.start("rdmadiag ping -c 1 fe80::9")
    administrator.answer({4: b"\x03\x00"})
    assert "knows no path to fe80::9" in process.communicate(timeout=30)[0]
    equal(process.returncode, 1)

    # ib_pingd's reply must have a global header too, or the MAD core would drop it.
    arguments = f"-c 1 -W 20 --tclass 104 --flow-label 0xabcde {GIDS[2]}"
    process = lab.start(f"rdmadiag ping {arguments}")
    administrator.answer(path)
    equal(process.wait(30), 0)

    responder = Server(0x32, 1, oui=1)
    process = lab.start(f"rdmadiag ping -o 1 {arguments}")
    administrator.answer(path)
    header, _ = responder.answer({})
    equal(struct.unpack_from("!30xBx?xxB16xI", header), (5, True, 104, 0xABCDE))
    equal(process.wait(30), 0)


@case
def like_and_ask_peer_by_lid():
    defer(lab.unload, "ib_qpsnap")
    lab.load("ib_qpsnap")
    pingd.set_parameter("ask_peer", 1)
    near, far = cabled_pair()
    lab.testdev(f"event {far.qpn} 3")
    record = lab.rdmadiag(f"snap take testdev0 {near.qpn}")

    peer = lab.rdmadiag(f"snap show {record['id']} --ask-peer")["peer"]
    holds(peer, exists=True, state="ERR", mtu=2048, cause="access_violation")
    # libibverbs has no provider for this device, so only MADs can be sent.
    seen = ping(f"-c 1 --like {record['id']}")
    holds(seen, address="LID 2", received=1, largest_ok=None)
    holds(seen["like"], works=None, mtu=2048)


@case
def port_with_no_qp1_is_skipped_and_cannot_send():
    log = ktap.KernelLog()
    drivers.load_for_now(DEVICE, "no_qp1=1")
    equal([port for device, port in ports() if device == "testdev0"], [2])
    assert "ib_pingd" not in log.read()
    refused("rdmadiag ping -d testdev0 -P 1 2", "cannot send pings: it has no QP1")
    holds(ping("-c 1 2"), port=2, received=1)


@case
def slow_address_handles_leave_the_port_and_the_firmware_free():
    drivers.load_for_now(DEVICE, "driver=erdma")
    meter, other = Meter("testdev0", 2), Server(0x32, 1, oui=1)
    revive = drivers.hang("hang_handles", 2)
    lab.attempt("rdmadiag ping -f -c 40 -W 0.01 2")
    wait_for(lambda: ports()["testdev0", 2]["requests"] == 40)
    equal(drivers.count("waiting"), 1)

    # The CM's messages come through the same thread as this one.
    lab.start("rdmadiag ping -c 1 -o 1 2")
    other.receive()
    equal(drivers.count("waiting"), 1)
    revive()
    counted = meter.settled(40)
    assert counted["replies"] > 0 and counted["replies"] + counted["busy"] == 40, counted


@case
def peer_that_cannot_be_queried_answers_from_what_it_was_given():
    lab.unload("ib_qpsnap")
    drivers.load_for_now(DEVICE, "driver=ionic")
    defer(lab.unload, "ib_qpsnap")
    _, far = cabled_pair()
    lab.load("ib_qpsnap")
    pingd.set_parameter("ask_peer", 1)

    def peer_of(qp):
        record = lab.rdmadiag(f"snap take testdev0 {qp.qpn}")
        return lab.rdmadiag(f"snap show {record['id']} --ask-peer")["peer"]

    # Nothing is known of a QP that is older than ib_qpsnap.
    later = CabledQp(port=1)
    defer(later.close)
    later.connect_to(far)
    holds(peer_of(later), exists=None)
    near, far = cabled_pair()
    holds(peer_of(near), exists=True, state=None)
    equal(drivers.count("queries"), 0)


@case
def ports_go_with_their_device():
    assert {("testdev0", 1), ("testdev0", 2)} <= ports().keys(), ports()
    defer(lab.load, "ib_testdev", DEVICE)
    lab.unload("ib_testdev")
    assert not any(device == "testdev0" for device, _ in ports())


lab.unload("ib_testdev")
ktap.main(lab.network(), lab.loaded("ib_testdev", DEVICE), pingd.serving())
