# SPDX-License-Identifier: GPL-2.0
"""What administrators do with the modules' files."""

import contextlib
import errno

from lib import lab, modules, ring, snap
from lib.stress.workers import finish, repeated, spawn, succeeds

# The module has gone, or is going.
GONE = (errno.ENOENT, errno.EIO, errno.ENODEV, errno.EINVAL, errno.ENOMEM)
COMMANDS = ["snap list", "snap take --all", "snap status", "mad", "prf analyze", "metrics"]
GROUPS = ["qp", "cm", "async", "mr", "ports", "modules", "posts", "completions", "mads"]


@contextlib.contextmanager
def _unless_gone():
    try:
        yield
    except OSError as error:
        if error.errno not in GONE:
            raise


@repeated(0.5)
def reads(rng):
    path = rng.choice([path for paths in modules.FILES.values() for path in paths])
    with _unless_gone():
        text = lab.read(path)
        assert not snap.KERNEL_ADDRESS.search(text), text
        if path == ring.RING:
            torn = [line for line in text.splitlines()[:200] if not ring.LINE.fullmatch(line)]
            assert text == ring.EMPTY or not torn, torn
        return True


@repeated(1)
def clears_and_switches(rng):
    path, text = rng.choice(
        [
            (snap.FILE, "clear"),
            (snap.FILE, "peek"),
            (f"{snap.PARAMETERS}/snapdump_dbg_lvl", rng.choice("01122")),
            (ring.RING, "\n"),
            (ring.SDPSTATS, "\n"),
            (ring.CONTROL, " ".join(f"{group}={rng.randrange(2)}" for group in GROUPS)),
            (modules.MADSTAT, "reset"),
        ]
    )
    with _unless_gone(), open(path, "r+b", buffering=0) as file:
        return file.write(text.encode())


@repeated(2)
def the_tool(rng):
    return succeeds(f"rdmadiag {rng.choice(COMMANDS)}")


@repeated(2)
def watching(rng):
    """It sleeps in the module, and is woken by an unload or by a signal."""
    return finish(spawn("rdmadiag snap watch"), rng.uniform(1, 6)) == -9
