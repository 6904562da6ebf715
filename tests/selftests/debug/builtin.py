#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What differs when the modules are built in."""

import os

from lib import ktap, lab, snap
from lib.ktap import case, equal

MODULES = {
    "ib_pingd": "/proc/driver/ib_pingd",
    "sdpprf": "/proc/net/sdpprf",
    "ib_qpsnap": snap.FILE,
}


@case
def they_run_from_boot():
    loaded = lab.read("/proc/modules").split()
    for module, file in MODULES.items():
        assert lab.built_in(module) and module not in loaded, module
        assert os.path.exists(file), file


@case
def each_client_has_the_devices():
    assert "rxe0" in lab.read(MODULES["ib_pingd"])
    equal(snap.status("rxe0")["backend"], "rxe")


@case
def a_parameter_comes_from_the_command_line():
    # vm.sh passes this, which is not the default.
    assert "ib_qpsnap.burst_gap_ms=5001" in lab.read("/proc/cmdline").split()
    equal(lab.read(f"{snap.PARAMETERS}/burst_gap_ms"), "5001\n")


@case
def modinfo_lists_the_parameters():
    described = [line.split(":")[0] for line in lab.run("modinfo -p ib_qpsnap").splitlines()]
    equal(sorted(described), sorted(os.listdir(snap.PARAMETERS)))


ktap.main(lab.network())
