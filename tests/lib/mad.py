# SPDX-License-Identifier: GPL-2.0
"""Hand-made datagrams to rxe1, and a tap on what rxe1 sends."""

import collections
import socket
import struct

from lib import roce
from lib.ktap import defer

GET = 0x01
GET_RESPONSE = 0x81
OPENIB = b"\x00\x14\x05"
RMPP_DATA, RMPP_ACK = 1, 2
GSI_QPN = 1
GSI_QKEY = 0x80010000
ECHO_QKEY = int.from_bytes(b"ping")
# A QP that rxe0 does not have, so that replies go no further than the tap.
NO_QPN = 0xBEEF

_ETH_P_IP, _ETH_P_IPV6 = 0x0800, 0x86DD
# The first word and the protocol of an IP header, then the UDP, base and datagram headers.
_IPV4, _IPV6 = (struct.Struct(f"!{ip}2xH4xB3xI4xII") for ip in ("I5xB10x", "I2xB33x"))

Datagram = collections.namedtuple("Datagram", "traffic_class qpn qkey source_qpn mad")


def ping(tid, *, method=GET, attribute=0, status=None, data=b"", filler=b"\0"):
    """Return a MAD of the ping class, with `filler` in every field that has no use."""
    status = filler * 2 if status is None else status.to_bytes(2)
    header = bytes([1, 0x32, 1, method]) + status + filler * 2 + struct.pack("!QH", tid, attribute)
    return (header.ljust(37, filler) + OPENIB + data).ljust(256, filler)


def cpu_list(tid, kind, segment, window):
    """Return an RMPP packet of the sysstat class, about the list of CPUs."""
    packet = bytearray(ping(tid, attribute=0x12))
    packet[1] = 0x33
    struct.pack_into("!BBBxII", packet, 24, 1, kind, 1, segment, window)
    return bytes(packet)


def echo(size, back, kind=1):
    return struct.pack("!4sBBHQ", b"RDEC", 1, kind, back, 7).ljust(size, b"e")


def tid(mad):
    return int.from_bytes(mad[8:16], "big")


def send(mad, *, qpn=GSI_QPN, qkey=GSI_QKEY, source_qpn=NO_QPN, **options):
    deth = struct.pack("!II", qkey, source_qpn)
    roce.send(qpn, 0, roce.UD_SEND_ONLY, deth, mad, **options)


class Tap:
    """The datagrams that reach veth0 over IPv6 or IPv4, from now until the case ends."""

    def __init__(self, ipv4=False):
        self._headers, self._class_shift = (_IPV4, 16) if ipv4 else (_IPV6, 20)
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        defer(self._socket.close)
        self._socket.bind(("veth0", _ETH_P_IP if ipv4 else _ETH_P_IPV6))
        self._socket.settimeout(20)

    def next(self):
        while True:
            packet = self._socket.recv(2048)
            if len(packet) < self._headers.size:
                continue
            first, protocol, port, opcode, *addressing = self._headers.unpack_from(packet)
            if (protocol, port, opcode) == (socket.IPPROTO_UDP, roce.PORT, roce.UD_SEND_ONLY):
                qpn, qkey, source_qpn = addressing
                mad = packet[self._headers.size : -4]
                traffic_class = first >> self._class_shift & 0xFF
                return Datagram(traffic_class, qpn & 0xFFFFFF, qkey, source_qpn, mad)
