#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Makes the kernel warn in rxe_post_recv, with none of our modules loaded.

ib_mad_port_close() destroys QP1 before it stops polling, so a MAD that is being handled posts its
next receive to a QP that is gone. Requests from nobody keep the handler busy, a second each.
"""

from lib import lab, mad, pingd

for tid in range(5):
    mad.send(mad.ping(tid), source=pingd.NOBODY)
lab.run(f"{pingd.PEER} rdma link delete rxe1")
