#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Run the upstream tests one at a time, and print a line of JSON for each.

usage: guest.py with|without rdma-core|selftests FOLDER [PREFIX]...
"""

import contextlib
import functools
import glob
import json
import os
import random
import re
import select
import signal
import sys
import time
import traceback
import unittest

import tracer
from lib import cost, lab, series, snap

TEST_SECONDS = 120
OUTPUT = "/tmp/output"
# The exit statuses of kselftest, which a test of the suite is given too.
PASS, FAIL, SKIP = 0, 1, 4
# A test's process can end in other ways, which then stand as their number.
RESULTS = {PASS: "pass", FAIL: "fail", SKIP: "skip"}
# It shrinks a CQ while sends complete into it, and fails if the CQ then overruns.
ROUNDS = {"test_cq.CQTest.test_resize_cq": 40}


def bounded(function):
    """Call function in a process group of its own, and return its result and its output."""
    pid = os.fork()
    if pid == 0:
        status = FAIL
        try:
            os.setsid()
            os.dup2(os.open(OUTPUT, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
            os.dup2(1, 2)
            status = function()
        except Exception:  # noqa: BLE001 - the child must not go on as the runner
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)
    child = os.pidfd_open(pid)
    ended, _, _ = select.select([child], [], [], TEST_SECONDS)
    os.close(child)
    os.killpg(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return RESULTS.get(status, f"status {status}") if ended else "timeout", lab.read(OUTPUT)


def run_case(case):
    # Some tests draw their sizes and flags.
    random.seed(case.id())
    result = unittest.TestResult()
    case.run(result)
    problems = result.errors + result.failures
    print(*(text for _, text in problems + result.skipped), sep="\n")
    return FAIL if problems else SKIP if result.skipped else PASS


def flatten(suite):
    for entry in suite:
        yield from flatten(entry) if isinstance(entry, unittest.TestSuite) else [entry]


def rdma_core(folder):
    """Yield the name of each test of the suite, and a function that runs it on rxe0."""
    sys.path[:0] = [folder, os.path.dirname(folder)]
    sys.argv[1:] = ["--dev", "rxe0", "--gid", "1"]
    import tests

    tests.parser.parse_args()
    tracer.start()
    for case in flatten(unittest.defaultTestLoader.loadTestsFromModule(tests)):
        yield case.id().removeprefix("tests."), functools.partial(run_case, case)


def run_script(path):
    # With no udev, /dev/net/tun is there only while that is loaded.
    lab.load("tun")
    tracer.start()
    os.execv("/bin/bash", ["bash", path])


def selftests(folder):
    """Likewise for the kernel's. They make devices of their own, and unload rdma_rxe."""
    lab.network_down()
    for path in sorted(glob.glob(f"{folder}/*.sh")):
        yield os.path.basename(path), functools.partial(run_script, path)


def run(name, function, with_us):
    start = time.monotonic()
    result, output = bounded(function)
    report = {
        "test": name,
        "seconds": round(time.monotonic() - start, 1),
        "result": result,
        "subtests": re.findall(r"^(?:not )?ok \d+.*", output, re.MULTILINE),
        "output": output[-2000:],
        "broken": tracer.broken(),
        "rxe_fails_with_link": series.RXE_FAILS_WITH_LINK,
    }
    if with_us:
        report["snapshots"] = snap.records() if snap.count() else []
        snap.clear()
    print(json.dumps(report), flush=True)


def main(mode, kind, folder, *prefixes):
    with_us = mode == "with"
    tests = {"rdma-core": rdma_core, "selftests": selftests}[kind]
    with contextlib.chdir("/tmp"), cost.loaded(cost.MODULES if with_us else ()):
        for name, function in tests(folder):
            if name.startswith(prefixes or ""):
                for _ in range(ROUNDS.get(name, 1)):
                    run(name, function, with_us)


main(*sys.argv[1:])
