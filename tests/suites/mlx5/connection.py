# SPDX-License-Identifier: GPL-2.0
"""An RC connection from mlx5_0 to mlx5_1, through libibverbs."""

import model
from lib.ktap import defer, wait_for
from pyverbs import enums as e
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ, CompChannel
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

SIZE = 1 << 20
REMOTE = e.IBV_ACCESS_REMOTE_READ | e.IBV_ACCESS_REMOTE_WRITE | e.IBV_ACCESS_REMOTE_ATOMIC
# About 4 ms and 1 s.
SHORT_TIMEOUT, LONG_TIMEOUT = 10, 18


class End:
    def __init__(self, card, beside=None, entries=15, depth=8):
        """With `beside`, it shares that end's CQ and region."""
        self.lid = model.CARDS[card]
        if beside:
            self.context, self.pd, self.cq, self.mr = (
                beside.context,
                beside.pd,
                beside.cq,
                beside.mr,
            )
        else:
            self.context = Context(name=card)
            defer(self.context.close)
            self.pd = PD(self.context)
            self.channel = CompChannel(self.context)
            self.cq = CQ(self.context, entries, None, self.channel)
            self.mr = MR(self.pd, SIZE, e.IBV_ACCESS_LOCAL_WRITE | REMOTE)
        cap = QPCap(max_send_wr=8, max_recv_wr=depth, max_send_sge=3, max_recv_sge=3)
        self.qp = QP(self.pd, QPInitAttr(e.IBV_QPT_RC, scq=self.cq, rcq=self.cq, cap=cap))
        self.qpn = self.qp.qp_num

    def connect(self, peer, timeout, pkey_index=0, gid=None):
        """With the peer's GID, it sends a GRH."""
        self.peer = peer
        attr = QPAttr(port_num=1, path_mtu=e.IBV_MTU_1024)
        route = {"is_global": 1, "gr": GlobalRoute(dgid=GID(gid), hop_limit=1)} if gid else {}
        attr.ah_attr = AHAttr(dlid=peer.lid, port_num=1, **route)
        attr.pkey_index = pkey_index
        attr.dest_qp_num, attr.qp_access_flags = peer.qpn, REMOTE
        attr.max_rd_atomic = attr.max_dest_rd_atomic = 1
        attr.timeout, attr.retry_cnt, attr.rnr_retry, attr.min_rnr_timer = timeout, 7, 7, 20
        self.qp.to_rts(attr)

    def move(self, state):
        self.qp.modify(QPAttr(qp_state=state), e.IBV_QP_STATE)

    def _list(self, parts):
        sg = [SGE(self.mr.buf + offset, length, self.mr.lkey) for offset, length in parts]
        return {"num_sge": len(sg), "sg": sg}

    def receive(self, parts=((0, 8),)):
        """Post a receive into these parts of the region, each an offset and a length."""
        self.qp.post_recv(RecvWR(**self._list(parts)))

    def post(self, opcode, parts=((0, 8),), offset=0, operands=(), flags=0, immediate=0):
        """Post a request. The offset is into the peer's region."""
        flags |= e.IBV_SEND_SIGNALED
        request = SendWR(opcode=opcode, send_flags=flags, imm_data=immediate, **self._list(parts))
        target = self.peer.mr.rkey, self.peer.mr.buf + offset
        if operands:
            request.set_wr_atomic(*target, *operands)
        else:
            request.set_wr_rdma(*target)
        self.qp.post_send(request)

    def completion(self):
        return wait_for(lambda: self.cq.poll()[1])[0]

    def attempt(self, *request, **options):
        """Post a request, and return the status of its completion."""
        self.post(*request, **options)
        return self.completion().status

    def await_event(self, kind):
        """Skip the async events before one of this kind."""
        while True:
            event = self.context.get_async_event()
            event.ack()
            if event.event_type == kind:
                return

    def fill(self, data):
        self.mr.write(data, len(data))

    def word(self):
        return int.from_bytes(self.mr.read(8, 0), "little")


def connect(timeout=SHORT_TIMEOUT, near=None, far=None):
    """Return both ends, which last until the case ends."""
    near, far = near or End("mlx5_0"), far or End("mlx5_1")
    near.connect(far, timeout)
    far.connect(near, timeout)
    return near, far
