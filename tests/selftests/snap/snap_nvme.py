#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""NVMe over RDMA, a real kernel user, losing its path under I/O."""

import os

from lib import ktap, lab, nvme, series, snap
from lib.ktap import ABSENT, case, cases, defer, equal, holds, wait_for
from lib.nvme import HOST, TARGET, connect, disconnect


def writes_done():
    return int(lab.read("/sys/block/nullb0/stat").split()[4])


def start_io(host=HOST, target=TARGET):
    if host == HOST:
        nvme.make_path()
    else:
        defer(lab.run, "rdma link add siw0 type siw netdev siwnet")
    return start_writing(host, target)


def start_writing(host, target):
    nvme.make_target(target)
    # If the port were disabled first, lockdep could warn: see kernel_bugs/nvmet_lock_order.py.
    defer(nvme.delete_device, "nvme_target" if host == HOST else "siw0")
    controller, disk = connect(host, target)
    before = writes_done()
    writer = lab.start(f"dd if=/dev/zero of={disk} bs=16k count=50000 oflag=direct")
    wait_for(lambda: writes_done() > before + 20)
    return controller, writer


def host_records(controller):
    """Return the host's records, once it has given the controller up."""
    wait_for(lambda: not os.path.exists(controller), 90)
    found = snap.records("--device nvme_host")
    qpns = [record["qpn"] for record in found]
    equal(len(set(qpns)), len(qpns))
    found = [record for record in found if record["type"] == "RC"]
    assert found, lab.read(snap.FILE)
    for record in found:
        holds(record, user=False, pid=None, comm="nvme_rdma")
        holds(record["owner"], module="nvme_rdma")
        holds(record["path"], source=HOST, destination=TARGET)
    return found


@case
def address_lost():
    controller, _ = start_io()
    lab.run("ip address flush dev nvme-host")
    first = host_records(controller)[0]
    holds(first, cause="local_operation_error", state="ERR")
    holds(first["first_error"], status=2, hidden=True, remote_addr=ABSENT)
    assert first["first_error"]["opcode"] and first["first_error"]["wr_id"] < 2**32, first
    assert first["outcome"]["flushed"] and first["rq"]["entries"], first


@case
def without_a_back_end_the_logged_error_is_found():
    """As on hardware. NVMe's CQs are shared, so it is found before the disconnect."""
    with lab.reloaded("ib_qpsnap", "backends=0"):
        controller, _ = start_io()
        lab.run("ip address flush dev nvme-host")
        holds(host_records(controller)[0], trigger="completion", state="ERR", asked=ABSENT)


@case
def without_a_back_end_reconnecting_leaves_nothing():
    """The flushes of the first connection stay in the shared CQs, under addresses used again."""
    with lab.reloaded("ib_qpsnap", "backends=0"):
        controller, writer = start_io()
        writer.kill()
        writer.wait()
        disconnect(controller)
        disconnect(connect(HOST, TARGET)[0])
        wait_for(lambda: "type RC" not in lab.run("rdma resource show qp"))
        equal(snap.records(), [])


@case
def packets_lost():
    """NVMe asks for retry_cnt 7, which rxe takes as for ever: no error ever comes."""
    nvme.make_path()
    cut = lab.link_cutter("nvme-host")
    controller, _ = start_writing(HOST, TARGET)
    cut()
    found = host_records(controller)
    equal({record["cause"] for record in found}, {"abandoned_retrying"})
    for record in found:
        holds(record["asked"], state="ERR")
        assert record["sq"]["entries"] and record["stall"]["resends"] >= 2, record


@case
def link_lost():
    controller, _ = start_io()
    lab.run("ip link set nvme-host down")
    if not series.RXE_FAILS_WITH_LINK:
        # Only a QP that then sends fails, as the one with the keep-alive must.
        causes = {record["cause"] for record in host_records(controller)}
        equal(causes - {"abandoned_retrying"}, {"local_operation_error"})
        return
    admin, io = sorted(host_records(controller), key=lambda record: record["qpn"])
    ktap.note(f"{admin['cause']} and {io['cause']}")
    assert "link_down" in (admin["cause"], io["cause"]), (admin, io)
    # A QP that sends as the link goes down is refused before rxe hears of the link.
    for record in (admin, io):
        if record["first_error"]:
            holds(record, cause="local_operation_error", state="ERR")
            holds(record["first_error"], status=2, hidden=True)
        else:
            holds(record, cause="link_down", state="ERR")


@case
def target_with_an_srq_loses_its_link():
    lab.unload("nvmet_rdma")
    defer(lab.load, "nvmet_rdma")
    lab.load("nvmet_rdma", "use_srq=1")
    defer(lab.unload, "nvmet_rdma")
    start_io()
    lab.run("ip link set nvme-target down")
    found = [record for record in snap.records("--device nvme_target") if record["type"] == "RC"]
    if series.RXE_FAILS_WITH_LINK:
        equal(len(found), 2)
    else:
        # Only a QP that happened to be sending has failed.
        equal([record for record in found if record["cause"] != "local_operation_error"], [])
    for record in found:
        holds(record, comm="nvmet_rdma", state="ERR")
        assert record["qpn"] in record["srq"]["qpns"], record
        equal([entry["opcode"] for entry in record["rq"]["entries"]], ["RECV"] * 16)


@cases({"rxe": (HOST, TARGET), "siw": (lab.SIW_ADDRESS, lab.SIW_ADDRESS)})
def orderly_disconnect_leaves_nothing(_, host, target):
    controller, writer = start_io(host, target)
    writer.kill()
    writer.wait()
    disconnect(controller)
    wait_for(lambda: "type RC" not in lab.run("rdma resource show qp"))
    equal(snap.records(), [])


ktap.main(
    lab.network(),
    lab.loaded("null_blk"),
    lab.loaded("nvmet_rdma"),
    lab.loaded("nvme_rdma"),
    lab.siw(),
    lab.loaded("ib_qpsnap"),
    before_each=snap.clear,
)
