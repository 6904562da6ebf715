#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The KUnit tests of rust/kunit, with a case for each."""

import glob
import os
import re

from lib import ktap, lab
from lib.ktap import case, cases, equal

MODULE = "rdmadiag_kunit"
RESULTS = "/sys/kernel/debug/kunit/rdmadiag_*"


def run_suites():
    """Return each test's result line and its suite's log, and what the kernel said meanwhile."""
    log, table = ktap.KernelLog(), {}
    with lab.network(), lab.loaded(MODULE):
        devices = lab.run("rdma dev show").count("\n")
        for suite in sorted(glob.glob(RESULTS)):
            # Built in, they ran at boot, before there was any device.
            if lab.built_in(MODULE):
                lab.write(f"{suite}/run", "1")
            text = lab.read(f"{suite}/results")
            found = re.findall(r"^ +((?:not )?ok) \d+ (\w+)(.*)$", text, re.MULTILINE)
            equal(len(found), int(re.search(r"^ +1\.\.(\d+)$", text, re.MULTILINE)[1]))
            for result, name, directive in found:
                table[f"{os.path.basename(suite)}.{name}"] = (result + directive, text)
    assert table, "no KUnit suite ran"
    return table, devices, log.read()


TESTS, DEVICES, MESSAGES = run_suites()


@cases(TESTS)
def kunit(_name, result, text):
    assert result == "ok", text


@case
def the_clients_had_devices_to_count():
    assert DEVICES >= 2 and f"{MODULE}: devices={DEVICES}\n" in MESSAGES, MESSAGES


ktap.main()
