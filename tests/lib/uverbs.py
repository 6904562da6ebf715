# SPDX-License-Identifier: GPL-2.0
"""A user QP on ib_testdev, made through the write() ABI since it has no provider library."""

import ctypes
import enum
import errno
import os
import select
import struct
from pathlib import Path


class Command(enum.IntEnum):
    """From enum ib_uverbs_write_cmds."""

    GET_CONTEXT = 0
    ALLOC_PD = 3
    CREATE_CQ = 18
    CREATE_QP = 24
    MODIFY_QP = 26
    DESTROY_QP = 27
    CREATE_SRQ = 32


class State(enum.IntEnum):
    """From enum ib_qp_state."""

    RESET = 0
    INIT = 1
    RTR = 2
    RTS = 3
    SQD = 4
    SQE = 5
    ERR = 6


class Attr(enum.IntFlag):
    """From enum ib_qp_attr_mask."""

    STATE = 1 << 0
    ACCESS_FLAGS = 1 << 3
    PKEY_INDEX = 1 << 4
    PORT = 1 << 5
    AV = 1 << 7
    PATH_MTU = 1 << 8
    TIMEOUT = 1 << 9
    RETRY_CNT = 1 << 10
    RNR_RETRY = 1 << 11
    RQ_PSN = 1 << 12
    MAX_RD_ATOMIC = 1 << 13
    MIN_RNR_TIMER = 1 << 15
    SQ_PSN = 1 << 16
    MAX_DEST_RD_ATOMIC = 1 << 17
    DEST_QPN = 1 << 20


REQUIRED = {
    State.INIT: Attr.ACCESS_FLAGS | Attr.PKEY_INDEX | Attr.PORT,
    State.RTR: (
        Attr.AV
        | Attr.PATH_MTU
        | Attr.RQ_PSN
        | Attr.MIN_RNR_TIMER
        | Attr.MAX_DEST_RD_ATOMIC
        | Attr.DEST_QPN
    ),
    State.RTS: Attr.TIMEOUT | Attr.RETRY_CNT | Attr.RNR_RETRY | Attr.MAX_RD_ATOMIC | Attr.SQ_PSN,
}

QPT_RC = 2
MTU_2048 = 4
DEPTH = 32

# The user handles, which async events carry.
CQ_HANDLE = 0xC0
SRQ_HANDLE = 0x50
QP_HANDLE = 0x90


def device_node(device):
    """Return the character device of an RDMA device."""
    for entry in Path("/sys/class/infiniband_verbs").glob("uverbs*"):
        if (entry / "ibdev").read_text().strip() == device:
            return Path("/dev/infiniband") / entry.name
    raise FileNotFoundError(errno.ENODEV, "no such RDMA device", device)


class UserQp:
    """An RC QP in RESET, with its own context, PD, CQ and perhaps SRQ."""

    def __init__(self, device="testdev0", *, srq=False, port=1, grh=False):
        self.port, self.grh = port, grh
        self._fds = [os.open(device_node(device), os.O_RDWR)]
        try:
            self._create(srq)
        except OSError:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _create(self, with_srq):
        async_fd, _ = self._call(Command.GET_CONTEXT, b"", "II")
        self._fds.append(async_fd)
        (pd,) = self._call(Command.ALLOC_PD, b"", "I")

        request = struct.pack("=QIIi4x", CQ_HANDLE, 2 * DEPTH, 0, -1)
        cq, _ = self._call(Command.CREATE_CQ, request, "II")

        srq = 0
        if with_srq:
            request = struct.pack("=Q4I", SRQ_HANDLE, pd, DEPTH, 1, 0)
            (srq,) = self._call(Command.CREATE_SRQ, request, "I12x")

        request = struct.pack("=Q4I", QP_HANDLE, pd, cq, cq, srq)
        request += struct.pack("=5I3Bx", DEPTH, DEPTH, 1, 1, 0, 0, QPT_RC, with_srq)
        self._handle, self.qpn = self._call(Command.CREATE_QP, request, "II24x")

    def _call(self, command, request, reply_format=""):
        """Run a command. If it has a reply, the address for that goes before the request."""
        layout = struct.Struct("=" + reply_format)
        reply = ctypes.create_string_buffer(layout.size)
        if reply_format:
            request = struct.pack("=Q", ctypes.addressof(reply)) + request
        header = struct.pack("=IHH", command, (8 + len(request)) // 4, layout.size // 4)
        os.write(self._fds[0], header + request)
        return layout.unpack(reply.raw)

    def modify(self, state):
        """Make one transition, with the same attributes as the module's kernel QPs."""
        mask = Attr.STATE | REQUIRED.get(state, 0)
        dlid, rq_psn, sq_psn, dest_qpn = 9, 0x100, 0x200, 0x77
        rd_atomic, min_rnr_timer, timeout, retry_cnt, rnr_retry = 1, 12, 14, 3, 5

        # struct ib_uverbs_modify_qp, with no alternate path.
        request = struct.pack("=20xH8x?B32x", dlid, self.grh, self.port)
        request += struct.pack("=II4x3I8x", self._handle, mask, rq_psn, sq_psn, dest_qpn)
        request += struct.pack("=BxB2x3B", state, MTU_2048, rd_atomic, rd_atomic, min_rnr_timer)
        request += struct.pack("=4B4x", self.port, timeout, retry_cnt, rnr_retry)
        self._call(Command.MODIFY_QP, request)

    def connect(self):
        """Go from RESET to RTS, and return self."""
        for state in (State.INIT, State.RTR, State.RTS):
            self.modify(state)
        return self

    def events(self):
        """Return the ib_event_type of each async event that is waiting."""
        poller = select.poll()
        poller.register(self._fds[1], select.POLLIN)
        types = []
        while any(flags == select.POLLIN for _, flags in poller.poll(0)):
            types += struct.unpack("=8xI4x", os.read(self._fds[1], 16))
        return types

    def destroy(self):
        """Destroy the QP alone, as ibv_destroy_qp() does."""
        self._call(Command.DESTROY_QP, struct.pack("=I4x", self._handle), "I")

    def close(self):
        """Close the context, as an exit does. The kernel destroys what is left."""
        while self._fds:
            os.close(self._fds.pop())
