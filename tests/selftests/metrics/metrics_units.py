#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The shipped units under a real systemd."""

import contextlib
import glob
import json
import os
import tempfile

from lib import ktap, lab, prom, snap
from lib.ktap import case, defer, equal, holds, wait_for
from lib.systemd import METRICS, SNAPSHOTS, Systemd

LIMIT = 256 * 1024


@contextlib.contextmanager
def booted():
    global systemd
    with tempfile.TemporaryDirectory() as home:
        systemd = Systemd(home)
        try:
            systemd.wait()
            yield
        finally:
            systemd.end()
            if not lab.built_in("ib_qpsnap"):
                lab.unload("ib_qpsnap")


def parts():
    return sorted(glob.glob(f"{systemd.file}*"), reverse=True)


def lines():
    """Return the ID and the time of each record's line, oldest first, duplicates and all."""
    saved = []
    for part in parts():
        with contextlib.suppress(FileNotFoundError):
            whole = lab.read(part).split("\n")[:-1]
            saved += [json.loads(line) for line in whole]
    return [(record["id"], record["time_ns"]) for record in saved if "id" in record]


def live():
    records = [line for line in lab.read(snap.FILE).splitlines() if line.startswith("snapshot ")]
    return [(fields["id"], fields["time_ns"]) for fields in map(lab.fields, records)]


@case
def snapshots_are_kept_once_each_and_within_the_limit():
    if lab.built_in("ib_qpsnap"):
        snap.clear()
    # The unit loads the module if that is installed, and else waits for it.
    systemd.ctl(f"start {SNAPSHOTS}")
    installed = lab.attempt("modprobe --dry-run ib_qpsnap").returncode == 0
    equal(os.path.exists(snap.FILE), installed)
    if not installed:
        lab.load("ib_qpsnap")
    lab.fault("bad-lkey")
    first = live()
    equal(len(first), 1)
    wait_for(lambda: lines() == first, 60)
    equal(os.stat(systemd.file).st_mode & 0o777, 0o600)

    if lab.built_in("ib_qpsnap"):
        snap.clear()
    else:
        lab.unload("ib_qpsnap")
        lab.load("ib_qpsnap")
    lab.fault("bad-lkey")
    wait_for(lambda: lines() == first + live(), 60)
    equal(len(lines()), 2)

    systemd.ctl(f"stop {SNAPSHOTS}")
    equal(systemd.ctl(f"show -P Result -P NRestarts {SNAPSHOTS}").split(), ["success", "0"])
    lab.fault("bad-lkey")
    systemd.ctl(f"start {SNAPSHOTS}")
    wait_for(lambda: lines() == first + live(), 60)
    equal(len(lines()), 3)

    # More than fits, all of which the module still has at the next start.
    lab.fault("--count 150 peer-gone")
    newest = live()[-1]
    wait_for(lambda: lines()[-1:] == [newest], 60)
    systemd.ctl(f"restart {SNAPSHOTS}")
    lab.fault("bad-lkey")
    held = live()
    wait_for(lambda: lines()[-1:] == held[-1:], 60)
    systemd.ctl(f"stop {SNAPSHOTS}")
    kept = lines()
    assert len(kept) < len(held), len(kept)
    equal(kept, held[-len(kept) :])
    assert LIMIT * 2 / 3 < sum(map(os.path.getsize, parts())) <= LIMIT
    listed = lab.rdmadiag(f"snap list --file {systemd.file}")
    equal([(record["id"], record["time_ns"]) for record in listed], kept)


@case
def the_exporter_reads_and_pings_from_its_sandbox():
    with lab.loaded("ib_pingd"), lab.loaded("ib_madstat"), lab.loaded("sdpprf"):
        if not os.path.exists(snap.FILE):
            lab.load("ib_qpsnap")
        systemd.ctl(f"start {METRICS}")
        defer(systemd.ctl, f"stop {METRICS}")
        wait_for(lambda: "peer_up" in prom.get(19750), 60)
        seen = prom.series(prom.get(19750))
    holds(seen, **{"peer_up{peer=192.0.2.2}": 1, "snapshot_level": 1})
    equal([value for name, value in seen.items() if "module_loaded" in name], [1] * 4)
    equal([value for name, value in seen.items() if "read_error" in name], [0] * 4)


ktap.main(lab.network(), booted())
