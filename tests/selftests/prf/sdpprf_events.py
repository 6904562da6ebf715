#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""sdpprf's groups of events, their switches, the freeze and /proc/net/sdpstats."""

import collections
import errno
import ipaddress
import re
import time

from lib import ktap, lab, ring
from lib.ktap import case, cases, defer, equal, fails, holds, wait_for
from lib.ring import CONTROL, counters, in_order, lines, messages, stats, story
from pyverbs import enums
from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsError
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

DEFAULTS = "qp=1 cm=1 async=1 mr=1 ports=1 modules=1 posts=0 completions=0 mads=0 freeze=0\n"
# From enum ib_event_type.
QP_FATAL, COMM_EST = 1, 4


def mask(*names):
    return sum(getattr(enums, f"IBV_QP_{name}") for name in ("STATE", *names))


TO_INIT = mask("PKEY_INDEX", "PORT", "ACCESS_FLAGS")
TO_RTR = mask("AV", "PATH_MTU", "DEST_QPN", "RQ_PSN", "MAX_DEST_RD_ATOMIC", "MIN_RNR_TIMER")
TO_RTS = mask("TIMEOUT", "RETRY_CNT", "RNR_RETRY", "SQ_PSN", "MAX_QP_RD_ATOMIC")


class Loop:
    """An RC QP on rxe0 that is meant to connect to itself."""

    def __init__(self):
        context = Context(name="rxe0")
        defer(context.close)
        self.pd, self.cq = PD(context), CQ(context, 64)
        cap = QPCap(max_send_wr=8)
        init = QPInitAttr(enums.IBV_QPT_RC, scq=self.cq, rcq=self.cq, cap=cap, sq_sig_all=0)
        self.qp, self.context = QP(self.pd, init), context

    def modify(self, state, bits, peer="192.0.2.1", gid=None):
        attr = QPAttr(qp_state=getattr(enums, f"IBV_QPS_{state}"), path_mtu=enums.IBV_MTU_1024)
        attr.qp_access_flags, attr.dest_qp_num = enums.IBV_ACCESS_REMOTE_WRITE, self.qp.qp_num
        attr.timeout, attr.retry_cnt = 20, 6
        address = ipaddress.ip_address(peer if ":" in peer else f"::ffff:{peer}")
        family = "ffff:c000" if address.ipv4_mapped else "2001:0db8"
        own = next(n for n in range(8) if family in self.context.query_gid(1, n).gid)
        dgid = self.context.query_gid(1, own)
        dgid.gid = address.packed.hex(":", 2)
        route = GlobalRoute(dgid=dgid, sgid_index=own if gid is None else gid)
        attr.ah_attr = AHAttr(is_global=1, gr=route, port_num=1)
        self.qp.modify(attr, bits)

    def connect(self):
        for step in (("INIT", TO_INIT), ("RTR", TO_RTR), ("RTS", TO_RTS)):
            self.modify(*step)
        access = enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE
        self.region = MR(self.pd, 8192, access)

    def write(self, length, signalled=True):
        segment = SGE(self.region.buf, length, self.region.lkey)
        flags = enums.IBV_SEND_SIGNALED if signalled else 0
        request = SendWR(7, enums.IBV_WR_RDMA_WRITE, num_sge=1, sg=[segment], send_flags=flags)
        request.set_wr_rdma(self.region.rkey, self.region.buf)
        self.qp.post_send(request)
        if signalled:
            wait_for(lambda: self.cq.poll()[0])


def probes():
    return sorted(
        line.split()[2] for line in lab.read("/sys/kernel/debug/kprobes/list").splitlines()
    )


@case
def switches():
    equal(lab.read(CONTROL), DEFAULTS)
    for bad in ("posts=1 nonsense=1", "posts=2", "posts", "\xff"):
        fails(errno.EINVAL, lab.write, CONTROL, bad)
    fails(errno.E2BIG, lab.write, CONTROL, "posts=1 " * 20)
    equal(lab.read(CONTROL), DEFAULTS)
    with lab.reloaded("sdpprf", "qp=0 mads=1"):
        equal(lab.read(CONTROL), DEFAULTS.replace("qp=1", "qp=0").replace("mads=0", "mads=1"))


@case
def groups_that_are_off_have_no_probes():
    before = probes()
    assert not any(re.search("post|poll", probe) for probe in before), before
    ring.switch("posts=1 completions=1 mads=1")
    assert any(probe.startswith("rxe_post_send") for probe in probes()), probes()
    lab.write(CONTROL, DEFAULTS)
    equal(probes(), before)


@case
def probes_on_memory_regions_follow_their_switch():
    def hit():
        """Count the probes that a registration hits, and those that a deregistration does."""
        functions = [probe.split("+")[0] for probe in probes()]
        return [functions.count(name) for name in ("rdma_restrack_add", "ib_dereg_mr_user")]

    # The one that stays is ib_qpsnap's, which remembers who gave a key up.
    with lab.loaded("ib_qpsnap"):
        equal(hit(), [1, 2])
        ring.switch("mr=0")
        equal(hit(), [0, 1])
        ring.switch("mr=1")
        equal(hit(), [1, 2])


@case
def each_group_switches_its_own_events():
    def kinds():
        ring.clear()
        lab.rping(7310)
        return {line.function.split("_")[0] for line in lines()}

    equal(kinds(), {"qp", "cm", "mr"})
    ring.switch("qp=0 async=0 mr=0 mads=1")
    equal(kinds(), {"cm", "mad"})


@cases(
    {
        "no neighbour": (
            ("RTR", TO_RTR, "192.0.2.9"),
            "to RTR failed: -110, neighbour 192.0.2.9 did not resolve",
        ),
        "no route": (
            ("RTR", TO_RTR, "2001:db8:1::9"),
            "to RTR failed: -101, no route to 2001:db8:1::9",
        ),
        "no gid": (
            ("RTR", TO_RTR, "192.0.2.1", 9),
            "to RTR failed: -61, there is no source GID at index 9",
        ),
        "wrong mask": (
            ("RTR", TO_RTR - enums.IBV_QP_RQ_PSN + enums.IBV_QP_TIMEOUT),
            "to RTR failed: -22, the mask must not have TIMEOUT and lacks RQ_PSN",
        ),
        "skipped state": (
            ("RTS", TO_RTS),
            "to RTS failed: -22, the QP is not in RTR, or a value is not valid",
        ),
    }
)
def failed_modify(_, arguments, said):
    loop = Loop()
    loop.modify("INIT", TO_INIT)
    try:
        loop.modify(*arguments)
    except PyverbsError:
        equal(story("rxe0", loop.qp.qp_num)[-1], f"modify {said}")
    else:
        raise AssertionError("the modify succeeded")


@case
def memory_regions():
    region = MR(Loop().pd, 70000, enums.IBV_ACCESS_LOCAL_WRITE)
    number = lab.run("rdma resource show mr dev rxe0 mrlen 70000").split("mrn ")[1].split()[0]
    region.close()
    seen = [text for text in messages() if " mr " in text]
    equal(
        seen, [f"rxe0 mr {number} {verb}, 70000 bytes" for verb in ("registered", "deregistered")]
    )


@case
def gid_and_mtu_changes():
    defer(lab.run, "ip link set veth0 mtu 1500")
    lab.run("ip link set veth0 mtu 9000")
    equal(messages()[0], "rxe0 port 1 netdev veth0 mtu 1500 -> 9000")
    for verb, word in (("add", "added"), ("delete", "removed")):
        lab.run(f"ip address {verb} 192.0.2.77/32 dev veth0")
        pattern = rf"rxe0 port 1 gid \d+ {word} 192.0.2.77 "
        wait_for(lambda pattern=pattern: re.search(pattern, lab.read(ring.RING)))


@case
def posts_and_completions_of_a_process():
    loop = Loop()
    loop.connect()
    loop.write(1)
    ring.switch("posts=1 completions=1")
    ring.reset()
    # More than a lap of the send queue, all with one wr_id.
    for _ in range(12):
        loop.write(100, signalled=False)
        # While rxe is at work on that, it could finish the next before the kernel hears of it.
        time.sleep(0.05 * ktap.PATIENCE)
        loop.write(5000)
    lap = [
        "post RDMA_WRITE 100 bytes unsignalled",
        "post RDMA_WRITE 5000 bytes",
        "completion RDMA_WRITE SUCCESS 5000 bytes",
    ]
    equal(story("rxe0", loop.qp.qp_num), lap * 12)
    equal(len({line.handle for line in lines()}), 1)
    found = counters()
    holds(found, send_posted=24, send_completed=12, untimed=0, missed=0)
    equal(found["send_bytes"], {(64, 127): 12, (4096, 8191): 12})
    equal(sum(found["completion_ns"].values()), 12)

    # The analyser pairs the lines by itself, and must come to the same times.
    report = lab.rdmadiag("prf analyze")
    holds(report, events=len(lines()), skipped_lines=0, unpaired_completions=0)
    latency = report["qp_send_latency"]
    holds(latency, count=12)
    low, high = max(found["completion_ns"])
    assert low / 2 <= latency["max_us"] * 1000 <= high * 2, (latency, found)

    loop.modify("RESET", mask())
    loop.connect()
    ring.clear()
    loop.write(5000)
    equal(story("rxe0", loop.qp.qp_num), lap[1:])

    lab.write(ring.SDPSTATS, "0")
    assert not any(counters().values()), counters()


@case
def completions_without_posts():
    ring.switch("completions=1")
    seen = lab.fault("bad-rkey")["requester"]
    told = story("rxe0", seen["qpn"])
    assert "completion SEND REM_ACCESS_ERR 0 bytes" in told, told
    assert not any(text.startswith("post") for text in told), told


@case
def posts_and_completions_on_another_driver():
    ring.switch("posts=1 completions=1")
    # The probes follow a device that comes later, and goes first.
    with lab.loaded("ib_testdev"):
        qpn = lab.testdev("create")
        lab.testdev(f"drain {qpn}")
        lab.testdev(f"destroy {qpn}")
    told = story("testdev0", qpn)
    in_order(told, "post RDMA_WRITE 0 bytes", "completion SEND WR_FLUSH_ERR", "post RECV 0 bytes")
    # What fails is not timed.
    holds(counters(), completion_ns={}, untimed=0)


@case
def sends_are_timed_on_another_driver():
    with lab.loaded("ib_testdev", "ports=2"), lab.loaded("ib_pingd"):
        ring.switch("posts=1 completions=1")
        lid = int(lab.read("/sys/class/infiniband/testdev0/ports/2/lid"), 16)
        lab.run(f"ibping -C testdev0 -P 1 -c 1 {lid}")
        # The request and the reply, each from its port's QP1.
        done = "testdev0 qp 1 completion SEND SUCCESS 0 bytes"
        wait_for(lambda: messages().count(done) == 2)
    found = counters()
    equal((found["send_bytes"], sum(found["completion_ns"].values())), ({(256, 511): 2}, 2))


@case
def mads():
    ring.switch("mads=1")
    lab.rping(7311)
    # The connection manager's request, reply and ready-to-use.
    exchange = collections.defaultdict(list)
    for line in lines():
        match = re.fullmatch(
            r"(rxe\d) mad on port 1 (\w+), class 0x07 method 0x03 (.*)", line.message
        )
        if match:
            exchange[match[3]].append((match[1], match[2]))
    for attribute, sender, receiver in ((0x10, 0, 1), (0x13, 1, 0), (0x14, 0, 1)):
        seen = exchange[f"attribute {attribute:#06x} status 0x0000"]
        equal(set(seen), {(f"rxe{sender}", "sent"), (f"rxe{receiver}", "received")})


@case
def freeze_keeps_the_lead_up():
    ring.switch("freeze=1")
    lab.fault("healthy")
    holds(stats(), frozen=0, skipped=0)
    qpn = lab.fault("rnr")["requester"]["qpn"]
    frozen = lab.read(ring.RING)
    in_order(story("rxe0", qpn), "created", "state -> RTS", "error RNR_RETRY_EXC_ERR")
    assert "destroyed" not in story("rxe0", qpn)

    lab.fault("healthy")
    equal(lab.read(ring.RING), frozen)
    now, found = stats(), counters()
    holds(now, frozen=1, skipped=found["frozen"])
    events = [lab.fields(row) for row in lab.read(ring.SDPSTATS).splitlines() if "event=" in row]
    equal(sum(row["count"] for row in events), now["logged"] + now["skipped"])

    ring.clear()
    lab.fault("healthy")
    holds(stats(), frozen=0, skipped=0)
    assert lines()


@case
def freeze_on_an_event_from_hardware():
    with lab.loaded("ib_testdev"):
        qpn = lab.testdev("create")
        ring.switch("freeze=1")
        for event in (COMM_EST, QP_FATAL, COMM_EST):
            lab.testdev(f"event {qpn} {event}")
        lab.write(CONTROL, "freeze=0")
        lab.testdev(f"destroy {qpn}")
    equal(story("testdev0", qpn)[-3:], ["event COMM_EST", "event QP_FATAL", "destroyed"])


ktap.main(lab.network(), lab.loaded("sdpprf"), before_each=ring.reset)
