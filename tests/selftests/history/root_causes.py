#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Status 12 and failed moves to RTR, whose cause is in a host's own network."""

import errno
import json
import os
import shutil
import tempfile

from lib import explain, ktap, lab, rank
from lib.ktap import case, defer, equal, fails, holds, wait_for
from lib.rank import Rank

RETRY_EXCEEDED = 12
WEST, EAST = "198.51.100.1", "198.51.100.129"


def batch(namespace, commands):
    lab.run(f"ip -netns {namespace} -batch -", input=commands)


def network(middle, west, east):
    """Make the hosts west and east, each with a device on eth0, and what lies between them."""
    for name in ("middle", "west", "east"):
        lab.run(f"ip netns add {name}")
        defer(lab.attempt, f"ip netns delete {name}")
        lab.run(f"ip netns exec {name} sh -c 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'")
    cables = (
        f"link add to-{to} up type veth peer name eth0 netns {to}\n" for to in ("west", "east")
    )
    batch("middle", "".join(cables) + middle)
    for name, commands in {"west": west, "east": east}.items():
        batch(name, f"link set eth0 up\n{commands}")
        lab.run(f"ip netns exec {name} rdma link add {name} type rxe netdev eth0")
        defer(lab.attempt, f"ip netns exec {name} rdma link delete {name}")
    return Rank("west", "client"), Rank("east", "server")


def routed():
    ranks = network(
        "address add 198.51.100.126/25 dev to-west\naddress add 198.51.100.254/25 dev to-east",
        f"address add {WEST}/25 dev eth0\nroute add default via 198.51.100.126",
        f"address add {EAST}/25 dev eth0\nroute add default via 198.51.100.254",
    )
    lab.run("ip netns exec middle sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'")
    return ranks


def working(client, server):
    rank.join(client, server)
    equal(client.write(), 0)
    return client, server


def behind_status_12(client, cause, *phrases):
    """Return the finding of a write that fails. No guess may stand beside its root cause."""
    equal(client.write(), RETRY_EXCEEDED)
    found = explain.only("retry_exceeded", *phrases)
    equal(list(explain.seen(found)), [cause])
    assert "guess" not in explain.guessed(found), found
    return found


@case
def link_local_gid_towards_a_peer_behind_a_router():
    client, server = routed()
    ours, theirs = client.create("fe80"), server.create("fe80")
    fails(errno.ETIMEDOUT, client.connect, ours, theirs)
    better = client.create()["index"]
    found = explain.only("neighbour_unresolved", "is link-local", f"Use GID index {better} ({WEST}")
    equal(list(explain.seen(found)), ["gid_link_local"])


@case
def no_route_back():
    client, _ = working(*routed())
    batch("east", "route delete default")
    found = behind_status_12(client, "route_missing", f"eth0 has no route to {WEST}")
    result = lab.attempt(explain.seen(found)["route_missing"]["command"])
    assert "unreachable" in result.stderr, result


@case
def route_in_a_table_that_no_rule_selects():
    client, server = working(*routed())
    batch("east", "route delete default\nroute add default via 198.51.100.254 table 7")
    found = behind_status_12(client, "rule_missing", "in table 7")
    (fix,) = (step.split("add the rule: ")[1] for step in found["next"] if "add the rule" in step)
    lab.run(fix)
    working(client, server)


def enter(_, namespace):
    with open(f"/run/netns/{namespace}") as file:
        os.setns(file, os.CLONE_NEWNET)


@case
def container_whose_namespace_has_no_name():
    client, server = working(*routed())
    server.do(enter, "east")
    batch("east", "route delete default")
    lab.run("ip netns delete east")
    namespace = os.open(f"/proc/{server.pid}/ns/net", os.O_RDONLY)
    defer(os.close, namespace)
    defer(lab.run, f"nsenter --net=/proc/{os.getpid()}/fd/{namespace} rdma link delete east")
    # No device may go while the namespace does: Documentation/safety.rst says why.
    defer(lab.run, "ip netns exec west rdma link delete west")
    # On Linux 7.2 the deletions would wait for them.
    defer(client.kill)
    defer(server.kill)
    found = behind_status_12(client, "route_missing")
    assert f"--net=/proc/{server.pid}/ns/net" in explain.seen(found)["route_missing"]["command"]


@case
def arp_is_answered_by_the_wrong_interface():
    ports = "".join(f"link set to-{name} master switch\n" for name in ("west", "east", "spare"))
    client, server = network(
        "link add switch up type bridge\n"
        f"link add to-spare up type veth peer name eth1 netns east\n{ports}",
        f"address add {WEST}/24 dev eth0",
        f"address add {EAST}/24 dev eth0\naddress add 198.51.100.130/24 dev eth1\nlink set eth1 up",
    )
    ours, theirs = client.create(), server.create()
    server.connect(theirs, ours)
    batch("west", "neighbour flush all")
    # Both answer. This settles which is heard.
    lab.run("tc -netns east qdisc add dev eth0 root netem loss 100%")
    client.connect(ours, theirs)
    lab.run("tc -netns east qdisc delete dev eth0 root")
    (spare,) = json.loads(lab.run("ip -j -netns east link show eth1"))
    behind_status_12(client, "wrong_mac", f"at {spare['address']}, which is eth1", "arp_ignore=1")
    assert "arp_ignore=1" in lab.run("ip netns exec east rdmadiag doctor", status=1)


@case
def sound_network_has_no_root_cause():
    client, _ = working(*routed())
    lab.run("tc -netns middle qdisc add dev to-east root netem loss 100%")
    equal(client.write(), RETRY_EXCEEDED)
    found = explain.only("retry_exceeded")
    equal(explain.seen(found), {})
    assert "requests_lost" in explain.guessed(found), found


@case
def neighbours_that_cannot_be_read_give_no_root_cause():
    """On one link, IPv4 needs no route. Only the neighbour entries show that it did without."""
    ranks = network(
        "link add switch up type bridge\n"
        "link set to-west master switch\nlink set to-east master switch",
        f"address add {WEST}/25 dev eth0",
        f"address add {EAST}/25 dev eth0",
    )
    client, _ = working(*ranks)
    lab.run("tc -netns east qdisc add dev eth0 clsact")
    udp = "protocol ip u32 match ip protocol 17 0xff"
    lab.run(f"tc -netns east filter add dev eth0 ingress {udp} action drop")
    equal(client.write(), RETRY_EXCEEDED)
    equal(explain.seen(explain.only("retry_exceeded")), {})

    tools, question = tempfile.mkdtemp(), "-j neighbour show nud all"
    defer(shutil.rmtree, tools)
    hang = f'[ "$*" != "{question}" ] || exec sleep 1000'
    lab.write(f"{tools}/ip", f'#!/bin/sh\n{hang}\nexec {shutil.which("ip")} "$@"\n')
    os.chmod(f"{tools}/ip", 0o755)
    seconds, environment = 7 * ktap.PATIENCE, os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}
    result = json.loads(lab.run(f"rdmadiag explain --json --timeout {seconds}", 1, env=environment))
    gaps = {gap["source"]: gap["detail"] for gap in result["hosts"][0]["gaps"]}
    equal(gaps[f"ip netns exec west ip {question}"], f"it did not finish in {seconds} s")
    assert not [source for source in gaps if "ip -j" in source and question not in source], gaps
    equal([explain.seen(found) for found in result["findings"]], [{}])


@case
def link_that_went_down_comes_first():
    client, _ = working(*routed())
    batch("middle", "link set to-east down")
    explain.await_text(explain.HISTORY, "PORT_ERR")
    equal(client.write(), RETRY_EXCEEDED)
    down, failure = explain.causes("port_down", "retry_exceeded")
    holds(down, device="east")
    equal(list(explain.seen(failure)), ["link_down"])
    assert "process died" not in lab.run("rdmadiag explain", status=1)


@case
def class_0_is_dropped_and_class_104_passes():
    lab.run("tc -netns peer qdisc add dev veth1 clsact")
    defer(lab.run, "tc -netns peer qdisc delete dev veth1 clsact")
    client, _ = rank.pair()
    for match in ("ip tos 104 0xfc action pass", "ip protocol 17 0xff action drop"):
        lab.run(f"tc -netns peer filter add dev veth1 ingress prio 1 protocol ip u32 match {match}")
    with lab.loaded("ib_pingd"):
        wait_for(lambda: lab.attempt("rdmadiag ping -c 1 --tclass 104 192.0.2.2").returncode == 0)
        equal(client.write(), RETRY_EXCEEDED)
        command = "rdmadiag ping --sweep-class 192.0.2.2"
        explain.first_screen(command)
        result = lab.attempt(command)
    assert "pass with traffic class 104, and are lost with 0," in result.stdout + result.stderr, (
        result
    )


ktap.main(*explain.modules(), before_each=explain.clear)
