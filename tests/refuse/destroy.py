#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""A driver refuses to destroy a QP of ours. That QP is leaked, so this needs a boot of its own."""

import errno
import os
import sys
import time

sys.path.insert(0, os.path.join(os.path.dirname(__file__), ".."))
from lib import ktap, lab, mad, pingd
from lib.ktap import case, equal


@case
def what_is_leaked_refers_to_nothing_of_the_module():
    refusal = f"functions=ib_destroy_qp_user results={-errno.EBUSY}"
    log = ktap.KernelLog()
    lab.run("rdma link delete rxe0")
    with lab.loaded("rdmadiag_refuse", f"target=ib_pingd {refusal} running=1 nth=1"):
        with lab.loaded("ib_pingd"):
            qpn = pingd.counters()["echo_qpn"]
        assert "cannot destroy a queue pair: EBUSY" in log.read()

    # The core reads each object's owner, and would call the handler of a completion.
    for kind in ("pd", "cq", "qp"):
        equal(lab.run(f"{pingd.PEER} rdma resource show {kind}").count("comm [rxe1]"), 1)
    mad.send(mad.echo(64, 64), qpn=qpn, qkey=mad.ECHO_QKEY)
    time.sleep(1)
    assert " rcvd_pkts 1 " in lab.run(f"{pingd.PEER} rdma statistic show link rxe1/1")


ktap.main()
