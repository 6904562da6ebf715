# SPDX-License-Identifier: GPL-2.0
"""Hand-made RoCE v2 packets, sent from the lab's rxe0 address to rxe1.

They travel over IPv6 because the ICRC covers IPv4's identification field,
which an ordinary UDP socket neither chooses nor learns.
"""

import socket
import struct
import zlib

SOURCE = "2001:db8::1"
DESTINATION = "2001:db8::2"
PORT = 4791

# Opcodes of the RC transport.
SEND_MIDDLE = 0x01
SEND_ONLY = 0x04
WRITE_FIRST = 0x06
WRITE_LAST = 0x08
WRITE_ONLY = 0x0A
READ_REQUEST = 0x0C
# The opcode of the UD transport.
UD_SEND_ONLY = 0x64

_DEFAULT_PKEY = 0xFFFF
_ACK_REQUEST = 1 << 31
_UDP_HEADER_SIZE = 8
_ICRC_SIZE = 4
_IPV6_FREEBIND = 78


def reth(addr, rkey, length):
    """Return the header that names the target of a read or write."""
    return struct.pack("!QII", addr, rkey, length)


def _icrc(source, source_port, packet):
    """Return the invariant CRC, for which fields that may change on the way count as ones."""
    length = _UDP_HEADER_SIZE + len(packet) + _ICRC_SIZE
    covered = [
        b"\xff" * 8,  # stands for InfiniBand's local route header
        struct.pack("!IHBB", 0x6FFFFFFF, length, socket.IPPROTO_UDP, 0xFF),
        socket.inet_pton(socket.AF_INET6, source),
        socket.inet_pton(socket.AF_INET6, DESTINATION),
        struct.pack("!HHHH", source_port, PORT, length, 0xFFFF),
        packet[:4] + b"\xff" + packet[5:],  # the byte with the congestion bits
    ]
    return struct.pack("<I", zlib.crc32(b"".join(covered)))


def send(qpn, psn, opcode, headers=b"", payload=b"", pad=None, source=SOURCE, times=1):
    """Send a packet to a QP of rxe1, `times` times.

    `headers` follow the base transport header. `pad` is the pad count, 0 to 3, and
    that many bytes are appended; by default it rounds the payload up to whole words.
    `source` may be an address that nobody has.
    """
    if pad is None:
        pad = -len(payload) % 4
    bth = struct.pack("!BBHII", opcode, pad << 4, _DEFAULT_PKEY, qpn, _ACK_REQUEST | psn % 2**24)
    packet = bth + headers + payload + bytes(pad)
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as udp:
        udp.setsockopt(socket.IPPROTO_IPV6, _IPV6_FREEBIND, 1)
        udp.bind((source, 0))
        packet += _icrc(source, udp.getsockname()[1], packet)
        for _ in range(times):
            udp.sendto(packet, (DESTINATION, PORT))
