# SPDX-License-Identifier: GPL-2.0
"""An NVMe host and target over RDMA, which last until the case ends.

Both live in the initial namespace, so the routes are bent to send their packets
through a veth pair, where the path can be cut.
"""

import errno
import glob
import os
import re

from lib import lab
from lib.ktap import defer, wait_for

HOST, TARGET = "203.0.113.1", "203.0.113.2"
NQN = "nqn.2026-12.example.rdmadiag:disk"
CONFIG = "/sys/kernel/config/nvmet"
SUBSYSTEM, PORT = f"{CONFIG}/subsystems/{NQN}", f"{CONFIG}/ports/77"
TABLE = 77


def delete_device(name):
    if os.path.exists(f"/sys/class/infiniband/{name}"):
        lab.run(f"rdma link delete {name}")


def make_path():
    lab.run(
        "ip link add nvme-host address 02:00:00:00:77:01 type veth "
        "peer name nvme-target address 02:00:00:00:77:02"
    )
    defer(lab.run, "ip link delete nvme-host")
    for name, own, other, mac in (("host", HOST, TARGET, 2), ("target", TARGET, HOST, 1)):
        link = f"nvme-{name}"
        lab.write(f"/proc/sys/net/ipv4/conf/{link}/accept_local", "1")
        lab.write(f"/proc/sys/net/ipv4/conf/{link}/rp_filter", "0")
        commands = f"""
            link set {link} up
            address add {own}/32 dev {link}
            route delete local {own} table local
            route add local {own} dev {link} table {TABLE}
            rule add iif {link} lookup {TABLE}
            route add {other} dev {link}
            neighbour add {other} lladdr 02:00:00:00:77:0{mac} dev {link}
        """
        lab.run("ip -batch -", input=commands)
        defer(lab.run, f"ip rule delete iif {link} lookup {TABLE}")
    for name in ("host", "target"):
        lab.run(f"rdma link add nvme_{name} type rxe netdev nvme-{name}")
        defer(delete_device, f"nvme_{name}")


def make_target(address):
    for folder in (SUBSYSTEM, f"{SUBSYSTEM}/namespaces/1", PORT):
        os.mkdir(folder)
        defer(os.rmdir, folder)
    for path, value in {
        f"{SUBSYSTEM}/attr_allow_any_host": 1,
        f"{SUBSYSTEM}/namespaces/1/device_path": "/dev/nullb0",
        f"{SUBSYSTEM}/namespaces/1/enable": 1,
        f"{PORT}/addr_trtype": "rdma",
        f"{PORT}/addr_adrfam": "ipv4",
        f"{PORT}/addr_traddr": address,
        f"{PORT}/addr_trsvcid": 4420,
    }.items():
        lab.write(path, str(value))
    os.symlink(SUBSYSTEM, f"{PORT}/subsystems/{NQN}")
    defer(os.unlink, f"{PORT}/subsystems/{NQN}")


def connect(host, target):
    """Connect, and return the controller's folder and its disk."""
    options = f"transport=rdma,traddr={target},host_traddr={host},trsvcid=4420,nqn={NQN}"
    with open("/dev/nvme-fabrics", "r+b", buffering=0) as fabrics:
        fabrics.write(f"{options},nr_io_queues=1,queue_size=16,ctrl_loss_tmo=0".encode())
        instance = re.match(rb"instance=(\d+)", fabrics.read(64))[1].decode()
    controller = f"/sys/class/nvme/nvme{instance}"
    defer(disconnect, controller)
    (namespace,) = wait_for(lambda: glob.glob(f"{controller}/nvme*n1"))
    disk = "/dev/" + re.sub(r"c\d+", "", os.path.basename(namespace))
    wait_for(lambda: os.path.exists(disk))
    return controller, disk


def disconnect(controller):
    try:
        lab.write(f"{controller}/delete_controller", "1")
    except OSError as error:
        # One that has lost its link deletes itself: its files are gone, or are going.
        if error.errno not in (errno.ENOENT, errno.ENODEV):
            raise
    wait_for(lambda: not os.path.exists(controller), 60)
