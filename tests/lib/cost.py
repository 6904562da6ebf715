# SPDX-License-Identifier: GPL-2.0
"""Counting instructions, in a lab with one CPU whose clock gives each a nanosecond."""

import contextlib
import time

from lib import lab

MODULES = ("ib_qpsnap", "sdpprf", "ib_pingd", "ib_madstat")


def busy():
    """Return how long tasks have run. The clock itself also counts waiting."""
    # A task's time is added only when it leaves the CPU.
    time.sleep(1e-4)
    lines = (line.split() for line in lab.read("/proc/schedstat").splitlines())
    return sum(int(words[7]) for words in lines if words[0].startswith("cpu"))


@contextlib.contextmanager
def loaded(modules):
    """Load modules, each given as its name and then its parameters."""
    with contextlib.ExitStack() as stack:
        for module in modules:
            stack.enter_context(lab.loaded(*module.split(maxsplit=1)))
        yield
