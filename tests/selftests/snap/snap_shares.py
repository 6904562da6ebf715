#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""How ib_qpsnap shares its room among users and jobs, and reading only some of its records."""

import contextlib
import ctypes
import errno
import json
import os
import time
import traceback
from urllib.request import urlopen

from lib import ktap, lab, snap, uverbs
from lib.ktap import case, cases, defer, equal, fails, holds

ROOM = 8
QP_FATAL, RETRY_EXCEEDED = 1, 12
PR_SET_NAME = 15
ALICE, BOB, CAROL = 1001, 1002, 1003
SUBORDINATE = 100_000
CGROUPS = "/sys/fs/cgroup"


def own_qps(count, uid, subordinate, name, pipes):
    """Become that user, create the QPs, and keep them until the parent is done."""
    ask, wait = pipes
    os.setresuid(uid, uid, uid)
    if subordinate:
        os.unshare(os.CLONE_NEWUSER)
        os.write(ask, b"map\n")
        os.read(wait, 1)
        os.setresuid(1, 1, 1)
    if name:
        ctypes.CDLL(None).prctl(PR_SET_NAME, name.encode(), 0, 0, 0)
    qps = [uverbs.UserQp().connect() for _ in range(count)]
    os.write(ask, json.dumps([qp.qpn for qp in qps]).encode() + b"\n")
    os.read(wait, 1)


def fail(count, uid, job, subordinate=None, name=None):
    """Fail some QPs of a new process of that user, in that cgroup. Return their numbers."""
    group = f"{CGROUPS}/{job}"
    if not os.path.isdir(group):
        os.mkdir(group)
        defer(os.rmdir, group)
    (answers, ask), (wait, go) = os.pipe(), os.pipe()
    if not (pid := os.fork()):
        try:
            lab.write(f"{group}/cgroup.procs", "0")
            own_qps(count, uid, subordinate, name, (ask, wait))
        except OSError:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(ask)
    with open(answers) as reader, contextlib.ExitStack() as stack:
        stack.callback(os.waitpid, pid, 0)
        stack.callback(os.close, wait)
        stack.callback(os.close, go)
        stack.callback(os.write, go, b"xx")
        if subordinate:
            # As newuidmap does.
            reader.readline()
            lab.write(f"/proc/{pid}/uid_map", f"0 {SUBORDINATE - 1} 1\n1 {subordinate} 1")
            os.write(go, b"x")
        qpns = json.loads(reader.readline())
        for qpn in qpns:
            lab.testdev(f"event {qpn} {QP_FATAL}")
    return qpns


def kept():
    return [record["qpn"] for record in snap.records()]


def lost():
    """Return the losses by user and cgroup, having checked that they add up."""
    status = lab.rdmadiag("snap status")
    device = snap.status("testdev0")
    owners = {(owner["uid"], owner["cgroup"]): owner["lost"] for owner in status["owners"]}
    equal(sum(owners.values()), device["lost_in_burst"] + device["lost_overwritten"])
    return owners


FLOODS = {
    "one_process": (lambda: fail(12, BOB, "storm"),),
    "forks": (lambda: [fail(1, BOB, "storm")[0] for _ in range(12)],),
    "names": (lambda: [fail(1, BOB, "storm", name=f"python{n}")[0] for n in range(12)],),
    "cgroups": (lambda: [fail(1, BOB, f"storm{n}")[0] for n in range(12)],),
    "user_ids": (lambda: [fail(1, BOB, "storm", SUBORDINATE + n)[0] for n in range(12)],),
}


@cases(FLOODS)
def a_flood_costs_only_its_own_user(_, flood):
    # The first two are of a burst that has ended, and the last comes within the flood's.
    before = fail(2, ALICE, "early")
    snap.set_parameter("burst_gap_ms", 0)
    first = fail(1, BOB, "storm")
    lab.write(f"{snap.PARAMETERS}/burst_gap_ms", "600000")
    storm = flood()
    during = fail(1, CAROL, "late")
    equal(kept(), before + first + storm[:4] + during)
    equal(sum(lost().values()), 8)
    equal({uid for uid, _ in lost()}, {BOB})


@case
def a_container_that_root_made_is_one_user():
    before = fail(2, ALICE, "early")
    storm = [fail(1, 0, "storm", SUBORDINATE + n)[0] for n in range(10)]
    equal(kept(), before + storm[:6])
    equal(lost(), {(SUBORDINATE - 1, "/storm"): 4})


@case
def one_users_jobs_share_and_each_keeps_its_first():
    before = fail(1, BOB, "early")
    storm = [fail(1, BOB, "storm")[0] for _ in range(10)]
    during = fail(2, BOB, "late")
    equal(kept(), before + storm[:5] + during)
    equal(lost(), {(BOB, "/storm"): 5})
    warning = "of those on testdev0, 5 belonged to user 1002 in cgroup /storm"
    assert warning in lab.attempt("rdmadiag snap list").stderr


@case
def a_job_keeps_its_first_failure_through_later_bursts():
    snap.set_parameter("burst_gap_ms", 0)
    qpns = fail(12, BOB, "long")
    equal(kept(), qpns[:1] + qpns[-7:])


@case
def firsts_give_way_only_to_other_firsts():
    snap.set_parameter("burst_gap_ms", 0)
    firsts = [fail(1, ALICE, f"job{n}")[0] for n in range(ROOM)]
    storm = fail(5, BOB, "storm")
    equal(kept(), firsts[1:] + storm[:1])
    equal(lost(), {(ALICE, "/job0"): 1, (BOB, "/storm"): 4})


def answer(command):
    with open(snap.FILE, "r+b", buffering=0) as file:
        file.write(command.encode())
        return file.readall().decode()


@case
def one_record_comes_with_its_peer_alone():
    lab.fault("bad-lkey")
    seen = lab.fault("bad-rkey")
    found = snap.records()
    ends = [snap.of(seen[end], found)[0] for end in ("requester", "responder")]
    whole, text = lab.read(snap.FILE), answer(f"record {ends[0]['id']}")
    equal(text, whole[whole.index(f"\nsnapshot id={found[1]['id']} ") :])
    equal(answer(f"record {found[0]['id']}").count("snapshot id="), 1)
    holds(lab.rdmadiag(f"snap show {ends[0]['id']}"), peer_id=ends[1]["id"])
    fails(errno.ENOENT, answer, "record 999999")
    assert "there is no record 999999" in lab.attempt("rdmadiag snap show 999999").stderr


@case
def an_exporter_follows_records_that_come_change_and_go():
    exporter = lab.start("rdmadiag metrics --listen 127.0.0.1:0 --json")
    url = json.loads(exporter.stdout.readline())["url"]

    def kept_by_cause():
        # The exporter serves one page for a second.
        time.sleep(1)
        pages = (urlopen(url).read().decode(), lab.run("rdmadiag metrics"))
        rows = [[row for row in page.splitlines() if "failures_kept{" in row] for page in pages]
        equal(rows[0], rows[1])
        return rows[0]

    qpn = lab.testdev("create pool")
    defer(lab.testdev, f"destroy {qpn}")
    lab.testdev(f"event {qpn} {QP_FATAL}")
    fail(2, BOB, "storm")
    first, index = kept_by_cause(), answer("index").splitlines()
    equal(len(index), 3)
    equal(answer("index").splitlines(), index)

    lab.testdev(f"complete {qpn} {RETRY_EXCEEDED} 0")
    ktap.wait_for(lambda: answer("index").splitlines()[0] != index[0])
    equal(answer("index").splitlines()[1:], index[1:])
    assert kept_by_cause() != first, first
    fail(ROOM, BOB, "storm")
    assert kept_by_cause()
    snap.clear()
    equal(kept_by_cause(), [])


ktap.main(
    lab.network(),
    lab.loaded("ib_testdev"),
    lab.loaded("ib_qpsnap", f"records={ROOM} burst_gap_ms=600000 completions=1"),
    before_each=snap.clear,
)
