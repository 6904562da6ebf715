# SPDX-License-Identifier: GPL-2.0
"""Driving ib_pingd and `rdmadiag ping`."""

import contextlib
import json
import pathlib

from lib import lab
from lib.ktap import defer, wait_for

PEER = "ip netns exec peer"
NAME = "node7"
# An address on the lab's link that nobody has.
NOBODY = "2001:db8::99"
PARAMETERS = "/sys/module/ib_pingd/parameters"
_NAMES = [pathlib.Path("/proc/sys/kernel", name) for name in ("hostname", "domainname")]


def set_names(host=None, domain=b"(none)"):
    for path, name in zip(_NAMES, (host or NAME.encode(), domain), strict=True):
        path.write_bytes(name + b"\n")


@contextlib.contextmanager
def serving():
    """ib_pingd on a host called NAME."""
    before = [path.read_bytes().removesuffix(b"\n") for path in _NAMES]
    set_names()
    try:
        with lab.loaded("ib_pingd"):
            yield
    finally:
        set_names(*before)


def set_parameter(name, value):
    """Change a parameter until the case ends."""
    defer(lab.write, f"{PARAMETERS}/{name}", lab.read(f"{PARAMETERS}/{name}"))
    lab.write(f"{PARAMETERS}/{name}", str(value))


def ports():
    lines = map(lab.fields, lab.read("/proc/driver/ib_pingd").splitlines())
    return {(line["device"], line["port"]): line for line in lines}


def counters():
    return ports()["rxe1", 1]


class Meter:
    """What a port has counted since this was made."""

    def __init__(self, device="rxe1", port=1):
        self._port = (device, port)
        self._start = self._idle(0)

    def _idle(self, requests):
        def done():
            now = ports()[self._port]
            ended = now["replies"] + now["short"] + now["ignored"] + now["dropped"]
            return now["requests"] == ended >= requests and now["backlog"] == 0 and now

        return wait_for(done, 40)

    def settled(self, requests=0):
        """Return the differences, once the port is idle after at least that many requests."""
        now = self._idle(self._start["requests"] + requests)
        return {key: n - self._start[key] for key, n in now.items() if isinstance(n, int)}


def unload_for_now():
    defer(lab.load, "ib_pingd")
    lab.unload("ib_pingd")


def reload_for_now(parameters):
    unload_for_now()
    defer(lab.unload, "ib_pingd")
    lab.load("ib_pingd", parameters)


def ping(arguments, status=0, prefix=""):
    pace = "" if "-f" in arguments.split() else "-i 0.01"
    return json.loads(lab.run(f"{prefix} rdmadiag ping {pace} {arguments} --json", status))


def refused(command, fix):
    result = lab.attempt(command)
    assert (result.returncode, result.stdout) == (2, "") and fix in result.stderr, result


def give_neighbour(address):
    """Have the peer send to veth0 for an address."""
    mac = lab.read("/sys/class/net/veth0/address").strip()
    lab.run(f"ip -n peer neighbour replace {address} lladdr {mac} dev veth1")
    defer(lab.run, f"ip -n peer neighbour delete {address} dev veth1")
