#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Makes lockdep warn of nvmet_config_sem, with none of our modules loaded. Needs LAB_KERNEL=debug.

A command that overtakes the RTU runs later in the CM's handler, under handler_mutex, and takes the
semaphore. Disabling the port takes the two in the other order.
"""

from lib import ktap, lab, nvme

# The offsets of the destination QP and of a MAD's attribute, from the IPv4 header.
RTU = "match u32 1 0xffffff at 32 match u16 0x14 0xffff at 64"


@ktap.case
def late_rtu():
    nvme.make_path()
    lab.run("tc qdisc add dev nvme-host root handle 1: prio bands 4")
    lab.run("tc qdisc add dev nvme-host parent 1:4 netem delay 2s")
    lab.run(f"tc filter add dev nvme-host parent 1: protocol ip u32 {RTU} flowid 1:4")
    nvme.make_target(nvme.TARGET)
    nvme.connect(nvme.HOST, nvme.TARGET)


ktap.main(lab.loaded("null_blk"), lab.loaded("nvmet_rdma"), lab.loaded("nvme_rdma"))
