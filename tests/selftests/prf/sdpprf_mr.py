#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Which of our probes a registration of memory passes."""

from lib import ktap, lab, modules, ring
from lib.ktap import case, equal

ON_THE_WAY = ("rdma_restrack_add", "ib_dereg_mr_user")


def probes():
    """Count the probes that a registration hits, and those that a deregistration does."""
    functions = [line.split()[2].split("+")[0] for line in modules.probes()]
    return [functions.count(function) for function in ON_THE_WAY]


@case
def probes_follow_the_switch():
    """The one that stays is ib_qpsnap's, which remembers who gave a key up."""
    equal(probes(), [1, 2])
    ring.switch("mr=0")
    equal(probes(), [0, 1])
    ring.switch("mr=1")
    equal(probes(), [1, 2])


ktap.main(lab.loaded("ib_qpsnap"), lab.loaded("sdpprf"))
