#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Healthy jobs give no finding and no alert. HEALTHY_RUNS says how often each runs."""

import os

from lib import explain, jobs, ktap, lab, mpi, nvme, ring, snap
from lib.ktap import case, cases, defer, equal, note

RUNS = range(int(os.environ.get("HEALTHY_RUNS", "2")))


def all_is_well():
    found = explain.findings("--all")
    assert not found, (found, lab.read(explain.HISTORY), lab.read(snap.FILE))
    equal(explain.alarming(), [])


@cases({"ib_write_bw": (), "ib_read_bw": (), "ib_send_lat": (), "ib_send_bw -R": ()})
def perftest(program):
    command = f"{program} -F -n 50 -s 4096 -u 20"
    for _ in RUNS:
        if "-R" in program:
            server = lab.start(f"ip netns exec peer {command} -d rxe1")
            ktap.wait_for(
                lambda: "LISTEN" in lab.run("ip netns exec peer rdma resource show cm_id")
            )
            lab.run(f"{command} -d rxe0 192.0.2.2")
            equal(server.wait(), 0)
        else:
            jobs.exchange(f"{command} -x 1 -d rxe1", f"{command} -x 1 -d rxe0 127.0.0.1")
    all_is_well()


def run_qperf(test, runs):
    lab.start("ip netns exec peer qperf")
    for _ in range(runs):
        output = lab.run(f"qperf 192.0.2.2 --wait_server 30 --timeout 60 -t 1 -cm1 -m 4096 {test}")
        assert "bw" in output, output
    races = snap.records()
    failed = lab.read(ring.RING).count("ERR, by the driver")
    note(f"{failed} races at teardown in {runs} runs, {len(races)} of them with a record")
    assert all(record.get("teardown_race") for record in races), races
    all_is_well()


@cases({"rc_rdma_read_bw": (), "rc_rdma_write_bw": (), "rc_bw": ()})
def qperf(test):
    run_qperf(test, len(RUNS))


@case
def rping():
    for run in RUNS:
        lab.rping(7400 + run)
    all_is_well()


@case
def nvme_over_rdma():
    nvme.make_path()
    nvme.make_target(nvme.TARGET)
    defer(nvme.delete_device, "nvme_target")
    for _ in RUNS:
        controller, disk = nvme.connect(nvme.HOST, nvme.TARGET)
        lab.run(f"dd if=/dev/zero of={disk} bs=16k count=50 oflag=direct")
        nvme.disconnect(controller)
    all_is_well()


@case
def open_mpi():
    for _ in RUNS:
        equal(mpi.start(rounds=20)[0].wait(), 0)
    all_is_well()


@cases({"rc_rdma_write_bw": (), "rc_bw": ()})
def qperf_whose_disconnect_overtakes_its_requests(test):
    """They reach a server that is tearing down. Debian's does so by a segmentation fault."""
    # The slow queue causes true retransmissions, so no case may read the counters from here on.
    snap.set_parameter("counters_ms", 0)
    lab.run("tc qdisc add dev veth0 root handle 1: prio priomap" + " 0" * 16)
    defer(lab.run, "tc qdisc delete dev veth0 root")
    lab.run("tc qdisc add dev veth0 parent 1:2 netem rate 8mbit")
    match = "tc filter add dev veth0 parent 1: protocol ip"
    lab.run(f"{match} prio 1 u32 match u32 1 0xffffff at 32 flowid 1:1")  # QP1
    lab.run(f"{match} prio 2 u32 match ip dport 4791 0xffff flowid 1:2")
    run_qperf(test, 5 * len(RUNS))


MODULES = map(lab.loaded, ("null_blk", "nvmet_rdma", "nvme_rdma"))
ktap.main(*explain.modules(), *MODULES, before_each=explain.clear)
