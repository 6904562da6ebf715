# SPDX-License-Identifier: GPL-2.0
"""Fault injection: what happens to devices, drivers, links and CPUs."""

import contextlib
import os
import time

from lib import lab, ring
from lib.ktap import KERNEL, wait_for
from lib.stress.workers import MADS, repeated, retry, succeeds

HOME, AWAY = "stress-home", "stress-away"
# At the operations' own priority, rxe would be away for most of the time.
NETWORK = f"nice -n -15 {lab.TESTS}/fixtures/lab-net.sh"
CPU = f"/sys/devices/system/cpu/cpu{ring.CPUS[-1]}/online"


@contextlib.contextmanager
def movable_devices():
    """A device can change its namespace only in a mode that is set while there is no other."""
    retry("rdma system set netns exclusive")
    try:
        lab.network_up()
        lab.run(f"ip netns add {AWAY}")
        lab.run(f"ip netns attach {HOME} {os.getpid()}")
        lab.run("ip link add spare type dummy")
        lab.run("ip link set spare up")
        yield
    finally:
        succeeds("ip link delete spare")
        succeeds(f"ip netns delete {AWAY}", f"ip netns delete {HOME}")
        lab.network_down()
        retry("rdma system set netns shared")


def _renew_network():
    """Replace rxe0 and rxe1. One try fails if ib_umad is just going, or the link is down."""
    wait_for(lambda: succeeds(f"{NETWORK} down", NETWORK), 120)


@repeated(3)
def devices_added_and_deleted(rng):
    kind = rng.choice(["rxe", "siw"])
    added = succeeds(f"rdma link add spare0 type {kind} netdev spare")
    name = "spare1" if succeeds("rdma dev set spare0 name spare1") else "spare0"
    time.sleep(rng.random())
    return succeeds(f"rdma link delete {name}") and added


def _move_away_and_back(device, rng):
    if not succeeds(f"rdma dev set {device} netns {AWAY}"):
        return False
    time.sleep(rng.random())
    # A namespace that ends sends its devices back.
    if rng.random() < 0.3:
        retry(f"ip netns delete {AWAY}", f"ip netns add {AWAY}")
        return True
    return succeeds(f"ip netns exec {AWAY} rdma dev set {device} netns {HOME}")


@repeated(20)
@MADS.exclusive()
def devices_moved(rng):
    device = rng.choice(["testdev0", "rxe0"])
    moved = _move_away_and_back(device, rng)
    # rxe comes back without its QP1.
    if device == "rxe0":
        _renew_network()
    return moved


@repeated(40)
@MADS.exclusive()
def rxe_reloaded(rng):
    # With lockdep each QP's socket holds the module, and every device has a QP1.
    if rng.random() < 0.5 or KERNEL == "debug":
        retry(f"{NETWORK} down")
    retry("rmmod rdma_rxe")
    _renew_network()
    return True


@repeated(20, repairs=True)
@MADS.exclusive()
def testdev_reloaded(_):
    retry("rmmod ib_testdev")
    lab.load("ib_testdev", "ports=2")
    return True


@repeated(6)
def umad_reloaded(_):
    unloaded = succeeds("rmmod ib_umad")
    retry("modprobe ib_umad")
    return unloaded


@repeated(40)
def links_flapping(rng):
    down = succeeds("ip link set veth0 down")
    time.sleep(rng.random())
    up = succeeds("ip link set veth0 up", "ip address replace 2001:db8::1/64 dev veth0 nodad")
    resized = succeeds(f"ip link set veth0 mtu {rng.choice([1500, 9000])}")
    # A send while the link was down has broken QP1 for good.
    time.sleep(rng.random())
    with MADS.exclusive():
        _renew_network()
    return down and up and resized


@repeated(8)
def cpus_going_offline(rng):
    lab.write(CPU, "0")
    time.sleep(rng.random())
    lab.write(CPU, "1")
    return True
