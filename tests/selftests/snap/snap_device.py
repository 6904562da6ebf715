#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What ib_qpsnap sees of a driver that it cannot look into, with events in hard IRQ."""

import errno
import os
import struct
import threading

from lib import ktap, lab, snap
from lib.drivers import (
    LAST_WQE,
    PORT_ERR,
    QP_ACCESS_ERR,
    QP_FATAL,
    QP_REQ_ERR,
    destroy_if_there,
    kernel_qp,
    user_qp,
)
from lib.ktap import ABSENT, case, cases, defer, equal, fails, holds, wait_for
from lib.lab import testdev
from lib.uverbs import State, UserQp


@cases(
    {
        "QP_FATAL": (QP_FATAL, "qp_fatal", ""),
        "QP_REQ_ERR": (QP_REQ_ERR, "invalid_request", ""),
        "QP_ACCESS_ERR": (QP_ACCESS_ERR, "access_violation", "xrc"),
        "QP_LAST_WQE_REACHED": (LAST_WQE, "error_state", "srq"),
    }
)
def event(name, number, cause, kind):
    qpn = kernel_qp(kind)
    testdev(f"event {qpn} {number}")
    testdev(f"event {qpn} {number}")
    testdev(f"destroy {qpn}")
    record = snap.only()
    holds(record, qpn=qpn, trigger="event", cause=cause, state="ERR", first_error=None)
    holds(record, user=False, pid=None, comm="ib_testdev", backend="none")
    holds(record["outcome"], event=name)


@case
def attributes_and_raw_contexts():
    qpn = kernel_qp()
    testdev(f"event {qpn} {QP_FATAL}")
    record = snap.only()
    holds(record, dest_qpn=0x77, type="RC", port=1)
    holds(record["path"], dlid=9)
    holds(record["attributes"], queried=True, mtu=2048, timeout=14, retry_cnt=3, rnr_retry=5)
    equal(bytes.fromhex(record["attributes"]["context"]), b"QPCTX" + struct.pack("<I", qpn))
    for cq, size in (("send_cq", 128), ("recv_cq", 64)):
        equal(bytes.fromhex(record[cq]["context"]), b"CQCTX" + struct.pack("<I", size))
    assert "cannot look inside" in lab.run(f"rdmadiag snap show {record['id']}")


@case
def take_gives_the_state_and_says_what_it_cannot_tell():
    record = lab.rdmadiag(f"snap take testdev0 {user_qp().qpn}")
    holds(record, cause="live", state="RTS", pid=os.getpid())
    snap.says(record, "does not show")


@case
def silent_failure_shows_at_destroy():
    qp = user_qp()
    testdev(f"port-event {PORT_ERR}")
    testdev(f"break {qp.qpn}")
    equal(snap.records(), [])
    qp.destroy()
    (record,) = snap.records()
    holds(record, trigger="destroy", cause="error_state", state="ERR", user=True, pid=os.getpid())
    holds(record["port_event"], event="PORT_ERR", port=1)
    shown = lab.rdmadiag(f"snap show {record['id']}")
    assert any("without the kernel" in line for line in shown["not_visible"]), shown


@cases({"cq-event": ("cq_overrun", "send_cq"), "srq-event": ("srq_error", "srq")})
def user_queue(command, cause, queue):
    qp = user_qp(srq=True)
    testdev(f"{command} {qp.qpn}")
    testdev(f"event {qp.qpn} {QP_FATAL}")
    qp.close()
    record = snap.only()
    holds(record, cause=cause, qpn=qp.qpn)
    holds(record[queue], failed=True, qpns=[qp.qpn])


@case
def healthy_teardown_leaves_nothing():
    for kind, commands in [
        ("", []),
        ("", ["event {} 4"]),
        ("", ["drain {}"]),
        ("srq", ["drain {}"]),
        ("srq", ["modify {} err"]),
        ("xrc", ["modify {} err"]),
        ("", ["modify {} err", "modify {} reset"]),
    ]:
        qpn = kernel_qp(kind)
        for command in [*commands, "destroy {}"]:
            testdev(command.format(qpn))
    with UserQp(srq=True).connect() as qp:
        qp.modify(State.ERR)
    equal(snap.records(), [])


@case
def reset_rearms():
    qpn = kernel_qp()
    for number in (QP_FATAL, QP_ACCESS_ERR):
        testdev(f"event {qpn} {number}")
        testdev(f"modify {qpn} rts")
    testdev(f"destroy {qpn}")
    found = snap.records()
    equal([record["cause"] for record in found], ["qp_fatal", "access_violation"])
    equal([record["dest_qpn"] for record in found], [0x77, 0x77])


@case
def destroy_that_cannot_query_is_counted():
    before = snap.status("testdev0")["unchecked"]
    testdev(f"destroy {kernel_qp()}")
    holds(snap.status("testdev0"), unchecked=before)
    qpn = kernel_qp()
    for command in ("break", "refuse-queries", "destroy"):
        testdev(f"{command} {qpn}")
    holds(snap.status("testdev0"), unchecked=before + 1, records=0)


@case
def aborted_destroy_gives_one_record():
    qpn = kernel_qp()
    testdev(f"break {qpn}")
    testdev(f"refuse-destroy {qpn}")
    fails(errno.EBUSY, testdev, f"destroy {qpn}")
    holds(lab.rdmadiag(f"snap take testdev0 {qpn}"), cause="in_error_state")
    testdev(f"destroy {qpn}")
    equal([record["trigger"] for record in snap.records()], ["destroy", "manual"])


@case
def qps_older_than_the_module():
    qpn, qp = kernel_qp(), user_qp()
    with lab.reloaded("ib_qpsnap", "completions=1"):
        testdev(f"complete {qpn} 13 0")
        testdev(f"cq-event {qp.qpn}")
        wait_for(lambda: snap.count() == 2)
        kernel, user = sorted(snap.records(), key=lambda record: record["user"])
        holds(kernel, cause="rnr_retry_exceeded", comm="ib_testdev", dest_qpn=0x77)
        holds(user, cause="cq_overrun", pid=os.getpid(), comm="python3")
        assert "created_ns" not in user["owner"], user


@cases({"drain": ("drain {}",), "reset": ("modify {} reset",), "destroy": ("destroy {}",)})
def error_left_in_the_cq_shows_at(_, command):
    qpn = kernel_qp()
    testdev(f"complete {qpn} 12 7")
    equal(snap.records(), [])
    testdev(command.format(qpn))
    destroy_if_there(qpn)
    record = snap.only()
    holds(record, trigger="completion", cause="retry_exceeded", state="ERR", asked=ABSENT)
    holds(record["first_error"], status=12, vendor_error=0x81)


@case
def flushes_left_in_the_cq_still_show_the_failure():
    qpn = kernel_qp()
    testdev(f"complete {qpn} 12 40")
    equal(snap.records(), [])
    testdev(f"drain {qpn}")
    holds(snap.only(), trigger="completion", cause="error_state", first_error=None)


@cases({"rc": ("",), "ud": ("ud",)})
def error_left_in_the_cq_counts_once(_, kind):
    qpn = kernel_qp(kind)
    for status in (4, 1):
        testdev(f"complete {qpn} {status} 3")
        snap.count()
        testdev(f"modify {qpn} rts")
    testdev(f"drain {qpn}")
    testdev(f"destroy {qpn}")
    equal([record["first_error"]["status"] for record in snap.records()], [4, 1])


@case
def peek_leaves_no_trace():
    qpn, before = kernel_qp(), lab.read(snap.FILE)
    with open(snap.FILE, "r+b", buffering=0) as file:
        file.write(b"peek")
        text = file.readall().decode()
    assert f'snapshot id=0 device="testdev0" port=1 qpn={qpn} ' in text, text
    assert text.endswith("\npeeked omitted=0\n"), text
    equal(lab.read(snap.FILE), before)


@case
def losses_outlive_a_device_that_has_no_records():
    qpn = kernel_qp()
    for command in ("refuse-queries", "destroy"):
        testdev(f"{command} {qpn}")
    lab.unload("ib_testdev")
    defer(lab.load, "ib_testdev")
    holds(snap.status("testdev0"), present=False, records=0, unchecked=1)


@case
def raw_contexts_can_be_left_out():
    snap.set_parameter("contexts", 0)
    testdev(f"event {kernel_qp()} {QP_FATAL}")
    holds(snap.only()["attributes"], queried=True, context=ABSENT)


@case
def records_outlive_their_device():
    testdev(f"event {kernel_qp()} {QP_FATAL}")
    lab.unload("ib_testdev")
    holds(snap.only(), device="testdev0", cause="qp_fatal")
    holds(snap.status("testdev0"), present=False, records=1)
    lab.load("ib_testdev")
    testdev(f"event {kernel_qp()} {QP_FATAL}")
    wait_for(lambda: snap.count() == 2)
    holds(snap.status("testdev0"), present=True, records=2)


@case
def unloads_while_qps_fail():
    stop, rounds = threading.Event(), []

    def churn():
        while not stop.is_set():
            qpn = testdev("create")
            testdev(f"complete {qpn} 12 3" if len(rounds) % 2 else f"event {qpn} {QP_FATAL}")
            testdev(f"destroy {qpn}")
            rounds.append(qpn)

    thread = threading.Thread(target=churn)
    thread.start()
    defer(thread.join)
    defer(stop.set)
    for turn in range(5):
        lab.unload("ib_qpsnap")
        lab.load("ib_qpsnap", f"completions={turn % 2}")
        wait_for(snap.count)
    assert thread.is_alive() and len(rounds) >= 5


def probe_every_poll():
    """Loading is slow, so this lasts, and the cases that want it come last."""
    if not snap.status("testdev0")["polls_watched"]:
        lab.unload("ib_qpsnap")
        lab.load("ib_qpsnap", "completions=1")


@case
def the_driver_is_probed_only_on_request():
    kernel_qp()
    equal(snap.probed("ib_testdev"), set())
    holds(snap.status("testdev0"), polls_watched=False)
    probe_every_poll()
    equal(snap.probed("ib_testdev"), {"td_poll_cq"})
    holds(snap.status("testdev0"), polls_watched=True)


@case
def kernel_error_completion():
    probe_every_poll()
    qpn = kernel_qp()
    testdev(f"complete {qpn} 12 7")
    wait_for(lambda: "flushed=7" in lab.read(snap.FILE))
    testdev(f"destroy {qpn}")
    record = snap.only()
    holds(record, trigger="completion", cause="retry_exceeded", state="ERR")
    holds(record["first_error"], status=12, vendor_error=0x81, opcode=None)
    assert 0 < record["first_error"]["wr_id"] < 2**32, record
    assert record["attributes"]["context"], record


@cases({"local_length_error": (1,), "completion_error": (21,)})
def other_status(cause, status):
    probe_every_poll()
    testdev(f"complete {kernel_qp()} {status} 0")
    record = snap.only()
    holds(record, cause=cause)
    holds(record["first_error"], status=status)


@case
def completion_after_the_event_joins_its_record():
    probe_every_poll()
    qpn = kernel_qp()
    testdev(f"event {qpn} {QP_FATAL}")
    testdev(f"complete {qpn} 4 2")
    wait_for(lambda: "flushed=2" in lab.read(snap.FILE))
    record = snap.only()
    holds(record, trigger="event", cause="local_protection_error")


@case
def flushes_that_nobody_asked_for():
    probe_every_poll()
    qpn = kernel_qp()
    testdev(f"complete {qpn} {snap.FLUSH} 2")
    holds(snap.only(), trigger="completion", cause="error_state", first_error=None)


@case
def datagram_qp_gets_a_record_each_time_it_enters_sqe():
    probe_every_poll()
    qpn = kernel_qp("ud")
    testdev(f"complete {qpn} 4 3")
    wait_for(lambda: "flushed=3" in lab.read(snap.FILE))
    # Later sends are flushed too, until the owner recovers.
    testdev(f"complete {qpn} {snap.FLUSH} 1")
    wait_for(lambda: "flushed=5" in lab.read(snap.FILE))
    holds(snap.only(), qpn=qpn, type="UD", state="SQE", cause="local_protection_error")
    testdev(f"modify {qpn} rts")
    testdev(f"complete {qpn} 1 2")
    wait_for(lambda: "flushed=2" in lab.read(snap.FILE))
    testdev(f"destroy {qpn}")
    found = [(record["cause"], record["outcome"]["flushed"]) for record in snap.records()]
    equal(found, [("local_protection_error", 5), ("local_length_error", 2)])


ktap.main(lab.network(), lab.loaded("ib_testdev"), lab.loaded("ib_qpsnap"), before_each=snap.clear)
