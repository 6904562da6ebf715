# SPDX-License-Identifier: GPL-2.0
"""What happens to devices, drivers, links and CPUs."""

import contextlib
import os
import time

from lib import lab, ring
from lib.ktap import KERNEL, wait_for
from lib.stress.crew import MADS, does, insist, pause

HOME, AWAY = "stress-home", "stress-away"
# At the deeds' own priority, rxe would be away for most of the time.
NETWORK = f"nice -n -15 {lab.TESTS}/fixtures/lab-net.sh"
CPU = f"/sys/devices/system/cpu/cpu{ring.CPUS[-1]}/online"


@contextlib.contextmanager
def movable_devices():
    """A device can change its namespace only in a mode that is set while there is no other."""
    insist("rdma system set netns exclusive")
    try:
        lab.network_up()
        lab.run(f"ip netns add {AWAY}")
        lab.run(f"ip netns attach {HOME} {os.getpid()}")
        lab.run("ip link add spare type dummy")
        lab.run("ip link set spare up")
        yield
    finally:
        does("ip link delete spare")
        does(f"ip netns delete {AWAY}", f"ip netns delete {HOME}")
        lab.network_down()
        insist("rdma system set netns shared")


def _renew_network():
    """Replace rxe0 and rxe1. One try fails if ib_umad is just going, or the link is down."""
    wait_for(lambda: does(f"{NETWORK} down", NETWORK), 120)


@pause(3)
def devices_added_and_deleted(dice):
    kind = dice.choice(["rxe", "siw"])
    added = does(f"rdma link add spare0 type {kind} netdev spare")
    name = "spare1" if does("rdma dev set spare0 name spare1") else "spare0"
    time.sleep(dice.random())
    return does(f"rdma link delete {name}") and added


def _move_away_and_back(device, dice):
    if not does(f"rdma dev set {device} netns {AWAY}"):
        return False
    time.sleep(dice.random())
    # A namespace that ends sends its devices back.
    if dice.random() < 0.3:
        insist(f"ip netns delete {AWAY}", f"ip netns add {AWAY}")
        return True
    return does(f"ip netns exec {AWAY} rdma dev set {device} netns {HOME}")


@pause(20)
@MADS.closed()
def devices_moved(dice):
    device = dice.choice(["testdev0", "rxe0"])
    moved = _move_away_and_back(device, dice)
    # rxe comes back without its QP1.
    if device == "rxe0":
        _renew_network()
    return moved


@pause(40)
@MADS.closed()
def rxe_reloaded(dice):
    # With lockdep each QP's socket holds the module, and every device has a QP1.
    if dice.random() < 0.5 or KERNEL == "debug":
        insist(f"{NETWORK} down")
    insist("rmmod rdma_rxe")
    _renew_network()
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


@pause(40)
def links_flapping(dice):
    down = does("ip link set veth0 down")
    time.sleep(dice.random())
    up = does("ip link set veth0 up", "ip address replace 2001:db8::1/64 dev veth0 nodad")
    resized = does(f"ip link set veth0 mtu {dice.choice([1500, 9000])}")
    # A send while the link was down has broken QP1 for good.
    time.sleep(dice.random())
    with MADS.closed():
        _renew_network()
    return down and up and resized


@pause(8)
def cpus_going_offline(dice):
    lab.write(CPU, "0")
    time.sleep(dice.random())
    lab.write(CPU, "1")
    return True
