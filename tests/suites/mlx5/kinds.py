# SPDX-License-Identifier: GPL-2.0
"""DC through verbs, and the QPs that the RDMA core does not list."""

import devx
from connection import REMOTE, connect
from lib import lab, ring, snap
from lib.ktap import ABSENT, case, cases, defer, equal, holds, wait_for
from pyverbs import enums as e
from pyverbs.addr import AH, AHAttr
from pyverbs.cq import CQ
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.providers.mlx5 import mlx5_enums as dve
from pyverbs.providers.mlx5 import mlx5dv as dv
from pyverbs.qp import QPAttr, QPCap, QPInitAttrEx
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr
from pyverbs.wr import SGE, RecvWR

DC_KEY = 0x5EC12E7


class DcEnd:
    def __init__(self, card, kind):
        context = dv.Mlx5Context(dv.Mlx5DVContextAttr(), card)
        defer(context.close)
        self.pd, self.cq = PD(context), CQ(context, 15)
        self.mr = MR(self.pd, 4096, e.IBV_ACCESS_LOCAL_WRITE | REMOTE)
        self.srq = SRQ(self.pd, SrqInitAttr(SrqAttr(4)))
        sends = kind == dve.MLX5DV_DCTYPE_DCI
        init = QPInitAttrEx(
            e.IBV_QPT_DRIVER,
            scq=self.cq,
            rcq=self.cq,
            srq=self.srq,
            cap=QPCap(8, 0, 1, 0),
            pd=self.pd,
            sq_sig_all=1,
            comp_mask=e.IBV_QP_INIT_ATTR_PD | sends * e.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            send_ops_flags=sends * (e.IBV_QP_EX_WITH_SEND | e.IBV_QP_EX_WITH_RDMA_WRITE),
        )
        dc = dv.Mlx5DVDCInitAttr(dc_type=kind, dct_access_key=0 if sends else DC_KEY)
        own = dv.Mlx5DVQPInitAttr(comp_mask=dve.MLX5DV_QP_INIT_ATTR_MASK_DC, dc_init_attr=dc)
        self.qp = dv.Mlx5QP(context, init, own)
        attr = QPAttr(port_num=1)
        attr.ah_attr, attr.qp_access_flags = AHAttr(port_num=1, dlid=2), REMOTE
        attr.timeout, attr.retry_cnt, attr.min_rnr_timer = 10, 1, 1
        (self.qp.to_rts if sends else self.qp.to_rtr)(attr)
        self.qpn = self.qp.qp_num

    def attempt(self, operation, target):
        address = AH(self.pd, attr=AHAttr(port_num=1, dlid=2))
        self.qp.wr_start()
        operation()
        self.qp.wr_set_dc_addr(address, target, DC_KEY)
        self.qp.wr_set_sge(SGE(self.mr.buf, 100, self.mr.lkey))
        self.qp.wr_complete()
        return self.completion()

    def completion(self):
        return wait_for(lambda: self.cq.poll()[1])[0]


def dc_pair():
    return DcEnd("mlx5_0", dve.MLX5DV_DCTYPE_DCI), DcEnd("mlx5_1", dve.MLX5DV_DCTYPE_DCT)


@cases({"bad_rkey": (0, 10), "no_target": (1000, 12)})
def dci_names_the_peer_of_its_request(_, shift, status):
    dci, dct = dc_pair()
    seen = dci.attempt(lambda: dci.qp.wr_rdma_write(dct.mr.rkey + 1, dct.mr.buf), dct.qpn + shift)
    equal(seen.status, status)
    record = snap.only()
    holds(record, type="DCI", qpn=dci.qpn, dest_qpn=dct.qpn + shift, unlisted=ABSENT)
    holds(record["path"], dlid=2)
    holds(record["first_error"], status=status, vendor_err=seen.vendor_err, length=100)
    holds(record["first_error"], opcode="RDMA_WRITE", remote_addr=dct.mr.buf)
    assert str(DC_KEY) not in lab.read(snap.FILE)


@case
def dct_has_the_error_of_its_receive():
    dci, dct = dc_pair()
    dct.srq.post_recv(RecvWR(sg=[SGE(dct.mr.buf, 8, dct.mr.lkey)], num_sge=1))
    equal(dci.attempt(dci.qp.wr_send, dct.qpn).status, e.IBV_WC_REM_INV_REQ_ERR)
    seen = dct.completion()
    (record,) = snap.records("--device mlx5_1")
    holds(record, type="DCT", qpn=dct.qpn, state="RTR", unlisted=True)
    holds(record["first_error"], status=seen.status, vendor_err=seen.vendor_err, side="responder")


@case
def unlisted_qps_can_be_inspected():
    (near, far), (dci, dct) = connect(near=devx.DevxEnd()), dc_pair()
    taken = {(r["device"], r["qpn"]): r for r in lab.rdmadiag("snap take --all")}
    holds(taken["mlx5_0", near.qpn], type="RC", state="RTS", dest_qpn=far.qpn, cause="live")
    holds(taken["mlx5_0", dci.qpn], type="DCI", state="RTS")
    holds(taken["mlx5_1", dct.qpn], type="DCT", state="RTR")


@case
def ring_has_the_life_of_a_devx_qp():
    near, _ = connect(near=devx.DevxEnd())
    near.modify(0x507)
    near.qp.close()
    states = [f"state -> {state}" for state in ("INIT", "RTR", "RTS", "ERR")]
    equal(ring.story("mlx5_0", near.qpn), ["created, RC user", *states, "destroyed"])
    equal(snap.records(), [])
