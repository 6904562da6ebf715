# SPDX-License-Identifier: GPL-2.0
"""Hand-made ping MADs to rxe1, and a tap on what rxe1 sends."""

import collections
import socket
import struct

from lib import roce
from lib.ktap import defer

GET = 0x01
GET_RESPONSE = 0x81
OPENIB = b"\x00\x14\x05"
GSI_QPN = 1
GSI_QKEY = 0x80010000
# A QP that rxe0 does not have, so that replies go no further than the tap.
NO_QPN = 0xBEEF

_ETH_P_IPV6 = 0x86DD
# An IPv6 header, and the UDP, base and datagram headers that follow it.
_HEADERS = struct.Struct("!I2xB33x2xH4xB3xI4xII")

Datagram = collections.namedtuple("Datagram", "traffic_class qpn qkey source_qpn mad")


def ping(tid, *, method=GET, attribute=0, data=b"", filler=b"\0"):
    """Return a MAD of the ping class, with `filler` in every field that has no use."""
    header = bytes([1, 0x32, 1, method]) + filler * 4 + struct.pack("!QH", tid, attribute)
    return (header.ljust(37, filler) + OPENIB + data).ljust(256, filler)


def tid(mad):
    return int.from_bytes(mad[8:16], "big")


def send(mad, *, qpn=GSI_QPN, source_qpn=NO_QPN, source=roce.SOURCE):
    deth = struct.pack("!II", GSI_QKEY, source_qpn)
    roce.send(qpn, 0, roce.UD_SEND_ONLY, deth, mad, source=source)


class Tap:
    """The datagrams that reach veth0 over IPv6, from now until the case ends."""

    def __init__(self):
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        defer(self._socket.close)
        self._socket.bind(("veth0", _ETH_P_IPV6))
        self._socket.settimeout(20)

    def next(self):
        while True:
            packet = self._socket.recv(2048)
            if len(packet) < _HEADERS.size:
                continue
            first, protocol, port, opcode, *addressing = _HEADERS.unpack_from(packet)
            if (protocol, port, opcode) == (socket.IPPROTO_UDP, roce.PORT, roce.UD_SEND_ONLY):
                qpn, qkey, source_qpn = addressing
                mad = packet[_HEADERS.size : -4]
                return Datagram(first >> 20 & 0xFF, qpn & 0xFFFFFF, qkey, source_qpn, mad)
