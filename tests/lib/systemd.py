# SPDX-License-Identifier: GPL-2.0
"""A real systemd, as PID 1 of a namespace of its own."""

import os
import shutil
import subprocess

from lib import lab
from lib.ktap import wait_for

SNAPSHOTS, METRICS = "rdmadiag-snapshots.service", "rdmadiag-metrics.service"
CGROUP = "/sys/fs/cgroup/rdmadiag-selftest"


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
