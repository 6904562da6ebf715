#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""`rdmadiag ping` over RoCE."""

import errno
import json
import os
import re
import signal
import tempfile
import time

from lib import ktap, lab, mad, pingd, tracing
from lib.ktap import case, cases, defer, equal, holds, wait_for
from lib.pingd import NAME, NOBODY, PEER, give_neighbour, ping, refused, set_names, unload_for_now

IMPOSTOR = "2001:db8::77"


def impostor(arguments):
    """Start a ping from the peer to an address for which only the test answers."""
    give_neighbour(IMPOSTOR)
    return mad.Tap(), lab.start(f"{PEER} rdmadiag ping --json {arguments} {IMPOSTOR}")


def answer(request, reply, **changes):
    addressing = {"qpn": request.source_qpn, "source_qpn": mad.GSI_QPN, "source": IMPOSTOR}
    mad.send(reply, **(addressing | changes))


def pong(tid, name):
    return mad.ping(tid, method=mad.GET_RESPONSE, data=name)


def result(process, status):
    output, errors = process.communicate(timeout=30)
    assert process.returncode == status, (output, errors)
    return json.loads(output)


@cases(
    {
        "ipv4": ("", "192.0.2.2", "rxe0"),
        "ipv6": ("", "2001:db8::2", "rxe0"),
        "ipv4_back": (PEER, "192.0.2.1", "rxe1"),
        "ipv6_back": (PEER, "2001:db8::1", "rxe1"),
        "ipv4_self": ("", "192.0.2.1", "rxe0"),
        "ipv6_self": ("", "2001:db8::1", "rxe0"),
        "gid": ("", "0000:0000:0000:0000:0000:ffff:c000:0202", "rxe0"),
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
    for arguments in (f"{target}%veth0", f"-d rxe0 {target}"):
        holds(ping(f"-c 1 {arguments}"), received=1, address=target)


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
def runs_until_interrupted():
    process = lab.start("rdmadiag ping -i 0.02 -W 20 192.0.2.2")
    for _ in range(8):
        assert process.stdout.readline().startswith("Pong")
    process.send_signal(signal.SIGINT)
    sent = re.search(r"^(\d+) sent, \d+ received.*\nrtt min", process.stdout.read(), re.MULTILINE)
    assert int(sent[1]) >= 8
    process.wait(20)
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
def no_pingd():
    unload_for_now()
    for target in ("192.0.2.2", "2001:db8::2"):
        seen = ping(f"-c 2 {target}", 1)
        holds(seen, outcome="no_pingd", received=0, refused=2, mad_status=12, name=None)
    assert "modprobe ib_pingd" in lab.run("rdmadiag ping -c 1 192.0.2.2", 1)


@case
def no_route():
    seen = ping("203.0.113.1", 1, PEER)
    holds(seen, outcome="no_route", target="203.0.113.1", sent=0, device=None, rtt_us=None)
    assert "no route to 2001:db8:1::1" in lab.run(f"{PEER} rdmadiag ping 2001:db8:1::1", 1)


@case
def many_targets_tell_the_failures_apart():
    give_neighbour(IMPOSTOR)
    expected = {
        "192.0.2.1": ("replied", 2, 2),
        "2001:db8::1": ("replied", 2, 2),
        "203.0.113.1": ("no_route", 0, 0),
        "192.0.2.99": ("no_neighbour", 0, 0),
        NOBODY: ("no_neighbour", 0, 0),
        IMPOSTOR: ("silence", 2, 0),
    }
    seen = ping(f"-c 2 {' '.join(expected)}", 1, PEER)
    rows = [(r["target"], (r["outcome"], r["sent"], r["received"])) for r in seen]
    equal(rows, list(expected.items()))
    equal({tuple(row) for row in seen}, {tuple(ping("-c 1 192.0.2.2"))})


@case
def targets_from_a_file_make_a_table():
    with tempfile.NamedTemporaryFile() as file:
        file.write("Hosts of rack 7\r\n\r\n192.0.2.2 # peer\r\n2001:db8::2\r\n".encode("utf-16"))
        file.flush()
        lines = lab.run(f"rdmadiag ping -c 1 --file {file.name}").splitlines()
    rows = [(row[:5], row[-2:]) for row in map(str.split, lines[1:])]
    targets = ("192.0.2.2", "2001:db8::2")
    equal(rows, [([target, "replied", "1", "1", "0%"], ["rxe0", NAME]) for target in targets])
    # One that cannot be tried costs only its own row.
    seen = ping("-c 1 ff02::1 192.0.2.2", 2)
    equal([row["outcome"] for row in seen], ["error", "replied"])


@case
def more_targets_than_threads():
    seen = ping(f"-c 1 -W 30 {'192.0.2.2 ' * 40}")
    equal([row["received"] for row in seen], [1] * 40)


@case
def deadline_ends_an_endless_run():
    seen = ping("-w 0.5 -W 20 192.0.2.2")
    assert 0 < seen["received"] == seen["sent"] <= 51, seen


@case
def flow_label_reaches_the_driver():
    """rxe does not put it on the wire, so this looks at the address handle's attributes."""
    # The flow label follows a pointer and a GID in struct rdma_ah_attr.
    handles = tracing.calls("rxe_init_av", "label=+24($arg1):u32")
    holds(ping("-c 1 -F 0xabcde 2001:db8::2"), flow_label=0xABCDE, received=1)
    assert any(f"label={0xABCDE}" in line for line in handles()), handles()


@case
def outlives_packets_that_its_host_refuses():
    """rxe breaks the QP that sent one."""
    ping("-c 1 192.0.2.2")
    lab.run("tc qdisc add dev veth0 root pfifo limit 0")
    defer(lab.attempt, "tc qdisc delete dev veth0 root")
    process = lab.start("rdmadiag ping -i 0.1 -W 0.5 192.0.2.2")
    assert process.stdout.readline().startswith("No reply from 192.0.2.2: seq=1")
    lab.run("tc qdisc delete dev veth0 root")
    assert any(line.startswith("Pong") for line in process.stdout)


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
def flood():
    holds(ping("-f -c 300 -W 20 192.0.2.2"), sent=300, received=300, duplicates=0)


@case
def iwarp_has_no_mads():
    with lab.siw():
        assert ("siw0", 1) not in pingd.ports()
        for arguments in (lab.SIW_ADDRESS, "-d siw0 192.0.2.2"):
            refused(f"rdmadiag ping {arguments}", "siw0 is an iWARP device, and iWARP has no MADs")


@case
def driver_with_no_ud_qp_cannot_send():
    """rxe, whose QPs each have a socket, is made to refuse one as mana does."""
    refusal = f"target=rdma_rxe functions=sock_create_kern results={-errno.EOPNOTSUPP} running=1"
    with lab.loaded("rdmadiag_refuse", refusal):
        with lab.no_network():
            lab.unload("rdma_rxe")
        lab.write("/sys/module/rdmadiag_refuse/parameters/nth", "1")
        refused("rdmadiag ping -c 1 192.0.2.2", "rxe0 cannot send pings")


@case
def needs_net_raw():
    nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups"
    refused(f"{nobody} rdmadiag ping 192.0.2.2", "CAP_NET_RAW")
    granted = f"{nobody} --inh-caps +net_raw --ambient-caps +net_raw"
    holds(ping("-c 1 192.0.2.2", prefix=granted), received=1)


@case
def wrong_calls():
    for arguments, fix in {
        "": "<TARGET>",
        "-c 0 192.0.2.2": "1..=1000000",
        "-i 0 192.0.2.2": "from 0.001 to 3600",
        "-W nan 192.0.2.2": "from 0.001 to 3600",
        "--tclass 256 192.0.2.2": "0..=255",
        "-F 0x100000 192.0.2.2": "0..=1048575",
        "--like 1 192.0.2.2": "cannot be used with",
        "--like 999999": "no record" if lab.built_in("ib_qpsnap") else "modprobe ib_qpsnap",
        "--file /dev/null": "names no target",
        "7": "no InfiniBand port",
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
        refused(f"rdmadiag ping {arguments}", fix)


ktap.main(lab.network(), pingd.serving(), before_each=set_names)
