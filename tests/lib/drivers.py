# SPDX-License-Identifier: GPL-2.0
"""ib_testdev's QPs, and the drivers that it can pose as."""

import contextlib

from lib import lab
from lib.ktap import defer
from lib.uverbs import UserQp

QP_FATAL, QP_REQ_ERR, QP_ACCESS_ERR, DEVICE_FATAL, PORT_ERR, LAST_WQE = 1, 2, 3, 8, 10, 16
PARAMETERS = "/sys/module/ib_testdev/parameters"
# Those of the real driver that it calls.
FUNCTIONS = {
    "bnxt_re": ["bnxt_re_aeq_handler"],
    "irdma": [
        "irdma_cm_disconn",
        "irdma_ib_qp_event",
        "irdma_terminate_connection",
        "irdma_terminate_received",
    ],
}


def kernel_qp(kind=""):
    qpn = lab.testdev(f"create {kind}")
    defer(destroy_if_there, qpn)
    return qpn


def destroy_if_there(qpn):
    with contextlib.suppress(FileNotFoundError):
        lab.testdev(f"destroy {qpn}")


def user_qp(**options):
    qp = UserQp(**options).connect()
    defer(qp.close)
    return qp


def parameters(driver):
    """Return what makes ib_testdev pose as a driver, and call into the real one if it can."""
    if driver not in FUNCTIONS:
        return f"driver={driver}"
    lines = lab.run(["grep", "-wE", "|".join(FUNCTIONS[driver]), "/proc/kallsyms"]).splitlines()
    addresses = {words[2]: f"0x{words[0]}" for words in map(str.split, lines)}
    return f"driver={driver} functions=" + ",".join(map(addresses.get, FUNCTIONS[driver]))


@contextlib.contextmanager
def posing_as(driver):
    """The real driver, and ib_testdev in the place of its hardware."""
    with lab.loaded(driver), lab.loaded("ib_testdev", parameters(driver)):
        yield


def load_for_now(usual, more):
    """Load ib_testdev anew with more parameters, until the case ends."""
    stack = contextlib.ExitStack()
    defer(stack.close)
    if lab.is_loaded("ib_testdev"):
        lab.unload("ib_testdev")
        stack.callback(lab.load, "ib_testdev", usual)
    stack.enter_context(lab.loaded("ib_testdev", f"{usual} {more}"))


def pose_for_now(driver, more=""):
    load_for_now(parameters(driver), more)


def count(name):
    return int(lab.read(f"{PARAMETERS}/{name}"))


def hang(name, value=1):
    """Make the firmware hang. Returns what ends that, as the end of the case does."""

    def revive():
        lab.write(f"{PARAMETERS}/{name}", "0")

    defer(revive)
    lab.write(f"{PARAMETERS}/{name}", str(value))
    return revive
