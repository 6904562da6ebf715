# SPDX-License-Identifier: GPL-2.0
"""What either of the two guests can be told to do. Arguments and results fit into JSON."""

import ipaddress
import multiprocessing
import os
import time

import pyverbs.enums as verbs
from lib import lab
from lib.ktap import wait_for
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

REGION = 16384
ACCESS = verbs.IBV_ACCESS_LOCAL_WRITE | verbs.IBV_ACCESS_REMOTE_WRITE
SETTINGS = {"mtu": 1024, "tclass": 0, "timeout": 18, "retry_cnt": 2, "rnr_retry": 7}


def gid(address):
    return ipaddress.IPv6Address(f"::ffff:{address}").packed.hex(":", 2)


class Host:
    def __init__(self, netdev, address):
        self.netdev, self.address, self.context = netdev, address, None

    def run(self, command):
        return lab.run(command)

    def write(self, path, text):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        lab.write(path, text)

    def clock(self):
        return time.time()

    def new_device(self):
        """Make rxe0 anew, so that it counts its QPs from the start."""
        if self.context:
            self.context.close()
            lab.run("rdma link delete rxe0")
        lab.run(f"rdma link add rxe0 type rxe netdev {self.netdev}")
        self.open()

    def open(self):
        self.context, self.ends = Context(name="rxe0"), {}
        self.pd = PD(self.context)

    def start_rank(self):
        """Start a process with a context of its own, which `rank` then tells what to do."""

        def serve(pipe):
            host = Host(self.netdev, self.address)
            host.open()
            while True:
                method, *arguments = pipe.recv()
                pipe.send(getattr(host, method)(*arguments))

        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=serve, args=[theirs])
        self.process.start()
        return self.process.pid

    def rank(self, *call):
        self.pipe.send(call)
        return self.pipe.recv()

    def signal_rank(self, number):
        os.kill(self.process.pid, number)
        os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WSTOPPED)

    def gid_index(self, address):
        """Return the index of an address in the GID table, or 0."""
        folder = "/sys/class/infiniband/rxe0/ports/1/gids"
        found = (i for i in range(1, 8) if lab.read(f"{folder}/{i}").strip() == gid(address))
        return next(found, 0)

    def create(self):
        cq, mr = CQ(self.context, 16), MR(self.pd, REGION, ACCESS)
        cap = QPCap(max_send_wr=4, max_recv_wr=4)
        qp = QP(self.pd, QPInitAttr(qp_type=verbs.IBV_QPT_RC, scq=cq, rcq=cq, cap=cap))
        self.ends[qp.qp_num] = qp, cq, mr
        psn = int.from_bytes(os.urandom(3))
        return {"qpn": qp.qp_num, "psn": psn, "buffer": mr.buf, "rkey": mr.rkey}

    def connect(self, own, peer, settings):
        settings = SETTINGS | settings
        index = wait_for(lambda: self.gid_index(own["address"]))
        route = GlobalRoute(
            dgid=GID(gid(peer["address"])),
            sgid_index=index,
            hop_limit=64,
            traffic_class=settings["tclass"],
        )
        attr = QPAttr()
        attr.ah_attr = AHAttr(port_num=1, is_global=1, gr=route)
        attr.port_num, attr.qp_access_flags = 1, ACCESS
        attr.path_mtu = settings["mtu"].bit_length() - 8
        attr.dest_qp_num, attr.rq_psn, attr.sq_psn = peer["qpn"], peer["psn"], own["psn"]
        attr.timeout, attr.retry_cnt = settings["timeout"], settings["retry_cnt"]
        attr.rnr_retry, attr.min_rnr_timer = settings["rnr_retry"], 0
        self.ends[own["qpn"]][0].to_rts(attr)

    def post(self, own, peer, length, send=False):
        qp, _, mr = self.ends[own["qpn"]]
        opcode = verbs.IBV_WR_SEND if send else verbs.IBV_WR_RDMA_WRITE
        request = SendWR(wr_id=length, opcode=opcode, num_sge=1, sg=[SGE(mr.buf, length, mr.lkey)])
        request.set_wr_rdma(peer["rkey"], peer["buffer"])
        qp.post_send(request)

    def status(self, own):
        """Wait for a completion, and return its status."""
        return wait_for(lambda: self.ends[own["qpn"]][1].poll(1)[1], 60)[0].status

    def deregister(self, own):
        self.ends[own["qpn"]][2].close()

    def destroy(self, own):
        self.ends[own["qpn"]][0].close()
