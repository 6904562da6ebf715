#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""rdmadiag selftest on rxe, and when it refuses to run."""

from lib import explain, ktap, lab, ring, selftest, snap
from lib.ktap import case, cases, defer, equal


@case
def passes_beside_another_job():
    process, _ = lab.hold("healthy")
    selftest.passes("rxe0")
    seen = lab.release(process)
    equal([seen[end]["state"] for end in ("requester", "responder")], ["RTS", "RTS"])


def level_0():
    snap.set_parameter("snapdump_dbg_lvl", 0)


def freeze():
    defer(ring.switch, "freeze=0")
    ring.switch("freeze=1")


def reloaded(parameters):
    stack = lab.reloaded("ib_qpsnap", parameters)
    stack.__enter__()
    defer(stack.__exit__, None, None, None)


@cases(
    {
        "no_device": ("rxe9", None, 'no RDMA device "rxe9"'),
        "no_port": ("--port 2 rxe0", None, "has no port 2"),
        "no_gid": ("--gid-index 99 rxe0", None, "has no GID 99"),
        "level_0": ("rxe0", level_0, "nothing is being recorded"),
        "freeze": ("rxe0", freeze, "would freeze the ring"),
        "no_backend": ("rxe0", lambda: reloaded("backends=0"), "no back end sees"),
        "no_room": ("rxe0", lambda: reloaded("records=8"), "needs room"),
    }
)
def refuses(_, arguments, prepare, reason):
    if prepare:
        prepare()
    result = lab.attempt(f"rdmadiag selftest {arguments}")
    assert result.returncode == 2 and reason in result.stderr, result
    equal(snap.count(), 0)


ktap.main(*explain.modules(), before_each=explain.clear)
