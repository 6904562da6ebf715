#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""rdmadiag snap's take, show and watch, against the running module."""

import glob
import json
import os
import shutil
import signal
import tempfile
import time

from lib import ktap, lab, snap
from lib.ktap import case, defer, equal, holds, wait_for


def take(end):
    return lab.rdmadiag(f"snap take {end['device']} {end['qpn']}")


@case
def take_explains_an_rnr_hang():
    process, seen = lab.hold("rnr-hang")
    equal(snap.records(), [])
    record = take(seen["requester"])
    holds(record, cause="stuck_rnr", state="RTS", trigger="manual", first_error=None)
    holds(record, rnr_pause_ms=655.36)
    holds(record["sq"]["entries"][0], wr_id=seen["requester"]["request"]["wr_id"], opcode="SEND")
    snap.says(record, "RNR back-off", "655 ms a try")
    receiver = take(seen["responder"])
    holds(receiver["rq"], outstanding=0)
    assert "no receive" in receiver["guessed"][0], receiver
    # The hang has been seen, so giving up adds nothing.
    time.sleep(2)
    lab.release(process)
    equal(snap.count(), 2)


@case
def take_explains_endless_retries():
    _, seen = lab.hold("retry-hang")
    record = take(seen["requester"])
    holds(record, cause="stuck_retrying", state="RTS")
    snap.says(record, "192.0.2.2", "for ever")


@case
def take_explains_a_read_that_cannot_start():
    _, seen = lab.hold("read-depth-hang")
    record = take(seen["requester"])
    holds(record, cause="stuck_read_depth", state="RTS")
    holds(record["sq"], outstanding=1, waiting="read_depth")
    snap.says(record, "RDMA_READ", "max_rd_atomic is 0")


@case
def take_explains_a_wait_without_a_timeout():
    _, seen = lab.hold("silent-hang")
    record = take(seen["requester"])
    holds(record, cause="busy", state="RTS")
    holds(record["sq"]["entries"][0], wr_id=seen["requester"]["request"]["wr_id"])
    snap.says(record, "1 send to 192.0.2.2", "none has been retried")
    assert "timeout 0" in record["guessed"][0], record


@case
def take_explains_an_unfinished_set_up():
    _, seen = lab.hold("half-connected")
    record = take(seen["requester"])
    holds(record, cause="not_ready", state="RTR")
    snap.says(record, "RTR")


@case
def take_explains_an_overrun_by_another_qp():
    _, seen = lab.hold("cq-overrun")
    record = take(seen["requester"] | {"qpn": seen["other_qpn"]})
    holds(record, cause="stuck_cq_overrun", state="RTS")
    holds(record["send_cq"], failed=True)
    snap.says(record, f"CQ {record['send_cq']['id']} has overrun")


@case
def a_hung_job_that_is_killed_leaves_a_record():
    for name, cause in (("rnr-hang", "abandoned_rnr"), ("retry-hang", "abandoned_retrying")):
        snap.clear()
        process, seen = lab.hold(name)
        time.sleep(2.5)
        process.kill()
        process.wait()
        holds(snap.only(), cause=cause, pid=seen["pid"], qpn=seen["requester"]["qpn"])


@case
def take_all_finds_what_restrack_lists():
    _, seen = lab.hold("--srq idle")
    listed = json.loads(lab.run("rdma -j resource show qp"))
    taken = lab.rdmadiag("snap take --all")
    equal(
        sorted((record["device"], record["qpn"]) for record in taken),
        sorted((qp["ifname"], qp["lqpn"]) for qp in listed),
    )
    (record,) = snap.of(seen["responder"], taken)
    holds(record["srq"], qpns=[record["qpn"]])
    holds(record["rq"], outstanding=3)
    equal({record["device"] for record in lab.rdmadiag("snap take --all rxe1")}, {"rxe1"})


@case
def wrong_calls_name_the_fix():
    for arguments, phrase in [
        ("take nosuch 17", "no RDMA device"),
        ("take '' 17", "no RDMA device"),
        ("take rxe0 9999", "has no QP 9999"),
        ("take rxe0 16777216", "16777215"),
        ("show 999999", "snap list"),
        ("list --since yesterday", "10m"),
        ("list --file /nonexistent", "/nonexistent"),
        ("watch --output /nonexistent/file", "/nonexistent/file"),
    ]:
        result = lab.attempt(f"rdmadiag snap {arguments}")
        assert result.returncode == 2 and phrase in result.stderr and not result.stdout, result


@case
def show_adds_the_rings_lines_when_it_is_loaded():
    lab.need_module("sdpprf")
    with lab.loaded("sdpprf"):
        lab.fault("healthy")
        seen = lab.fault("peer-gone")
        record = snap.only()
        text = lab.run(f"rdmadiag snap show {record['id']}")
        events = lab.rdmadiag(f"snap show {record['id']}")["events"]
    subject = f"rxe0 qp {seen['requester']['qpn']} "
    messages = [line.split(subject)[1].split(" - [")[0].strip() for line in events]
    equal(messages[0], "created, RC user")
    equal(messages[-3:], ["error RETRY_EXC_ERR (12)", "state -> ERR, by the driver", "destroyed"])
    titles = ["Verdict (retry_exceeded)", "Seen", "Guessed, not seen", "Check next", "Last events"]
    equal([line for line in text.splitlines() if line in titles], titles)
    assert events[0] in text and record["explanation"] in text, text
    assert "modprobe sdpprf" in lab.run(f"rdmadiag snap show {record['id']}")


@case
def show_names_the_probes_that_would_settle_it():
    lab.fault("peer-gone")
    number = snap.only()["id"]
    steps = lab.rdmadiag(f"snap show {number}")["next"]
    like, ask = (step.split(": rdmadiag ")[1] for step in steps[-2:])
    equal([like, ask], [f"ping --like {number}", f"snap show {number} --ask-peer"])
    assert ask in lab.run(f"rdmadiag snap show {number}")
    with lab.loaded("ib_pingd", "ask_peer=1"):
        holds(lab.rdmadiag(f"{like} -c 1 -W 10")["like"], works=True)
        asked = lab.rdmadiag(ask)
    holds(asked["peer"], outcome="answered", exists=False)
    equal(asked["next"], steps[:-1])
    # The ID of a saved record may be that of another in the kernel.
    saved = lab.run("rdmadiag snap list --json")
    assert "--like" not in lab.run(f"rdmadiag snap show {number} --file -", input=saved)

    snap.clear()
    lab.fault("bad-lkey")
    text = lab.run(f"rdmadiag snap show {snap.only()['id']}")
    assert "--like" not in text and "--ask-peer" not in text, text


@case
def our_own_broken_probes_are_recorded_and_counted_apart():
    # Each end's own host refuses to send what its route does not fit.
    for ip, address, link in [("ip", "192.0.2.2", "veth0"), ("ip -n peer", "192.0.2.1", "veth1")]:
        with lab.loaded("ib_pingd"):
            lab.run(f"{ip} route add {address} dev {link} mtu lock 1000")
            try:
                equal(lab.attempt("rdmadiag ping -c 1 -W 5 --sweep-size 192.0.2.2").returncode, 1)
            finally:
                lab.run(f"{ip} route delete {address}")
    probes = snap.records()
    equal({record["comm"] for record in probes}, {"rdmadiag", "ib_pingd"})
    lab.fault("bad-lkey")
    (kept,) = (m for m in lab.rdmadiag("metrics") if m["name"] == "rdmadiag_qp_failures_kept")
    counts = {"true": 0, None: 0}
    for sample in kept["samples"]:
        counts[sample["labels"].get("probe")] += sample["value"]
    equal(counts, {"true": len(probes), None: 1})


@case
def filters():
    first = lab.fault("bad-rkey")
    between = time.time()
    second = lab.fault("bad-lkey")
    for options, expected in [
        ("--device rxe1", ["rkey_unknown"]),
        (f"--pid {second['pid']}", ["lkey_unknown"]),
        (f"--device rxe0 --qp {first['requester']['qpn']:#x}", ["remote_access_error"]),
        (f"--since @{between}", ["lkey_unknown"]),
        ("--since 1h --device rxe0", ["remote_access_error", "lkey_unknown"]),
    ]:
        equal([record["cause"] for record in snap.records(options)], expected)


def watch(options=""):
    process = lab.start(f"rdmadiag snap watch {options}")
    assert "watching" in process.stderr.readline()
    return process


def journal():
    folder = tempfile.mkdtemp()
    defer(shutil.rmtree, folder)
    return f"{folder}/records.jsonl"


def stop(process):
    process.send_signal(signal.SIGTERM)
    equal(process.wait(30), 0)


def wakeups(process):
    lines = "".join(map(lab.read, glob.glob(f"/proc/{process.pid}/task/*/status"))).splitlines()
    return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


@case
def watch_follows_new_records_and_sleeps_between():
    lab.fault("bad-bind")
    process = watch("--json --device rxe0")
    for name, cause in (("bad-rkey", "remote_access_error"), ("bad-lkey", "lkey_unknown")):
        seen = lab.fault(name)
        holds(json.loads(process.stdout.readline()), cause=cause, pid=seen["pid"])
    time.sleep(2)
    before = wakeups(process)
    time.sleep(2)
    equal(wakeups(process), before)
    stop(process)
    equal(process.stdout.read(), "")


@case
def watch_appends_what_list_and_show_read_back():
    path = journal()
    with lab.loaded("sdpprf"):
        process = watch(f"--output {path}")
        lab.fault("mtu-larger")
        stop(process)
    equal(os.stat(path).st_mode & 0o777, 0o600)
    live, saved = snap.records(), lab.rdmadiag(f"snap list --file {path}")
    assert all(record.pop("events") for record in saved), saved
    boot_id = lab.read("/proc/sys/kernel/random/boot_id").strip()
    equal({record.pop("boot_id") for record in saved}, {boot_id})
    equal(saved, live)
    assert "refused the peer" in lab.run(f"rdmadiag snap show --file {path} {mismatch(live)}")

    # A crash cuts the last line off; the next watch must not be lost with it.
    os.truncate(path, os.path.getsize(path) - 100)
    result = lab.attempt(f"rdmadiag snap list --json --file {path}")
    equal((result.returncode, len(json.loads(result.stdout))), (0, 1))
    assert "line 2 is cut off" in result.stderr, result
    process = watch(f"--all --output {path}")
    lab.fault("bad-lkey")
    stop(process)
    saved = lab.rdmadiag(f"snap list --file {path}")
    equal([record["id"] for record in saved], [record["id"] for record in snap.records()])


def mismatch(records):
    return next(record["id"] for record in records if record["cause"] == "mtu_mismatch")


@case
def watch_saves_and_shows_losses():
    path = journal()
    with lab.reloaded("ib_qpsnap", "records=2 burst_gap_ms=600000"):
        process = watch(f"--output {path}")
        lab.fault("--count 5 peer-gone")
        stop(process)
    assert "rxe0 lost 3" in process.stderr.read()
    assert "rxe0 lost 3" in lab.attempt(f"rdmadiag snap list --file {path}").stderr


@case
def the_module_unloads_under_a_watch():
    process = watch()
    wait_for(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 3)
    lab.unload("ib_qpsnap")
    defer(lab.load, "ib_qpsnap")
    equal(process.wait(30), 2)
    assert "modprobe ib_qpsnap" in process.stderr.read()


ktap.main(lab.network(), lab.loaded("ib_qpsnap"), before_each=snap.clear)
