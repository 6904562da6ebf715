# SPDX-License-Identifier: GPL-2.0
"""An RC QP on mlx5_0 that is made with DEVX, and whose rings the test can write."""

import ctypes
import fcntl
import mmap
import os
import struct

from lib.ktap import defer, wait_for
from pyverbs import enums as e
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.providers.mlx5 import mlx5_enums as dve
from pyverbs.providers.mlx5 import mlx5dv as dv
from pyverbs.providers.mlx5.mlx5dv_objects import Mlx5DvObj

PAGE, SLOTS, LOG_SLOTS = 4096, 16, 4
# Where things are in the umem.
CQ, SQ, CQ_RECORD, QP_RECORD = 0, PAGE, 2 * PAGE, 2 * PAGE + 64
# Where the contexts are in their commands, in bits.
CQC, QPC, PATH = 0x80, 0xC0, 0x180
COLLAPSED, COMPRESSED, WIDE = (CQC + 0xB, 1, 1), (CQC + 0x11, 1, 1), (CQC + 0x8, 3, 1)
WRITE, REQUEST_ERROR, INVALID = 0x08, 13, 15
UDMABUF_CREATE = 0x40187542


def command(opcode, *fields, size=0x110):
    """Each field is an offset in bits, a width and a value."""
    number = sum(
        value << (8 * size - at - width) for at, width, value in ((0, 16, opcode), *fields)
    )
    return number.to_bytes(size, "big")


def _memory(dma_buf):
    """Return three pages, and the arguments that make a umem of them."""
    backing = os.memfd_create("queues", os.MFD_ALLOW_SEALING)
    defer(os.close, backing)
    os.ftruncate(backing, 3 * PAGE)
    memory = mmap.mmap(backing, 3 * PAGE)
    if not dma_buf:
        return memory, {"addr": ctypes.addressof(ctypes.c_char.from_buffer(memory))}
    fcntl.fcntl(backing, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    with open("/dev/udmabuf") as exporter:
        request = bytearray(struct.pack("IIQQ", backing, 0, 0, 3 * PAGE))
        exported = fcntl.ioctl(exporter, UDMABUF_CREATE, request)
    defer(os.close, exported)
    mask = dve.MLX5DV_UMEM_MASK_DMABUF
    return memory, {"addr": 0, "dmabuf_fd": exported, "comp_mask": mask, "pgsz_bitmap": PAGE}


class DevxEnd:
    def __init__(self, *cq_fields, dma_buf=False):
        self.lid, self.posted, self.polled = 1, 0, 0
        self.stride = 128 if WIDE in cq_fields else 64
        self.memory, placement = _memory(dma_buf)
        self.memory[CQ:SQ] = b"\xff" * PAGE
        flags = dv.Mlx5DVContextAttr(dve.MLX5DV_CONTEXT_FLAGS_DEVX)
        self.context = context = dv.Mlx5Context(flags, "mlx5_0")
        defer(context.close)
        pd = PD(context)
        self.mr = MR(pd, PAGE, e.IBV_ACCESS_LOCAL_WRITE | e.IBV_ACCESS_REMOTE_WRITE)
        self.uar = dv.Mlx5UAR(context, dve._MLX5DV_UAR_ALLOC_TYPE_NC)
        # pyverbs does not close it with its context.
        defer(self.uar.close)
        self.umem = dv.Mlx5UMEM(context, 3 * PAGE, access=e.IBV_ACCESS_LOCAL_WRITE, **placement)
        defer(self.umem.close)
        umem = self.umem.umem_id
        self.cq, cqn = self._create(
            0x400,
            *((CQC + 0x20, 32, umem), (CQC + 0x63, 5, LOG_SLOTS), (CQC + 0x1C0, 64, CQ_RECORD)),
            *((CQC + 0xA0, 32, context.devx_query_eqn(0)), (0x2C0, 32, umem), *cq_fields),
        )
        pdn = Mlx5DvObj(dve.MLX5DV_OBJ_PD, pd=pd).dvpd.pdn
        self.qp, self.qpn = self._create(
            0x500,
            *((QPC + 0x28, 24, pdn), (QPC + 0x51, 4, LOG_SLOTS), (QPC + 0x565, 3, 3)),
            *((QPC + 0x3E8, 24, cqn), (QPC + 0x4E8, 24, cqn), (QPC + 0x500, 64, QP_RECORD)),
            *((QPC + 0x720, 32, umem), (0x800, 64, SQ), (0x840, 32, umem)),
        )

    def _create(self, opcode, *fields):
        made = dv.Mlx5DevxObj(self.context, command(opcode, *fields), 16)
        defer(made.close)
        return made, int.from_bytes(bytes(made.out_view)[9:12], "big")

    def modify(self, opcode, *fields):
        self.qp.modify(command(opcode, (0x48, 24, self.qpn), *fields), 16)

    def connect(self, peer, timeout):
        self.peer = peer
        self.modify(0x502, (PATH + 0x128, 8, 1), (QPC + 0x491, 1, 1))
        self.modify(0x503, (QPC + 0x40, 3, 3), (QPC + 0xA8, 24, peer.qpn), (PATH + 0x30, 16, 2))
        self.modify(0x504, (PATH + 0x40, 5, timeout), (QPC + 0x38D, 3, 2))

    def write(self, rkey, length=24):
        """Post a signalled write to the start of the peer's region."""
        control = struct.pack(">IIII", self.posted << 8 | WRITE, self.qpn << 8 | 3, 8, 0)
        remote = struct.pack(">QI4x", self.peer.mr.buf, rkey)
        at = SQ + 64 * (self.posted % SLOTS)
        self.memory[at : at + 48] = (
            control + remote + struct.pack(">IIQ", length, self.mr.lkey, self.mr.buf)
        )
        self.posted += 1
        struct.pack_into(">I", self.memory, QP_RECORD + 4, self.posted)
        ctypes.c_uint64.from_address(self.uar.reg_addr).value = struct.unpack_from("Q", control)[0]

    def _end_of(self, count):
        return CQ + self.stride * (count % SLOTS + 1)

    def completion(self):
        """Return the syndrome and the vendor's syndrome of the next entry."""
        end, owner = self._end_of(self.polled), self.polled // SLOTS % 2
        wait_for(lambda: self.memory[end - 1] >> 4 != INVALID and self.memory[end - 1] & 1 == owner)
        self.polled += 1
        struct.pack_into(">I", self.memory, CQ_RECORD, self.polled)
        return self.memory[end - 9], self.memory[end - 10]

    def forge(self, qpn, last_byte=REQUEST_ERROR << 4):
        """Write what looks like a retry timeout into the next slot of the CQ."""
        end = self._end_of(self.polled)
        self.memory[end - 10 : end] = struct.pack(">BBIHxB", 0x81, 0x15, qpn, 0, last_byte)
