#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Load and unload the modules while everything else happens at once."""

import argparse
import contextlib
import errno
import itertools
import os
import random
import sys
import time

from lib import ktap, lab, modules
from lib.ktap import case, equal, fails
from lib.stress import admin, faults, traffic, workers

PARAMETERS = {
    "ib_pingd": {"sysstat": "01", "ask_peer": "01", "rate": [100000, 100000, 50]},
    "sdpprf": {"entries": [0, 64, 1024, 1024], "backends": "110", "posts": "01", "mads": "01"},
    "ib_qpsnap": {"snapdump_dbg_lvl": "12", "records": [1024, 2], "completions": "01"},
    "ib_madstat": {"max_ports": [256, 256, 2]},
}
# How many more rounds the operations get, should one of them never have succeeded.
EXTRA_ROUNDS = 40

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--loads", type=int, default=24, help="and as many unloads")
parser.add_argument("--bare", action="store_true", help="pause instead, to test the kernel alone")
options, sys.argv[1:] = parser.parse_known_args()
ktap.CASE_SECONDS += (options.loads * 10 + EXTRA_ROUNDS * 10) * ktap.PATIENCE


def orders(rng):
    """Yield every order of the modules, again and again."""
    every = list(itertools.permutations(PARAMETERS))
    while True:
        yield from rng.sample(every, len(every))


def load(module, rng):
    chosen = (f"{name}={rng.choice(values)}" for name, values in PARAMETERS[module].items())
    lab.load(module, " ".join(chosen))


def unload(module, rng):
    """Unload it with its files open, and partly read."""
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(open(path, "rb", 0)) for path in modules.FILES[module]]
        for file in held:
            file.read(rng.randrange(100))
        workers.retry(f"rmmod {module}")
        for file in held:
            fails(errno.EIO, file.read, 1)
    modules.check_gone(module)


def one_round(load_order, unload_order, rng):
    for module in load_order:
        if not options.bare:
            load(module, rng)
    time.sleep(rng.uniform(0, 4 if options.bare else 2) * ktap.PATIENCE)
    for module in unload_order:
        if not options.bare:
            unload(module, rng)


def check_nothing_is_left():
    equal(modules.probes(), [])
    owned = [lab.run(f"rdma resource show {kind}") for kind in ("pd", "cq", "qp")]
    assert not any(name in text for text in owned for name in PARAMETERS), owned
    assert "pid" not in "".join(owned), owned


@case
def all_at_once():
    for module in PARAMETERS:
        lab.unload(module)
    ktap.note(f"seed {options.seed}")
    rng, start = random.Random(options.seed), time.monotonic()
    operations = [each for kind in (traffic, admin, faults) for each in workers.operations(kind)]
    rounds = zip(orders(rng), orders(rng), strict=True)
    wanted = -(-options.loads // len(PARAMETERS))

    with (
        lab.no_network(),
        faults.movable_devices(),
        lab.siw(),
        lab.loaded("ib_testdev", "ports=2"),
    ):
        with workers.Pool(options.seed, operations) as pool:
            # This thread and its children only, or the operations would leave few loads a minute.
            os.nice(-15)
            for done, both in enumerate(itertools.islice(rounds, wanted + EXTRA_ROUNDS), 1):
                one_round(*both, rng)
                pool.check()
                if done % 10 == 0:
                    ktap.note(f"{done} rounds in {time.monotonic() - start:.0f} s")
                pool.draining = done >= wanted
                if done >= wanted and (options.bare or not pool.never_succeeded()):
                    break
        ktap.note(f"{done} rounds of the four modules in {time.monotonic() - start:.0f} s")
        assert options.bare or not pool.never_succeeded(), pool.never_succeeded()
        check_nothing_is_left()


@case
def they_still_work():
    modules.load_and_check()


ktap.main()
