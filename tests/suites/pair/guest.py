#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The job of one of two guests. alpha breaks connections to bravo, which does as it is told.

Each leaves NAME.tar.gz in the current folder, and alpha also truth.json: the QPs of each case,
and how far bravo's clock really is ahead.
"""

import contextlib
import glob
import json
import os
import signal
import socket
import subprocess
import sys
import time

from host import Host
from lib import lab
from lib.ktap import equal, wait_for
from pyverbs.pyverbs_error import PyverbsRDMAError

ALPHA, BRAVO, NOBODY = "192.0.2.1", "192.0.2.2", "192.0.2.9"
# alpha's further addresses, which it loses.
SPARE, STORAGE = "192.0.2.11", "192.0.2.21"
CONTROL_PORT = 7000
SKEW_SECONDS = 3600
FLUSHED, RETRY_EXCEEDED = 5, 12
NQN = "nqn.2026-12.example.rdmadiag:pair"


def prepare(name, mac, commands):
    socket.sethostname(name)
    lab.network_down()
    lab.run("modprobe -a virtio_net ib_qpsnap sdpprf ib_pingd ib_madstat")
    lab.run("ip -batch -", input=f"link set eth0 address {mac} mtu 9000 up\n{commands}")


def bravo():
    """bravo's end of the cable leads through a bridge and hop0, where packets can be dropped."""
    time.clock_settime(time.CLOCK_REALTIME, time.time() + SKEW_SECONDS)
    network = f"""
        link add hop0 mtu 9000 type veth peer name end0 mtu 9000
        link add bridge0 up type bridge
        link set eth0 master bridge0
        link set hop0 master bridge0 up
        address add {BRAVO}/24 dev end0
        link set end0 up
    """
    prepare("bravo", "02:00:00:00:00:02", network)
    # Or the bridge would answer for end0, and packets would pass hop0 by.
    lab.write("/proc/sys/net/ipv4/conf/all/arp_ignore", "1")
    host = Host("end0", BRAVO)
    with socket.create_server((BRAVO, CONTROL_PORT)) as server:
        server.settimeout(240)
        with server.accept()[0].makefile("rw") as stream:
            for line in stream:
                method, *arguments = json.loads(line)
                print(json.dumps(getattr(host, method)(*arguments)), file=stream, flush=True)
    lab.run("rdmadiag report -o bravo.tar.gz")
    await_both()
    host.process.kill()


def await_both():
    """Neither may end its QPs before the other has made its bundle."""
    wait_for(lambda: os.path.exists("alpha.tar.gz") and os.path.exists("bravo.tar.gz"), 240)


class Remote:
    """bravo's Host."""

    address = BRAVO

    def __init__(self):
        def connect():
            assert not os.path.exists("bravo.tar.gz"), "bravo has ended"
            with contextlib.suppress(OSError):
                return socket.create_connection((BRAVO, CONTROL_PORT), 2)

        with wait_for(connect, 240) as connection:
            connection.settimeout(120)
            self.stream = connection.makefile("rw")

    def __getattr__(self, method):
        def call(*arguments):
            print(json.dumps([method, *arguments]), file=self.stream, flush=True)
            return json.loads(self.stream.readline())

        return call


class Cases:
    def __init__(self):
        self.alpha, self.bravo = Host("eth0", ALPHA), Remote()
        self.truth, self.slowest = {}, 0

    def connect(self, name, source=ALPHA, told=lambda end: end, theirs=None, **settings):
        """Connect two new QPs. bravo is told of alpha's through `told`."""
        start = time.monotonic()
        own = self.alpha.create() | {"address": source}
        peer = self.bravo.create() | {"address": BRAVO}
        self.alpha.connect(own, peer, settings)
        self.bravo.connect(peer, told(own), settings | (theirs or {}))
        self.truth[name] = {"alpha": own["qpn"], "bravo": peer["qpn"]}
        self.slowest = time.monotonic() - start
        return own, peer

    def write(self, own, peer, length, status):
        self.alpha.post(own, peer, length)
        equal(self.alpha.status(own), status)

    def pause(self):
        """Let more time pass than the last connection leaves the clocks in doubt."""
        time.sleep(2 * self.slowest + 0.2)

    def gone_and_number_used_again(self):
        for name in ("gone", "healthy"):
            self.alpha.new_device()
            self.bravo.new_device()
            own, peer = self.connect(name)
            self.write(own, peer, 64, 0)
            if name == "gone":
                self.bravo.destroy(peer)
                self.pause()
                self.write(own, peer, 64, RETRY_EXCEEDED)
        equal(self.truth["gone"], self.truth["healthy"])

    def refusals(self):
        own, peer = self.connect("rkey")
        self.bravo.deregister(peer)
        self.write(own, peer, 64, 10)
        self.write(*self.connect("mtu", theirs={"mtu": 256}), 8192, 9)

    def hang(self):
        own, peer = self.connect("rnr", timeout=22)
        self.alpha.post(own, peer, 64, send=True)

    def address_removed_and_added(self):
        lab.run(f"ip address add {SPARE}/24 dev eth0")
        own, peer = self.connect("gid", source=SPARE)
        self.write(own, peer, 64, 0)
        lab.run(f"ip address delete {SPARE}/24 dev eth0")
        wait_for(lambda: not self.alpha.gid_index(SPARE))
        lab.run(f"ip address add {SPARE}/24 dev eth0")
        wait_for(lambda: self.alpha.gid_index(SPARE))
        self.alpha.post(own, peer, 64)
        equal(self.alpha.status(own), FLUSHED)

    def never_connected(self):
        own = self.alpha.create() | {"address": ALPHA}
        try:
            self.alpha.connect(own, own | {"address": NOBODY}, {})
        except PyverbsRDMAError:
            self.truth["neighbour"] = {"alpha": own["qpn"]}
        for _ in range(2):
            assert lab.attempt(f"rping -c -a {BRAVO} -p 7777 -C 1", timeout=60).returncode != 0

    def nvme_loses_its_path(self):
        modules = subprocess.Popen(["modprobe", "nvme_rdma"])
        self.bravo.run("modprobe -a null_blk nvmet_rdma")
        subsystem = f"/sys/kernel/config/nvmet/subsystems/{NQN}"
        port = "/sys/kernel/config/nvmet/ports/1"
        self.bravo.write(f"{subsystem}/attr_allow_any_host", "1")
        self.bravo.write(f"{subsystem}/namespaces/1/device_path", "/dev/nullb0")
        self.bravo.write(f"{subsystem}/namespaces/1/enable", "1")
        address = {"trtype": "rdma", "adrfam": "ipv4", "traddr": BRAVO, "trsvcid": "4420"}
        for name, value in address.items():
            self.bravo.write(f"{port}/addr_{name}", value)
        self.bravo.run(f"ln -s {subsystem} {port}/subsystems/")
        equal(modules.wait(), 0)

        lab.run(f"ip address add {STORAGE}/24 dev eth0")
        wait_for(lambda: self.alpha.gid_index(STORAGE))
        route = f"transport=rdma,traddr={BRAVO},host_traddr={STORAGE},trsvcid=4420,nqn={NQN}"
        # With no keep-alives and no I/O under way, the target has nothing to send.
        options = "nr_io_queues=1,queue_size=16,ctrl_loss_tmo=0,keep_alive_tmo=3600"
        lab.write("/dev/nvme-fabrics", f"{route},{options}")
        (disk,) = wait_for(lambda: glob.glob("/dev/nvme*n1"), 60)
        write = ["dd", "if=/dev/zero", f"of={disk}", "bs=4k", "count=4", "oflag=direct"]
        lab.run(write)
        equal(self.bravo.run("cat /sys/block/nullb0/stat").split()[4], "4")
        lab.run(f"ip address delete {STORAGE}/24 dev eth0")
        wait_for(lambda: not self.alpha.gid_index(STORAGE))
        writer = subprocess.Popen(write, stderr=subprocess.DEVNULL)
        wait_for(lambda: 'comm="nvme_rdma"' in lab.read("/proc/driver/ib_qpsnap"), 60)
        writer.kill()

    def silences(self):
        """These all wait for their retries to run out, so they do that together."""
        self.bravo.run("ip link set hop0 mtu 1500")
        self.bravo.run("tc qdisc add dev hop0 clsact")
        match = "protocol ip u32 match ip tos 104 0xfc action drop"
        self.bravo.run(f"tc filter add dev hop0 egress {match}")
        ends = {
            "psn": self.connect("psn", told=lambda end: end | {"psn": (end["psn"] - 99) % 2**24}),
            "qpn": self.connect("qpn", told=lambda end: end | {"qpn": 999}),
            "hop": self.connect("hop", mtu=4096),
            "class": self.connect("class", tclass=104),
        }
        self.write(*ends["hop"], 64, 0)
        for name, (own, peer) in ends.items():
            self.alpha.post(own, peer, 8192 if name == "hop" else 64)
        for own, _ in ends.values():
            equal(self.alpha.status(own), RETRY_EXCEEDED)
        self.pause()
        self.bravo.destroy(ends["class"][1])

    def connect_to_rank(self, name):
        pid = self.bravo.start_rank()
        own = self.alpha.create() | {"address": ALPHA}
        peer = self.bravo.rank("create") | {"address": BRAVO}
        self.alpha.connect(own, peer, {})
        self.bravo.rank("connect", peer, own, {})
        self.write(own, peer, 64, 0)
        self.truth[name] = {"alpha": own["qpn"], "bravo": peer["qpn"]}
        self.truth[f"{name}_pid"] = pid
        return own, peer

    def culprits(self):
        """Each of these has a verdict of its own, which the earlier cases must not blur."""
        self.truth["since"] = time.time()
        ends = self.connect_to_rank("killed")
        self.bravo.signal_rank(signal.SIGKILL)
        self.pause()
        self.write(*ends, 64, RETRY_EXCEEDED)

        match = "protocol ip u32 match ip tos 40 0xfc action drop"
        self.bravo.run(f"tc filter add dev hop0 ingress {match}")
        ends = [self.connect(name, tclass=40) for name in ("one_way", "one_way_too")]
        for own, peer in ends:
            self.alpha.post(own, peer, 64)
        for own, _ in ends:
            equal(self.alpha.status(own), RETRY_EXCEEDED)

        ends = self.connect_to_rank("stopped")
        self.bravo.signal_rank(signal.SIGSTOP)
        self.alpha.post(*ends, 64, send=True)
        time.sleep(2)

    def skew(self):
        """Return the least and the most that bravo's clock can be ahead."""
        before, theirs, after = time.time(), self.bravo.clock(), time.time()
        return [theirs - after, theirs - before]


def alpha():
    prepare("alpha", "02:00:00:00:00:01", f"address add {ALPHA}/24 dev eth0")
    cases = Cases()
    cases.gone_and_number_used_again()
    cases.refusals()
    cases.hang()
    cases.address_removed_and_added()
    cases.never_connected()
    cases.nvme_loses_its_path()
    cases.silences()
    cases.culprits()
    lab.write("truth.json", json.dumps(cases.truth | {"skew": cases.skew()}))
    cases.bravo.stream.close()
    lab.run("rdmadiag report -o alpha.tar.gz")
    await_both()


{"alpha": alpha, "bravo": bravo}[sys.argv[1]]()
# The guest is about to be switched off, so nothing need be taken apart.
os._exit(0)
