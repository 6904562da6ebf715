#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A driver refuses to destroy objects of ours. They are leaked, so this needs a boot of its own."""

import errno
import time

from lib import ktap, lab, mad, pingd
from lib.ktap import case, equal


def unload_despite(function, complaint):
    """Load and unload ib_pingd with the function refused, and return the echo QP's number."""
    refusal = f"functions={function} results={-errno.EBUSY}"
    log = ktap.KernelLog()
    with lab.loaded("rdmadiag_refuse", f"target=ib_pingd {refusal} running=1 nth=1"):
        with lab.loaded("ib_pingd"):
            qpn = pingd.counters()["echo_qpn"]
        assert f"{complaint}: EBUSY" in log.read()
    return qpn


def leaked():
    """Count our PDs, CQs and QPs. That has the core read the name of their owner."""
    shown = (lab.run(f"{pingd.PEER} rdma resource show {kind}") for kind in ("pd", "cq", "qp"))
    return [text.count("comm [ib_pingd]") for text in shown]


@case
def a_leaked_qp_refers_to_nothing_of_the_module():
    qpn = unload_despite("ib_destroy_qp_user", "cannot destroy a queue pair")
    equal(leaked(), [1, 1, 1])
    # Its completion would call our handler.
    mad.send(mad.echo(64, 64), qpn=qpn, qkey=mad.ECHO_QKEY)
    time.sleep(1)
    assert " rcvd_pkts 1 " in lab.run(f"{pingd.PEER} rdma statistic show link rxe1/1")


@case
def nor_does_a_leaked_pd():
    pds, cqs, qps = leaked()
    unload_despite("ib_dealloc_pd_user", "cannot free a protection domain")
    equal(leaked(), [pds + 1, cqs, qps])


lab.run("rdma link delete rxe0")
ktap.main()
