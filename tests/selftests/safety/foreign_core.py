#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""With an ib_core that was built outside the tree, as MLNX_OFED's is."""

import contextlib
import os
import shutil

from lib import ktap, lab, modules
from lib.ktap import case, cases, defer, equal, holds

WORDS = "is out of tree, as from MLNX_OFED or DOCA"


def unload_with_users(module):
    """Return what was unloaded, in the order to load it in."""
    gone = []
    while users := os.listdir(f"/sys/module/{module}/holders"):
        gone = unload_with_users(users[0]) + gone
    lab.unload(module)
    return [module, *gone]


@contextlib.contextmanager
def foreign_core():
    with lab.no_network():
        before = unload_with_users("ib_core")
        lab.run(f"insmod {lab.BUILD}/ib_core.other")
        try:
            yield
        finally:
            unload_with_users("ib_core")
            lab.run(["modprobe", "-a", *before])


@cases(dict.fromkeys(modules.FILES, ()))
def refuses(module):
    log = ktap.KernelLog()
    result = lab.attempt(f"modprobe {module}")
    assert result.returncode == 1 and "Exec format error" in result.stderr, result
    (line,) = (line for line in log.read().splitlines() if "ib_core" in line)
    assert f"{module} does not load" in line and WORDS in line, line
    modules.check_gone(module)
    equal(modules.probes(), [])


@case
def doctor_says_so():
    (found,) = (check for check in lab.rdmadiag("doctor", 1) if check["check"] == "modules")
    holds(found, status="warn")
    assert WORDS in found["detail"], found


@case
def dkms_check_says_so():
    release = os.uname().release
    check = f"{lab.TESTS}/../tools/packaging/dkms/check.sh {release}"
    assert "ib_core" not in lab.attempt(check).stdout

    # Installed over the kernel's own, which spares a slow depmod.
    installed = lab.run("modinfo -n ib_core").strip()
    shutil.copy(f"{lab.BUILD}/ib_core.other", "/tmp/ib_core.ko")
    defer(os.remove, "/tmp/ib_core.ko")
    lab.run(f"mount --bind /tmp/ib_core.ko {installed}")
    defer(lab.run, f"umount {installed}")
    assert WORDS in lab.run(check, 1)


ktap.main(foreign_core())
