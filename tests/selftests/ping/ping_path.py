#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Finding what is wrong with a path: --sweep-size and --like, across a router."""

import contextlib
import time

from lib import ktap, lab, pingd, snap
from lib.ktap import case, cases, defer, equal, holds, wait_for
from lib.pingd import ping
from pyverbs import enums
from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

NEAR, FAR, FAR6 = "198.18.0.1", "198.18.1.1", "2001:db8:b::1"
# What a 1500-byte packet leaves after the IP, UDP, base and datagram headers and the CRC.
FITS, FITS6 = (1500 - ip - 8 - 12 - 8 - 4 for ip in (20, 40))
CLASS, LABEL = 104, 0x12345
RETRY_EXCEEDED = 12


def batch(command, lines):
    lab.run(f"{command} -batch -", input=lines)


@contextlib.contextmanager
def router():
    """near0, the router "hop" and far0, with an MTU of 9000 all the way."""
    try:
        batch(
            "ip",
            f"""netns add hop
            netns add far
            link add near mtu 9000 type veth peer name in mtu 9000 netns hop
            link add far mtu 9000 netns far type veth peer name out mtu 9000 netns hop
            address add {NEAR}/24 dev near
            address add 2001:db8:a::1/64 dev near nodad
            link set near up
            route add 198.18.1.0/24 via 198.18.0.2
            route add 2001:db8:b::/64 via 2001:db8:a::2""",
        )
        batch(
            "ip -n hop",
            """address add 198.18.0.2/24 dev in
            address add 198.18.1.2/24 dev out
            address add 2001:db8:a::2/64 dev in nodad
            address add 2001:db8:b::2/64 dev out nodad
            link set in up
            link set out up""",
        )
        batch(
            "ip -n far",
            f"""address add {FAR}/24 dev far
            address add {FAR6}/64 dev far nodad
            link set far up
            route add default via 198.18.1.2
            route add default via 2001:db8:b::2""",
        )
        lab.run("ip netns exec hop sysctl net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1")
        lab.run("rdma link add near0 type rxe netdev near")
        lab.run("ip netns exec far rdma link add far0 type rxe netdev far")
        yield
    finally:
        lab.attempt("rdma link delete near0")
        lab.attempt("ip netns exec far rdma link delete far0")
        lab.attempt("ip -force -batch -", input="link del near\nnetns del hop\nnetns del far\n")


def change(do, undo):
    """Change the router until the case ends, when both hosts forget the MTUs that they learnt."""
    defer(lab.run, "ip -n far route flush cache")
    defer(lab.run, "ip route flush cache")
    batch("ip -n hop", do)
    defer(batch, "ip -n hop", undo)


def end_of_gid(address):
    return "ffff:" + bytes(map(int, address.split("."))).hex(":", 2)


def has_gid(device, address):
    table = (lab.read(f"/sys/class/infiniband/{device}/ports/1/gids/{n}") for n in range(16))
    return any(end_of_gid(address) in gid for gid in table)


def failed_job(traffic_class=0):
    """Have an RC QP with an MTU of 4096 write 8 KiB to far0 and fail. Return its record's ID."""
    ends = []
    for name, address in [("near0", NEAR), ("far0", FAR)]:
        context = Context(name=name)
        defer(context.close)
        wanted = end_of_gid(address)
        index = next(n for n in range(16) if context.query_gid(1, n).gid.endswith(wanted))
        pd, cq = PD(context), CQ(context, 4)
        qp = QP(pd, QPInitAttr(qp_type=enums.IBV_QPT_RC, scq=cq, rcq=cq, cap=QPCap()))
        access = enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE
        ends.append((qp, (index, context.query_gid(1, index)), MR(pd, 8192, access), cq))
    for (qp, (index, _), *_), (other, (_, gid), *_) in (ends, ends[::-1]):
        route = GlobalRoute(gid, LABEL, index, 64, traffic_class)
        attr = QPAttr()
        attr.ah_attr = AHAttr(is_global=1, gr=route, port_num=1)
        attr.dest_qp_num, attr.path_mtu = other.qp_num, enums.IBV_MTU_4096
        attr.qp_access_flags, attr.timeout, attr.retry_cnt = access, 14, 2
        qp.to_rts(attr)

    (qp, _, local, cq), (_, _, remote, _) = ends
    write = SendWR(opcode=enums.IBV_WR_RDMA_WRITE, num_sge=1, sg=[SGE(local.buf, 8192, local.lkey)])
    write.set_wr_rdma(remote.rkey, remote.buf)
    qp.post_send(write)
    equal(wait_for(lambda: cq.poll()[1])[0].status, RETRY_EXCEEDED)
    return snap.only()["id"]


@case
def sweep_of_a_sound_path():
    holds(ping("-c 1 --sweep-size 192.0.2.2"), largest_ok=1024, port_mtu=1024, lost_on=None)
    holds(ping(f"-c 1 -W 10 --sweep-size {FAR}"), outcome="replied", largest_ok=4096)


@cases({"ipv4": (FAR, FITS), "ipv6": (FAR6, FITS6)})
def sweep_finds_a_hop_that_says_so(_, target, fits):
    """The router's ICMP error makes rxe refuse the next probe, and break the QP."""
    change("link set out mtu 1500", "link set out mtu 9000")
    seen = ping(f"-c 1 -W 10 --sweep-size {target}", 1)
    holds(seen, outcome="size_limited", largest_ok=fits, largest_mtu=1024, lost_on="request")


@case
def sweep_finds_a_hop_on_the_way_back():
    change(f"route add {NEAR} dev in mtu lock 1500", f"route delete {NEAR}")
    before = pingd.ports()["far0", 1]["echo_qpn"]
    holds(ping(f"-c 1 -W 10 --sweep-size {FAR}", 1), largest_ok=FITS, lost_on="reply")
    assert pingd.ports()["far0", 1]["echo_qpn"] > before, "the echo QP was meant to break"


@case
def sweep_stops_at_a_smaller_port():
    def resize(mtu):
        lab.run(f"ip -n far link set far mtu {mtu}")
        # What ib_pingd tells of its MTU can be this old.
        time.sleep(1)

    resize(1500)
    defer(resize, 9000)
    seen = ping(f"-c 1 --sweep-size {FAR}")
    holds(seen, largest_ok=1024, port_mtu=4096, peer_mtu=1024, lost_on=None)
    assert "must use the smaller" in seen["explanation"], seen


@case
def job_fails_at_a_1500_byte_hop():
    with contextlib.ExitStack() as broken:
        batch("ip -n hop", "link set out mtu 1500\nrule add iif lo ipproto icmp blackhole")
        broken.callback(batch, "ip -n hop", "link set out mtu 9000\nrule del iif lo ipproto icmp")
        record = failed_job()
        holds(ping(f"-c 2 {FAR}"), received=2)
        output = lab.run(f"rdmadiag ping -c 1 --sweep-size {FAR}", 1)
        assert f"got through: {FITS} bytes" in output and "path MTU of 1024" in output, output
        seen = ping(f"-c 1 --like {record}", 1)
        holds(seen, outcome="size_limited", largest_ok=FITS, source=NEAR, address=FAR)
        holds(seen["like"], snapshot=record, mtu=4096, works=False)
    output = lab.run(f"rdmadiag ping -c 1 --like {record}")
    assert output.endswith("with its MTU of 4096 works now.\n"), output


@case
def job_fails_in_a_dropped_class():
    with contextlib.ExitStack() as broken:
        match = f"protocol ip u32 match ip dsfield {CLASS:#x} 0xfc action drop"
        batch("tc -n hop", f"qdisc add dev in ingress\nfilter add dev in ingress {match}")
        broken.callback(lab.run, "tc -n hop qdisc delete dev in ingress")
        record = failed_job(CLASS)
        holds(ping(f"-c 1 {FAR}"), outcome="replied")
        holds(ping(f"-c 1 -W 0.5 --tclass {CLASS} {FAR}", 1), outcome="silence")
        seen = ping(f"-c 1 --like {record}", 1)
        holds(seen, outcome="silence", device="near0", traffic_class=CLASS, flow_label=LABEL)
        holds(seen["like"], works=False, default_passes=True)
        assert f"traffic class {CLASS}" in seen["explanation"], seen
    holds(ping(f"-c 1 --like {record}")["like"], works=True, default_passes=None)

    lab.run(f"ip address delete {NEAR}/24 dev near")
    defer(batch, "ip", f"address add {NEAR}/24 dev near\nroute add {FAR} via 198.18.0.2")
    wait_for(lambda: not has_gid("near0", NEAR))
    assert "own address" in lab.run(f"rdmadiag ping -c 1 --like {record}", 1)
    pingd.refused("rdmadiag ping --like 999999", "no record 999999")


ktap.main(lab.network(), router(), pingd.serving(), lab.loaded("ib_qpsnap"), before_each=snap.clear)
