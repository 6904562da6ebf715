# SPDX-License-Identifier: GPL-2.0
"""What happens to devices, drivers, links and CPUs."""

import contextlib
import time

from lib import lab, ring
from lib.ktap import wait_for
from lib.stress.crew import MADS, does, insist, pause

AWAY = "stress-away"
NETWORK = f"{lab.TESTS}/lab-net.sh"
CPU = f"/sys/devices/system/cpu/cpu{ring.CPUS[-1]}/online"


@contextlib.contextmanager
def movable_devices():
    """A device can change its namespace only in a mode that is set while there is no other."""
    insist("rdma system set netns exclusive")
    try:
        lab.network_up()
        lab.run(f"ip netns add {AWAY}")
        lab.run("ip link add spare type dummy")
        lab.run("ip link set spare up")
        yield
    finally:
        does("ip link delete spare")
        does(f"ip netns delete {AWAY}")
        lab.network_down()
        insist("rdma system set netns shared")


@pause(3)
def devices_added_and_deleted(dice):
    kind = dice.choice(["rxe", "siw"])
    added = does(f"rdma link add spare0 type {kind} netdev spare")
    name = "spare1" if does("rdma dev set spare0 name spare1") else "spare0"
    time.sleep(dice.random())
    return does(f"rdma link delete {name}") and added


@pause(10)
@MADS.closed()
def devices_moved(dice):
    device = dice.choice(["testdev0", "rxe0"])
    if not does(f"rdma dev set {device} netns {AWAY}"):
        return False
    time.sleep(dice.random())
    # A namespace that ends sends its devices back.
    if dice.random() < 0.3:
        insist(f"ip netns delete {AWAY}", f"ip netns add {AWAY}")
        return True
    return does(f"ip netns exec {AWAY} rdma dev set {device} netns /proc/1/ns/net")


@pause(15, mends=True)
@MADS.closed()
def rxe_reloaded(dice):
    if dice.random() < 0.5:
        insist(f"{NETWORK} down")
    insist("rmmod rdma_rxe")
    # It fails if ib_umad is just going, or the link is down.
    wait_for(lambda: does(f"{NETWORK} down", NETWORK), 120)
    return True


@pause(20, mends=True)
@MADS.closed()
def testdev_reloaded(_):
    insist("rmmod ib_testdev")
    lab.load("ib_testdev", "ports=2")
    return True


@pause(6)
def umad_reloaded(_):
    unloaded = does("rmmod ib_umad")
    insist("modprobe ib_umad")
    return unloaded


@pause(15)
def links_flapping(dice):
    down = does("ip link set veth0 down")
    time.sleep(dice.random())
    up = does("ip link set veth0 up", "ip address replace 2001:db8::1/64 dev veth0 nodad")
    return down and up and does(f"ip link set veth0 mtu {dice.choice([1500, 9000])}")


@pause(8)
def cpus_going_offline(dice):
    lab.write(CPU, "0")
    time.sleep(dice.random())
    lab.write(CPU, "1")
    return True
