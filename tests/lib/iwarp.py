# SPDX-License-Identifier: GPL-2.0
"""A minimal iWARP client, for sending hand-made frames to `rdma-fault --siw ADDR listen`."""

import socket
import struct

# RDMAP opcodes.
WRITE = 0
READ_REQUEST = 1
READ_RESPONSE = 2
SEND = 3

_MPA_HEADER = struct.Struct("!16sBBH")  # key, flags, revision, length of the private data
_MPA_CRC = 0x40
_MPA_REJECT = 0x20
_DDP_TAGGED = 0x80
_DDP_LAST = 0x40


def connect(addr, port, timeout=10):
    """Return a socket on which MPA revision 1 is agreed, with CRCs and without markers."""
    stream = socket.create_connection((addr, port), timeout)
    try:
        stream.sendall(_MPA_HEADER.pack(b"MPA ID Req Frame", _MPA_CRC, 1, 0))
        key, flags, _, private = _MPA_HEADER.unpack(_receive(stream, _MPA_HEADER.size))
        _receive(stream, private)
        if key != b"MPA ID Rep Frame" or flags & _MPA_REJECT:
            raise ConnectionRefusedError(f"the MPA reply was {key!r} with flags {flags:#x}")
    except OSError:
        stream.close()
        raise
    return stream


def _receive(stream, size):
    data = b""
    while len(data) < size:
        part = stream.recv(size - len(data))
        if not part:
            raise ConnectionResetError("the peer closed during the MPA exchange")
        data += part
    return data


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def _frame(flags, opcode, body, *, last=True, ddp_version=1, rdmap_version=1, bad_crc=False):
    control = bytes([flags | (_DDP_LAST if last else 0) | ddp_version, rdmap_version << 6 | opcode])
    frame = struct.pack("!H", len(control) + len(body)) + control + body
    frame += bytes(-len(frame) % 4)
    return frame + struct.pack("<I", _crc32c(frame) ^ bad_crc)


def untagged(payload=b"", *, opcode=SEND, queue=0, msn=1, offset=0, stag=0, **framing):
    """Return an untagged frame: by default a connection's first send, and a valid one.

    `stag` is the key to invalidate. `framing` may set `last`, `ddp_version`,
    `rdmap_version` and `bad_crc`.
    """
    return _frame(0, opcode, struct.pack("!IIII", stag, queue, msn, offset) + payload, **framing)


def tagged(stag, offset, payload=b"", *, opcode=WRITE, **framing):
    """Return a tagged frame, by default a write. `framing` is as for untagged()."""
    return _frame(_DDP_TAGGED, opcode, struct.pack("!IQ", stag, offset) + payload, **framing)
