#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""The shipped units under a real systemd, which is PID 1 of a namespace of its own."""

import contextlib
import glob
import json
import os
import shutil
import subprocess
import tempfile

from lib import ktap, lab, prom, snap
from lib.ktap import case, defer, equal, holds, wait_for

SNAPSHOTS, METRICS = "rdmadiag-snapshots.service", "rdmadiag-metrics.service"
CGROUP = "/sys/fs/cgroup/rdmadiag-selftest"
LIMIT = 256 * 1024


class Systemd:
    """It knows only our units, and has its own /run, /var/lib and /etc/default."""

    def __init__(self, home):
        self.file = f"{home}/lib/rdmadiag/snapshots.jsonl"
        for folder in ("units", "lib", "default"):
            os.makedirs(f"{home}/{folder}", exist_ok=True)
        for name in (SNAPSHOTS, METRICS):
            text = lab.read(f"{lab.TESTS}/../tools/systemd/{name}")
            # In a PID namespace, the modules' files take this capability.
            text = text.replace("NoNewPriv", "CapabilityBoundingSet=CAP_SYS_MODULE\nNoNewPriv")
            lab.write(f"{home}/units/{name}", text.replace("/usr/bin/rdmadiag", "/run/rdmadiag"))
        shutil.copy("/usr/lib/systemd/system/modprobe@.service", f"{home}/units")
        for name in ("sysinit", "default"):
            lab.write(f"{home}/units/{name}.target", "[Unit]\nDefaultDependencies=no\n")
        settings = "MAX_SIZE=256K\nMETRICS_OPTIONS=--listen --peer 192.0.2.2 -W 30\n"
        lab.write(f"{home}/default/rdmadiag", settings)
        inside = (
            "mount -t tmpfs tmpfs /run"
            " && umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup"
            f" && mount --bind {home}/lib /var/lib && mount --bind {home}/default /etc/default"
            f" && cp {shutil.which('rdmadiag')} /run/ && exec /usr/lib/systemd/systemd"
        )
        os.mkdir(CGROUP)
        self._outer = subprocess.Popen(
            ["sh", "-c", f'echo 0 >{CGROUP}/cgroup.procs && exec "$@"', "sh", "unshare"]
            + ["--pid", "--kill-child", "--mount-proc", "--cgroup", "--uts", "sh", "-c", inside],
            env={
                "container": "lab",
                "SYSTEMD_UNIT_PATH": f"{home}/units",
                "PATH": os.environ["PATH"],
            }
            | {"SYSTEMD_GENERATOR_PATH": "", "SYSTEMD_ENVIRONMENT_GENERATOR_PATH": ""},
        )
        children = f"/proc/{self._outer.pid}/task/{self._outer.pid}/children"
        self._pid = int(wait_for(lambda: lab.read(children)))

    def wait(self):
        wait_for(lambda: os.path.exists(f"/proc/{self._pid}/root/run/systemd/private"), 120)

    def ctl(self, arguments):
        return lab.run(f"nsenter -t {self._pid} --mount --pid systemctl {arguments}")

    def end(self):
        self._outer.kill()
        self._outer.wait()
        wait_for(lambda: "populated 0" in lab.read(f"{CGROUP}/cgroup.events"), 60)
        for folder, _, _ in os.walk(CGROUP, topdown=False):
            os.rmdir(folder)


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
    # The unit loads the module if that is installed, and else waits for it.
    systemd.ctl(f"start {SNAPSHOTS}")
    ktap.note(f"loaded by the unit: {os.path.exists(snap.FILE)}")
    if not os.path.exists(snap.FILE):
        lab.load("ib_qpsnap")
    lab.fault("bad-lkey")
    first = live()
    wait_for(lambda: lines() == first, 60)
    equal(os.stat(systemd.file).st_mode & 0o777, 0o600)

    lab.unload("ib_qpsnap")
    lab.load("ib_qpsnap")
    lab.fault("bad-lkey")
    wait_for(lambda: lines() == first + live(), 60)

    systemd.ctl(f"stop {SNAPSHOTS}")
    equal(systemd.ctl(f"show -P Result -P NRestarts {SNAPSHOTS}").split(), ["success", "0"])
    lab.fault("bad-lkey")
    systemd.ctl(f"start {SNAPSHOTS}")
    wait_for(lambda: lines() == first + live(), 60)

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
