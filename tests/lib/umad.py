# SPDX-License-Identifier: GPL-2.0
"""umad agents: a client that can send a MAD of any class, and a server for one class."""

import fcntl
import glob
import ipaddress
import itertools
import os
import select
import struct

from lib import lab, mad, roce
from lib.ktap import defer, equal, wait_for

# The core answers a Get that no agent wants, and ignores a Send.
SEND = 0x03

_REGISTER_AGENT = 0xC01C1B01
_ENABLE_PKEY = 0x1B03
_HOST_FIELDS = struct.Struct("=5I")
_WIRE_FIELDS = struct.Struct("!II4x4B16s12x")
_HEADER_SIZE = _HOST_FIELDS.size + _WIRE_FIELDS.size


def _node(device, port=1):
    for folder in glob.glob("/sys/class/infiniband_mad/umad*"):
        if [lab.read(f"{folder}/{name}").strip() for name in ("ibdev", "port")] == [
            device,
            str(port),
        ]:
            return f"/dev/infiniband/{os.path.basename(folder)}"
    return None


def _gid_index(device, address):
    for path in glob.glob(f"/sys/class/infiniband/{device}/ports/1/gids/[0-9]"):
        if ipaddress.ip_address(lab.read(path).strip()) == ipaddress.ip_address(address):
            return int(os.path.basename(path))
    raise AssertionError(f"{device} has no GID {address}")


class Umad:
    """An agent of no class on RoCE, by default from rxe0 to rxe1.

    The core drops responses over IPv4.
    """

    def __init__(self, device="rxe0", source=roce.SOURCE, destination=roce.DESTINATION):
        self._file = os.open(wait_for(lambda: _node(device)), os.O_RDWR)
        fcntl.ioctl(self._file, _ENABLE_PKEY)
        request = bytearray(struct.pack("=20xB7x", mad.GSI_QPN))
        fcntl.ioctl(self._file, _REGISTER_AGENT, request)
        (self._agent,) = struct.unpack_from("=I", request)
        route = (1, _gid_index(device, source), 64, 0, ipaddress.ip_address(destination).packed)
        self._address = _WIRE_FIELDS.pack(mad.GSI_QPN, mad.GSI_QKEY, *route)
        self._tids = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._file)

    def write(self, mad_class, method=SEND, timeout_ms=0, retries=0):
        header = _HOST_FIELDS.pack(self._agent, 0, timeout_ms, retries, 0) + self._address
        body = struct.pack("!4B4xQ", 1, mad_class, 1, method, next(self._tids))
        os.write(self._file, header + body.ljust(256, b"\0"))

    def read(self):
        """Return the errno and the class of the next response or timeout."""
        assert select.select([self._file], [], [], 60)[0], "nothing to read"
        data = os.read(self._file, _HEADER_SIZE + 256)
        return _HOST_FIELDS.unpack_from(data)[1], data[_HEADER_SIZE + 1]

    def exchange(self, mad_class, count):
        """Send requests that the peer's core answers, one at a time."""
        for _ in range(count):
            self.write(mad_class, mad.GET, timeout_ms=50_000)
            equal(self.read(), (0, mad_class))

    def time_out(self, mad_class, count, retries=0):
        """Send requests that nothing answers, and wait for them to be given up."""
        for _ in range(count):
            self.write(mad_class, timeout_ms=20, retries=retries)
        for _ in range(count):
            equal(self.read(), (110, mad_class))


class Server:
    """An agent for the Gets of one class, until the case ends."""

    REGISTER_AGENT2 = 0xC0281B04

    def __init__(self, management_class, version, oui=0, at=("testdev0", 2)):
        self._file = os.open(wait_for(lambda: _node(*at)), os.O_RDWR)
        defer(os.close, self._file)
        request = struct.pack("=IIBB6xQQI4x", 0, 1, management_class, version, 1 << 1, 0, oui)
        fcntl.ioctl(self._file, self.REGISTER_AGENT2, bytearray(request))

    def receive(self):
        assert select.select([self._file], [], [], 30)[0], "no request came"
        return os.read(self._file, 1024)

    def answer(self, changes):
        """Turn the next request into its response, with bytes changed at these offsets."""
        request = self.receive()
        reply = bytearray(request)
        for offset, data in ({3: b"\x81"} | changes).items():
            reply[_HEADER_SIZE + offset : _HEADER_SIZE + offset + len(data)] = data
        os.write(self._file, reply)
        return request[:_HEADER_SIZE], request[_HEADER_SIZE:]
