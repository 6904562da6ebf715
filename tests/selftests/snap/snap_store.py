#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Which records ib_qpsnap keeps, whose they are, and its life as a module."""

import errno
import os
import shutil
import subprocess
import tempfile

from lib import ktap, lab, series, snap
from lib.ktap import case, defer, equal, fails, holds, wait_for

QP_FATAL = 1


def fail(count):
    """Fail some QPs of the test device, one after the other. Return their numbers."""
    qpns = [lab.testdev("create") for _ in range(count)]
    for qpn in qpns:
        lab.testdev(f"event {qpn} {QP_FATAL}")
        lab.testdev(f"destroy {qpn}")
    return qpns


def close(count):
    for _ in range(count):
        lab.testdev(f"destroy {lab.testdev('create')}")


def kept():
    return [record["qpn"] for record in snap.records()]


@case
def a_thousand_failing_at_once_all_get_a_record():
    seen = lab.fault("--count 1000 peer-gone")
    found = snap.records()
    equal(sorted(record["qpn"] for record in found), sorted(seen["qpns"]))
    equal({record["first_error"]["status"] for record in found}, {12})
    equal(sum(record["outcome"]["flushed"] for record in found), seen["requester"]["flushed"])
    equal(lab.attempt("rdmadiag snap list").stderr, "")


@case
def beyond_the_ring_the_first_of_a_burst_survive():
    # A slow guest would take over a minute to fill the usual ring, and that makes a storm.
    size = 64
    with lab.reloaded("ib_qpsnap", f"records={size}"):
        snap.set_parameter("burst_gap_ms", 600_000)
        first = lab.fault("bad-lkey")["requester"]["qpn"]
        lab.fault(f"--count {size + 76} peer-gone")
        found = snap.records()
        holds(found[0], qpn=first, cause="lkey_unknown")
        equal([r["id"] - found[0]["id"] for r in found], list(range(size)))
        holds(snap.status("rxe0"), lost_in_burst=77, lost_overwritten=0, lost_unrecorded=0)
        assert "rxe0 lost 77" in lab.attempt("rdmadiag snap list --qp 1").stderr

        # Another job's failure, within that burst, costs the storm its last.
        later = lab.fault("rnr")["requester"]["qpn"]
        equal(kept(), [record["qpn"] for record in found[:-1]] + [later])
        holds(snap.status("rxe0"), lost_in_burst=77, lost_overwritten=1)


@case
def an_old_burst_gives_way_from_its_end():
    with lab.reloaded("ib_qpsnap", "records=4 burst_gap_ms=600000"):
        old = fail(5)
        lab.write(f"{snap.PARAMETERS}/burst_gap_ms", "0")
        new = fail(3)
        equal(kept(), old[:1] + new)
        newer = fail(2)
        equal(kept(), new[1:] + newer)
        holds(snap.status("testdev0"), lost_in_burst=1, lost_overwritten=5)


@case
def level_2_records_all_and_evicts_its_own_first():
    with lab.reloaded("ib_qpsnap", "records=4 snapdump_dbg_lvl=2 burst_gap_ms=600000"):
        failures = fail(2)
        close(5)
        equal([r["class"] for r in snap.records()], ["failure"] * 2 + ["routine"] * 2)
        failures += fail(2)
        close(1)
        equal(kept(), failures)
        holds(snap.status("testdev0"), lost_routine=6, lost_overwritten=0, lost_in_burst=0)


@case
def level_2_says_who_asked():
    defer(lab.run, "rdmadiag snap level 1")
    holds(lab.rdmadiag("snap level 2"), level=2)
    seen = lab.fault("app-error")
    for record in snap.expect(seen, "closed_on_request", "closed_on_request"):
        holds(record["asked"], pid=seen["pid"], comm="rdma-fault", state="ERR")
        snap.says(record, f"pid {seen['pid']}")
    snap.clear()
    seen = lab.fault("healthy")
    (record,) = snap.of(seen["requester"], snap.records())
    holds(record, cause="closed", state="RTS", trigger="destroy")


@case
def level_0_records_nothing():
    snap.set_parameter("snapdump_dbg_lvl", 0)
    lab.fault("bad-rkey")
    lab.fault("cq-overrun")
    fail(1)
    equal(snap.records(), [])


@case
def inspecting_never_evicts_a_failure():
    with lab.reloaded("ib_qpsnap", "records=2"):
        failures = fail(2)
        for _ in range(3):
            lab.run("rdmadiag snap take testdev0 1")
        equal(kept(), [*failures, 1, 1])
        holds(snap.status("testdev0"), lost_manual=1)


@case
def clear_forgets_records_and_losses_but_not_ids():
    fail(2)
    last = snap.records()[-1]["id"]
    equal(lab.rdmadiag("snap clear"), {"cleared": 2})
    equal(lab.run("rdmadiag snap list"), "No snapshots.\n")
    fail(1)
    holds(snap.only(), id=last + 1)


@case
def owner_is_right_after_sigkill():
    snap.set_parameter("snapdump_dbg_lvl", 2)
    folder, group = tempfile.mkdtemp(), '/sys/fs/cgroup/job "7"'
    defer(shutil.rmtree, folder)
    name = 'a\x1b[2J"\n\\ é'
    program = shutil.copy(shutil.which("rdma-fault"), f"{folder}/{name}")
    os.mkdir(group)
    defer(os.rmdir, group)
    process = subprocess.Popen(
        ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$1" --hold idle', group, program],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    process.stdout.readline()
    lab.write("/sys/fs/cgroup/cgroup.procs", str(process.pid))
    process.kill()
    process.wait()
    wait_for(lambda: snap.count() == 2)
    for record in snap.records():
        holds(record, pid=process.pid, comm=name)
        holds(record["owner"], cgroup='/job "7"')
    texts = [lab.run(f"rdmadiag snap {command}") for command in ("list", f"show {record['id']}")]
    for text in [*texts, lab.read(snap.FILE)]:
        assert "\x1b" not in text and '"\n\\' not in text, text


@case
def owner_of_a_qp_older_than_the_module():
    cut = lab.cutter()
    process, seen = lab.hold("stream")
    with lab.reloaded("ib_qpsnap", ""):
        cut()
        wait_for(snap.count)
        process.kill()
        process.wait()
        record = snap.only()
        holds(record, cause="retry_exceeded", pid=seen["pid"], comm="rdma-fault")
        holds(record["path"], source="192.0.2.1", destination="192.0.2.2")


@case
def failure_from_before_the_module_shows_at_destroy():
    process, seen = lab.hold("bad-lkey")
    with lab.reloaded("ib_qpsnap", ""):
        lab.release(process)
        holds(snap.only(), cause="error_state", trigger="destroy", qpn=seen["requester"]["qpn"])


@case
def reads_the_same_at_any_size():
    lab.fault("bad-rkey")
    whole = lab.read(snap.FILE)
    assert "REM_ACCESS_ERR" in whole and whole.endswith("\nend\n"), whole
    for size in (1, 7, 65536):
        equal(lab.run(f"dd if={snap.FILE} bs={size} status=none"), whole)


@case
def is_for_root_alone():
    equal(os.stat(snap.FILE).st_mode & 0o777, 0o600)
    result = lab.attempt("rdmadiag snap list", user=65534, cwd="/")
    equal(result.returncode, 2)
    assert "sudo" in result.stderr, result


@case
def refuses_bad_commands_and_parameters():
    fail(1)
    for path, text in [
        *((snap.FILE, text) for text in ("x", "clear all", "take", "take 1", "wait", "a" * 9999)),
        *((f"{snap.PARAMETERS}/snapdump_dbg_lvl", text) for text in ("3", "-1", "x")),
    ]:
        fails(errno.EINVAL, lab.write, path, text)
    equal(snap.count(), 1)


@case
def follows_devices_and_their_driver():
    lab.network_down()
    defer(lab.network_up)
    lab.unload("rdma_rxe")
    lab.network_up()
    lab.run("rdma dev set rxe0 name renamed")
    holds(snap.status("renamed"), present=True, backend="rxe")
    lab.run("rdma dev set renamed name rxe0")
    snap.expect(lab.fault("bad-lkey"), "lkey_unknown", None)


@case
def device_removed_under_failing_qps():
    defer(lab.network_up)
    process, seen = lab.hold("stream")
    removal = lab.start("ip link delete veth0")
    if not series.RXE_DISASSOCIATES:
        wait_for(snap.count)
        process.kill()
    equal(removal.wait(), 0)
    lab.network_down()
    (record,) = snap.of(seen["requester"], snap.records())
    holds(record, pid=seen["pid"], state="ERR")
    holds(snap.status("rxe0"), present=False)


@case
def unloads_in_a_burst_and_with_its_file_open():
    process = lab.start("rdma-fault --count 300 peer-gone")
    with open(snap.FILE, "rb", buffering=0) as file:
        file.read(10)
        wait_for(snap.count)
        lab.unload("ib_qpsnap")
        defer(lab.load, "ib_qpsnap")
        fails(errno.EIO, file.read, 10)
    equal(process.wait(60), 0)
    result = lab.attempt("rdmadiag snap list")
    equal(result.returncode, 2)
    assert "ib_qpsnap is not loaded: run modprobe ib_qpsnap" in result.stderr, result


ktap.main(lab.network(), lab.loaded("ib_testdev"), lab.loaded("ib_qpsnap"), before_each=snap.clear)
