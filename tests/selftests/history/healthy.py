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


@cases({"rc_rdma_read_bw": (), "rc_rdma_write_bw": (), "rc_bw": ()})
def qperf(test):
    lab.start("ip netns exec peer qperf")
    for _ in RUNS:
        output = lab.run(f"qperf 192.0.2.2 --wait_server 30 --timeout 60 -t 1 -cm1 -m 4096 {test}")
        assert "bw" in output, output
    races = snap.records()
    failed = lab.read(ring.RING).count("ERR, by the driver")
    note(f"{failed} races at teardown in {len(RUNS)} runs, {len(races)} of them with a record")
    assert all(record.get("teardown_race") for record in races), races
    all_is_well()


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


MODULES = map(lab.loaded, ("null_blk", "nvmet_rdma", "nvme_rdma"))
ktap.main(*explain.modules(), *MODULES, before_each=explain.clear)
