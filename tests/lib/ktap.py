# SPDX-License-Identifier: GPL-2.0
"""A KTAP runner for the cases of one file.

What cannot run, fails. Only on a kernel other than the stock one are cases left out, as skips:
those in left-out.txt, and those that would unload something built in.
"""

import contextlib
import functools
import os
import re
import signal
import sys
import time
import traceback

KERNEL = os.environ.get("LAB_KERNEL", "stock")
# How much longer to wait on a kernel that checks every access and lock.
PATIENCE = 5 if KERNEL == "debug" else 1
CASE_SECONDS = 180 * PATIENCE
SPLAT = re.compile(r"WARNING:|BUG:|UBSAN:|Oops|blocked for more than|detected stall")
# What holds() finds under a key that is missing.
ABSENT = "<absent>"

_cases = []
_deferred = []


class LeftOut(BaseException):
    """The running case cannot be done on this kernel. The argument says why."""


def case(function):
    """Register a test case under its function's name."""
    _cases.append((function.__name__, function))
    return function


def cases(table):
    """Register one case for each row of a dict, called with the row's key and values."""

    assert table, "a table of cases is empty"

    def register(function):
        for key, row in table.items():
            name = f"{function.__name__}.{key.replace(' ', '')}"
            _cases.append((name, functools.partial(function, key, *row)))
        return function

    return register


def defer(function, *args, **kwargs):
    """Call function when the running case ends, last deferred first."""
    _deferred.append(functools.partial(function, *args, **kwargs))


def note(text):
    for line in str(text).splitlines():
        print(f"# {line}", flush=True)


def equal(actual, expected):
    assert actual == expected, f"got {actual!r}, expected {expected!r}"


def holds(mapping, **expected):
    """Check the given keys of a dict. One that is missing is ABSENT, which None is not."""
    assert isinstance(mapping, dict), f"got {mapping!r}, expected {expected!r}"
    actual = {key: mapping.get(key, ABSENT) for key in expected}
    assert actual == expected, f"got {actual!r}, expected {expected!r}, in {mapping!r}"


def fails(code, function, *args):
    """Check that a call fails with this errno."""
    try:
        result = function(*args)
    except OSError as error:
        equal(error.errno, code)
    else:
        raise AssertionError(f"{function.__name__}{args} succeeded, and gave {result!r}")


def wait_for(function, seconds=20):
    """Return the first true result of function."""
    seconds *= PATIENCE
    deadline = time.monotonic() + seconds
    while not (result := function()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result


class KernelLog:
    """The kernel's messages from now on."""

    def __init__(self):
        self._file = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._file, 0, os.SEEK_END)

    def read(self):
        lines = []
        while True:
            try:
                lines.append(os.read(self._file, 8192).decode(errors="replace"))
            except BrokenPipeError:
                continue
            except BlockingIOError:
                return "".join(lines)


def _timed_out(*_):
    raise TimeoutError(f"the case took more than {CASE_SECONDS} s")


def _listed(name):
    """Return the reason if left-out.txt has this case for this kernel."""
    with open(os.path.join(os.path.dirname(__file__), "..", "left-out.txt")) as file:
        rows = [line.split(maxsplit=2) for line in file if line.strip() and line[0] != "#"]
    for kernels, prefix, reason in rows:
        if KERNEL in kernels.split(",") and name.startswith(prefix):
            return reason.strip()
    return None


def _run(function, before_each, log):
    """Return whether nothing failed, and why the case was left out, if it was."""
    passed, left_out = True, None

    # A case and its clean-up are judged apart, so that neither hides a failure of the other.
    def attempt(*steps):
        nonlocal passed, left_out
        try:
            for step in steps:
                step()
        except LeftOut as reason:
            left_out = left_out or reason
        except Exception:  # noqa: BLE001 - whatever it is, it fails this case alone
            note(traceback.format_exc())
            passed = False

    def check_log():
        messages = log.read()
        assert not SPLAT.search(messages), f"the kernel warned:\n{messages[-4000:]}"

    signal.alarm(CASE_SECONDS)
    attempt(before_each, function)
    while _deferred:
        attempt(_deferred.pop())
    attempt(check_log)
    signal.alarm(0)
    return passed, left_out


def main(*fixtures, before_each=lambda: None):
    """Run the cases that start with any name on the command line, inside the fixtures."""
    wanted = [entry for entry in _cases if entry[0].startswith(tuple(sys.argv[1:]) or "")]
    if not wanted:
        sys.exit(f"no case starts with {sys.argv[1:]}; there are: {[name for name, _ in _cases]}")
    signal.signal(signal.SIGALRM, _timed_out)
    print("KTAP version 1")
    file = os.path.basename(sys.argv[0]).removesuffix(".py")
    print(f"# Subtest: {file}")
    print(f"1..{len(wanted)}")
    log, failed = KernelLog(), False
    with contextlib.ExitStack() as stack:
        reasons = [_listed(f"{file}:{name}") for name, _ in wanted]
        try:
            for fixture in () if all(reasons) else fixtures:
                stack.enter_context(fixture)
        except LeftOut as reason:
            reasons = [reason] * len(wanted)
        for number, ((name, function), reason) in enumerate(zip(wanted, reasons, strict=True), 1):
            start = time.monotonic()
            passed, left_out = (True, reason) if reason else _run(function, before_each, log)
            failed |= not passed
            seconds = time.monotonic() - start
            remark = f"SKIP {left_out}" if passed and left_out else f"time={seconds:.2f}s"
            # In one write, so that no child's output can land within the line.
            sys.stdout.write(f"{'ok' if passed else 'not ok'} {number} {name} # {remark}\n")
    sys.exit(failed)
