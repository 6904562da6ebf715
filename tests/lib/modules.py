# SPDX-License-Identifier: GPL-2.0
"""The four modules together: their files, and whether they work or have left nothing behind."""

import contextlib
import os

from lib import lab, pingd, ring, snap
from lib.ktap import equal, holds

MADSTAT = "/proc/driver/ib_madstat"
FILES = {
    "ib_pingd": ["/proc/driver/ib_pingd"],
    "sdpprf": [ring.RING, ring.STATS, ring.QUERY, ring.CONTROL, ring.SDPSTATS],
    "ib_qpsnap": [snap.FILE],
    "ib_madstat": [MADSTAT],
}


def probes():
    return lab.read("/sys/kernel/debug/kprobes/list").splitlines()


def check_gone(module):
    assert not any(map(os.path.exists, [f"/sys/module/{module}", *FILES[module]])), module


def check_working():
    """See all four do their job, with the lab's network."""
    snap.clear()
    ring.clear()
    lab.write(MADSTAT, "reset")
    holds(pingd.ping("-c 3 -W 20 192.0.2.2"), received=3)
    seen = lab.fault("bad-lkey")
    snap.expect(seen, "lkey_unknown", None)
    ring.in_order(ring.story("rxe0", seen["requester"]["qpn"]), "created", "error", "destroyed")
    pings = [row for row in lab.rdmadiag("mad") if (row["device"], row["class"]) == ("rxe1", 0x32)]
    equal([row["received"] for row in pings], [3])


def load_and_check():
    """Load all four at their defaults, see them work, and unload them."""
    with lab.network(), contextlib.ExitStack() as stack:
        for module in FILES:
            stack.enter_context(lab.loaded(module))
        check_working()
