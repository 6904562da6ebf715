#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""ib_pingd and `rdmadiag ping`."""

import contextlib
import json
import os
import pathlib
import signal
import threading
import time

from lib import ktap, lab, mad
from lib.ktap import case, cases, defer, equal, holds, wait_for

PEER = "ip netns exec peer"
NAME = "node7"
MAX_BACKLOG = 128
# Addresses on the lab's link that nobody has.
NOBODY = "2001:db8::99"
IMPOSTOR = "2001:db8::77"
NAMES = [pathlib.Path("/proc/sys/kernel", name) for name in ("hostname", "domainname")]


def set_names(host=None, domain=b"(none)"):
    for path, name in zip(NAMES, (host or NAME.encode(), domain), strict=True):
        path.write_bytes(name + b"\n")


@contextlib.contextmanager
def names_restored():
    before = [path.read_bytes().removesuffix(b"\n") for path in NAMES]
    try:
        yield
    finally:
        set_names(*before)


def ports():
    lines = map(lab.fields, lab.read("/proc/driver/ib_pingd").splitlines())
    return {(line["device"], line["port"]): line for line in lines}


def counters():
    return ports()["rxe1", 1]


def settled(requests):
    """Return rxe1's counters once it has dealt with that many requests."""

    def done():
        now = counters()
        ended = now["replies"] + now["short"] + now["dropped"]
        return now["requests"] == ended >= requests and now["backlog"] == 0 and now

    return wait_for(done, 40)


def reload():
    lab.unload("ib_pingd")
    lab.load("ib_pingd")


def unload_for_now():
    defer(lab.load, "ib_pingd")
    lab.unload("ib_pingd")


def ping(arguments, status=0, prefix=""):
    return json.loads(lab.run(f"{prefix} rdmadiag ping -i 0.01 {arguments} --json", status))


def refused(command, mend):
    result = lab.attempt(command)
    assert (result.returncode, result.stdout) == (2, "") and mend in result.stderr, result


def load_testdev(parameters):
    lab.unload("ib_testdev")
    defer(lab.unload, "ib_testdev")
    lab.load("ib_testdev", parameters)


def impostor(arguments):
    """Start a ping from the peer to an address for which only the test answers."""
    give_neighbour(IMPOSTOR)
    return mad.Tap(), lab.start(f"{PEER} rdmadiag ping --json {arguments} {IMPOSTOR}")


def give_neighbour(address):
    """Have the peer send to veth0 for an address."""
    mac = lab.read("/sys/class/net/veth0/address").strip()
    lab.run(f"ip -n peer neighbour replace {address} lladdr {mac} dev veth1")
    defer(lab.run, f"ip -n peer neighbour delete {address} dev veth1")


def answer(request, reply, **changes):
    addressing = {"qpn": request.source_qpn, "source_qpn": mad.GSI_QPN, "source": IMPOSTOR}
    mad.send(reply, **(addressing | changes))


def pong(tid, name):
    return mad.ping(tid, method=mad.GET_RESPONSE, data=name)


def result(process, status):
    output, errors = process.communicate(timeout=30)
    assert process.returncode == status, (output, errors)
    return json.loads(output)


def flood():
    """Send requests that cannot be answered, until the returned function is called."""
    stop = threading.Event()

    def send():
        for tid in range(3000):
            mad.send(mad.ping(tid), source=NOBODY)
            if stop.wait(0 if tid < 2 * MAX_BACKLOG else 0.02):
                break

    def end():
        stop.set()
        thread.join()

    thread = threading.Thread(target=send)
    thread.start()
    defer(end)
    wait_for(lambda: counters()["backlog"] >= MAX_BACKLOG)
    return end


@cases(
    {
        "ipv4": ("", "192.0.2.2", "rxe0"),
        "ipv6": ("", "2001:db8::2", "rxe0"),
        "ipv4_back": (PEER, "192.0.2.1", "rxe1"),
        "ipv6_back": (PEER, "2001:db8::1", "rxe1"),
        "ipv4_self": ("", "192.0.2.1", "rxe0"),
        "ipv6_self": ("", "2001:db8::1", "rxe0"),
        "ipv4_mapped": ("", "::ffff:192.0.2.2", "rxe0"),
    }
)
def reaches(_, prefix, target, device):
    seen = ping(target, prefix=prefix)
    holds(seen, outcome="replied", name=NAME, sent=5, received=5, target=target, device=device)
    times = seen["rtt_us"]
    assert 0 < times["min"] <= times["median"] <= times["p99"] <= times["max"], times


@case
def link_local():
    def address(ip):
        links = json.loads(lab.run(f"{ip} -json -6 address show scope link -tentative"))
        return next((a["local"] for i in links for a in i["addr_info"] if "local" in a), None)

    wait_for(lambda: address("ip"))
    target = wait_for(lambda: address("ip -n peer"))
    holds(ping(f"-c 1 {target}%veth0"), received=1, address=target)


@case
def host_name():
    # ip-netns(8) lays these files over /etc.
    os.makedirs("/etc/netns/peer", exist_ok=True)
    defer(os.removedirs, "/etc/netns/peer")
    lab.write("/etc/netns/peer/hosts", "192.0.2.1 far\n2001:db8::1 far\n")
    defer(os.remove, "/etc/netns/peer/hosts")
    holds(ping("-c 1 -4 far", prefix=PEER), target="far", address="192.0.2.1", received=1)
    holds(ping("-c 1 -6 far", prefix=PEER), target="far", address="2001:db8::1", received=1)


@case
def chosen_source():
    lab.run("ip address add 192.0.2.3/24 dev veth0")
    defer(lab.run, "ip address delete 192.0.2.3/24 dev veth0")
    holds(ping("-c 1 -d rxe0 -I 192.0.2.3 192.0.2.2"), source="192.0.2.3", received=1)


@case
def text():
    lines = lab.run("rdmadiag ping -c 2 -i 0.01 192.0.2.2").splitlines()
    heads = sorted(line.split(" time=")[0] for line in lines[:2])
    equal(heads, [f"Pong from {NAME} (192.0.2.2): seq={n}" for n in (1, 2)])
    equal(lines[3], "2 sent, 2 received")


@case
def interrupt_prints_the_summary():
    process = lab.start("rdmadiag ping -c 2 -i 100 192.0.2.2")
    assert process.stdout.readline().startswith("Pong")
    process.send_signal(signal.SIGINT)
    assert "1 sent, 1 received" in process.communicate(timeout=20)[0]
    equal(process.returncode, 0)


@case
def closed_pipe_ends_quietly():
    process = lab.start("rdmadiag ping -c 500 -i 0.1 192.0.2.2")
    process.stdout.close()
    equal((process.wait(20), process.stderr.read()), (0, ""))


@cases(
    {
        "domain": (b"a", b"example.org", "a.example.org", "a.example.org"),
        "empty_domain": (b"a", b"", "a", "a"),
        "longest": (b"h" * 64, b"d" * 64, *["h" * 64 + "." + "d" * 64] * 2),
        "hostile": (
            b"\x1b[2J\xff",
            b"\xe2\x80\xae",
            "\x1b[2J\ufffd.\u202e",
            "\\u{1b}[2J\ufffd.\\u{202e}",
        ),
    }
)
def name(_, host, domain, in_json, in_text):
    set_names(host, domain)
    holds(ping("-c 1 192.0.2.2"), name=in_json)
    assert lab.run("rdmadiag ping -c 1 192.0.2.2").startswith(f"Pong from {in_text} (")


@case
def reply_is_built_from_zeros():
    tap, tid = mad.Tap(), 0xFEDCBA9876543210
    mad.send(mad.ping(tid, attribute=0x1234, filler=b"\xff"))
    reply = mad.ping(tid, method=mad.GET_RESPONSE, attribute=0x1234, data=NAME.encode())
    equal(tap.next()[1:], (mad.NO_QPN, mad.GSI_QKEY, mad.GSI_QPN, reply))


@case
def short_requests_are_counted():
    reload()
    tap = mad.Tap()
    for length in (40, 128, 255):
        mad.send(mad.ping(length)[:length])
    mad.send(mad.ping(256))
    equal(mad.tid(tap.next().mad), 256)
    ping("-c 7 192.0.2.2")
    holds(settled(11), requests=11, replies=8, short=3, dropped=0, state="serving")
    holds(ports()["rxe0", 1], requests=0)


@case
def flood_is_bounded_and_stalls_nothing():
    reload()
    end = flood()
    lab.rping(7200)
    backlogs = [counters()["backlog"] for _ in range(200)]
    assert 0 < max(backlogs) <= MAX_BACKLOG, backlogs
    end()
    seen = settled(MAX_BACKLOG)
    ktap.note(seen)
    holds(seen, dropped=seen["requests"], replies=0)
    holds(ping("-c 1 2001:db8::2"), received=1)


@case
def unload_during_flood():
    end = flood()
    unload_for_now()
    end()
    lab.load("ib_pingd")
    # With no agent the MAD core answers by itself, and stalls a second for each request.
    give_neighbour(NOBODY)
    holds(ping("-c 1 -W 20 2001:db8::2"), received=1)


@case
def device_removed_during_flood():
    lab.renew_network()
    flood()
    lab.run(f"{PEER} rdma link delete rxe1")
    assert ("rxe1", 1) not in ports()


@case
def no_pingd():
    unload_for_now()
    for target in ("192.0.2.2", "2001:db8::2"):
        seen = ping(f"-c 2 {target}", 1)
        holds(seen, outcome="no_pingd", received=0, refused=2, mad_status=12, name=None)
    assert "modprobe ib_pingd" in lab.run("rdmadiag ping -c 1 192.0.2.2", 1)


@case
def no_neighbour():
    for target in ("192.0.2.99", NOBODY):
        holds(ping(target, 1), outcome="no_neighbour", sent=0, name=None, rtt_us=None)


@case
def silence():
    tap, process = impostor("-c 2 -i 0.01 -W 0.2 --tclass 104")
    first, second = tap.next(), tap.next()
    equal(first.mad, mad.ping(mad.tid(first.mad)))
    equal(first[:3], (104, mad.GSI_QPN, mad.GSI_QKEY))
    assert mad.tid(first.mad) != mad.tid(second.mad)
    holds(result(process, 1), outcome="silence", sent=2, received=0, name=None, rtt_us=None)


@case
def false_replies():
    tap, process = impostor("-c 2 -i 0.01 -W 20")
    first, second = tap.next(), tap.next()
    tid = mad.tid(first.mad)
    answer(first, pong(tid ^ 1, b"stray"))
    answer(first, pong(tid, b"short")[:100])
    answer(first, pong(tid, b"long") + bytes(700))
    answer(first, pong(tid, b"other host"), source=NOBODY)
    answer(first, pong(tid, b"other QP"), source_qpn=2)
    answer(first, first.mad)
    answer(first, pong(tid, b"true"))
    answer(first, pong(tid, b"again"))
    answer(second, pong(mad.tid(second.mad), b"x" * 216))
    holds(result(process, 0), received=2, ignored=6, duplicates=1, name="x" * 216)


@case
def late_reply():
    tap, process = impostor("-c 2 -i 3 -W 0.001")
    request = tap.next()
    time.sleep(0.1)
    answer(request, pong(mad.tid(request.mad), b"late"))
    holds(result(process, 1), outcome="silence", received=0, late=1)


@case
def more_requests_than_buffers():
    holds(ping("-c 300 -W 20 192.0.2.2"), sent=300, received=300, duplicates=0)


@case
def devices_come_and_go():
    lab.renew_network()
    lab.run("rdma dev set rxe0 name renamed")
    assert ("renamed", 1) in ports() and ("rxe0", 1) not in ports(), ports()
    holds(ping("-c 1 192.0.2.1", prefix=PEER), received=1)

    process = lab.start("rdmadiag ping -c 300 -i 0.1 192.0.2.2")
    assert process.stdout.readline().startswith("Pong")
    lab.run("rdma link delete renamed", timeout=60)
    assert ("renamed", 1) not in ports()
    _, errors = process.communicate(timeout=40)
    assert process.returncode == 2 and errors.startswith("rdmadiag: "), errors

    lab.run("rdma link add rxe0 type rxe netdev veth0")
    holds(ping("-c 1 192.0.2.1", prefix=PEER), received=1)
    holds(ports()["rxe0", 1], requests=1)


@case
def iwarp_is_skipped():
    with lab.siw():
        assert ("siw0", 1) not in ports()
        refused(f"rdmadiag ping {lab.SIW_ADDRESS}", "no RoCE v2 address")


@case
def stock_ibping_on_two_ports():
    load_testdev("ports=2")
    for port in (1, 2):
        output = lab.run(f"ibping -C testdev0 -P {port} -c 2 {port}")
        equal(output.count(f"Pong from {NAME} (Lid {port})"), 2)
        holds(ports()["testdev0", port], requests=2, replies=2)
    lab.unload("ib_testdev")
    assert not any(device == "testdev0" for device, _ in ports())


@case
def taken_port_is_skipped():
    unload_for_now()
    load_testdev("ports=2")
    server = lab.start("ibping -S -C testdev0 -P 1")
    wait_for(lambda: "Pong" in lab.attempt("ibping -C testdev0 -P 1 -t 200 -c 1 1").stdout)
    log = ktap.KernelLog()
    lab.load("ib_pingd")
    assert "testdev0 port 1: the ping class is taken" in log.read()
    holds(ports()["testdev0", 1], state="taken")
    holds(ports()["testdev0", 2], state="serving")
    assert f"Pong from {NAME} (" in lab.run("ibping -C testdev0 -P 2 -c 1 2")
    equal(server.poll(), None)


@case
def needs_net_raw():
    nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups"
    refused(f"{nobody} rdmadiag ping 192.0.2.2", "CAP_NET_RAW")
    granted = f"{nobody} --inh-caps +net_raw --ambient-caps +net_raw"
    holds(ping("-c 1 192.0.2.2", prefix=granted), received=1)


@case
def wrong_calls():
    for arguments, mend in {
        "": "<TARGET>",
        "-c 0 192.0.2.2": "1..=1000000",
        "-i 0 192.0.2.2": "from 0.001 to 3600",
        "-W nan 192.0.2.2": "from 0.001 to 3600",
        "--tclass 256 192.0.2.2": "0..=255",
        "-4 -6 192.0.2.2": "cannot be used with",
        "-6 192.0.2.2": "no address of the family",
        "-I 2001:db8::1 192.0.2.2": "no address of the family",
        "-I 192.0.2.99 192.0.2.2": "cannot send from",
        "-d absent 192.0.2.2": "ibv_devices",
        "-d rxe1 192.0.2.2": "no RoCE v2 address of rxe1",
        "127.0.0.1": "no RoCE v2 address of any device",
        "fe80::1": "name its interface",
        "ff02::1": "not the address of one host",
        "''": "cannot resolve",
    }.items():
        refused(f"rdmadiag ping {arguments}", mend)
    refused(f"{PEER} rdmadiag ping 203.0.113.1", "no route")


ktap.main(lab.network(), names_restored(), lab.loaded("ib_pingd"), before_each=set_names)
