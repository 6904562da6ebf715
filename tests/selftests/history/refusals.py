#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Verbs that fail, and the limit at fault. The mlx5 suite runs these cases too."""

import contextlib
import ctypes
import errno
import functools
import mmap

from lib import explain, ktap, lab, rank, snap
from lib.ktap import case, cases, equal, fails, holds
from lib.rank import ACCESS, Rank
from pyverbs import enums as e
from pyverbs.addr import AH
from pyverbs.cq import CQ
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsError
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr

MIB = 1 << 20
# In every process, and never mapped.
UNMAPPED = 0x1000
NOBODYS_GID = "0000:0000:0000:0000:0000:ffff:c000:0209"


def refused(code, function, *arguments, **options):
    """Return a rank whose call has failed."""
    process = Rank(rank.NEAR, "trainer", **options)
    fails(code, process.do, function, *arguments)
    return process


def register_as_user(end, limit, length):
    rank.become_user(limit)
    MR(end.pd, length, ACCESS)


@case
def memlock():
    process = refused(errno.ENOMEM, register_as_user, MIB, 16 * MIB)
    found = explain.only("memlock_exceeded")
    explain.first_screen(
        "16 MiB failed with ENOMEM", "pinned already", "ulimit -l 1024", "limits.d"
    )
    holds(found, device=rank.NEAR, count=1)
    (note,) = explain.notes("refusal")
    holds(note, verb="reg_mr", errno=errno.ENOMEM, pid=process.pid, comm="trainer")
    holds(note["arguments"], length=16 * MIB)
    holds(note["limits"], memlock=MIB, ipc_lock=False)
    status = lab.read(f"/proc/{process.pid}/status").split()
    equal(note["in_use"]["pinned"], int(status[status.index("VmPin:") + 1]) << 10)
    labels = f"device={rank.NEAR},verb=reg_mr,cause=memlock_exceeded"
    equal(explain.alarming(), [f"last_refusal_timestamp_seconds{{{labels}}}"])


@case
def memlock_of_nothing():
    refused(errno.EPERM, register_as_user, 0, MIB)
    explain.only("memlock_exceeded", "ulimit -l 0")


def register_prot_none(end):
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    address = libc.mmap(None, MIB, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    MR(end.pd, MIB, ACCESS, address=address)


def register_unmapped(end):
    MR(end.pd, MIB, ACCESS, address=UNMAPPED)


def register_without_local_write(end):
    MR(end.pd, MIB, e.IBV_ACCESS_REMOTE_WRITE)


def create_long_cq(end):
    CQ(end.context, end.context.query_device().max_cqe + 1)


def create_cq_on_no_vector(end):
    CQ(end.context, 8, comp_vector=end.context.num_comp_vectors)


def create_long_qp(end):
    cap = QPCap(max_send_wr=end.context.query_device().max_qp_wr + 1)
    QP(end.pd, QPInitAttr(e.IBV_QPT_RC, scq=end.cq, rcq=end.cq, cap=cap))


def create_long_srq(end):
    SRQ(end.pd, SrqInitAttr(SrqAttr(max_wr=end.context.query_device().max_srq_wr + 1)))


def to_init(end, port=1, without=0):
    end.create()
    mask = e.IBV_QP_STATE | e.IBV_QP_PORT | e.IBV_QP_PKEY_INDEX | e.IBV_QP_ACCESS_FLAGS
    end.qps[-1].modify(QPAttr(qp_state=e.IBV_QPS_INIT, port_num=port), mask & ~without)


def init_on_no_port(end):
    to_init(end, port=3)


def init_without_pkey(end):
    to_init(end, without=e.IBV_QP_PKEY_INDEX)


def too_many_reads(end):
    own = end.create()
    end.connect(own, own, max_rd_atomic=255)


def rtr_without_grh(end):
    own = end.create()
    end.connect(own, {"lid": 0, "qpn": own["qpn"]})


def rtr_from_no_gid(end):
    own = end.create()
    end.connect(own | {"index": 7}, own)


def rtr_to_ipv6(end):
    own = end.create()
    end.connect(own, own | {"gid": "2001:0db8:0000:0000:0000:0000:0000:0002"})


def rtr_to_nobody(end):
    own = end.create()
    end.connect(own, own | {"gid": NOBODYS_GID})


def ah_to_nobody(end):
    AH(end.pd, attr=end.path(end.create(), {"gid": NOBODYS_GID}))


# The function, its errno, the verb, the cause, and what the first screen says.
ANYWHERE = {
    "prot_none": (register_prot_none, errno.EFAULT, "reg_mr", "pin_failed", "nvidia_peermem"),
    "unmapped": (register_unmapped, errno.EFAULT, "reg_mr", "pin_failed", "could not be pinned"),
    "access": (register_without_local_write, errno.EINVAL, "reg_mr", "access_flags", "LOCAL_WRITE"),
    "vector": (create_cq_on_no_vector, errno.EINVAL, "create_cq", "device_limit", "comp_vector"),
    "port": (init_on_no_port, errno.EINVAL, "modify_qp", "device_limit", "port_num is 3"),
    "mask": (init_without_pkey, errno.EINVAL, "modify_qp", "modify_failed", "lacks PKEY_INDEX"),
    "reads": (too_many_reads, errno.EINVAL, "modify_qp", "device_limit", "init_rd_atom is"),
    "cqe": (create_long_cq, errno.EINVAL, "create_cq", "device_limit", "max_cqe is"),
}
# libmlx5 refuses the first two by itself, and the model has no RoCE.
ON_RXE = {
    "send_wr": (create_long_qp, errno.EINVAL, "create_qp", "device_limit", "max_qp_wr is"),
    "srq_wr": (create_long_srq, errno.EINVAL, "create_srq", "device_limit", "max_srq_wr is"),
    "grh": (rtr_without_grh, errno.EINVAL, "modify_qp", "grh_required", "RoCE needs a GRH"),
    "gid": (rtr_from_no_gid, errno.ENODATA, "modify_qp", "gid_index_empty", "at index 7"),
    "family": (rtr_to_ipv6, errno.EINVAL, "modify_qp", "gid_family", "different IP versions"),
    "nobody": (rtr_to_nobody, errno.ETIMEDOUT, "modify_qp", "neighbour_unresolved", "192.0.2.9"),
    "ah": (ah_to_nobody, errno.ETIMEDOUT, "create_ah", "neighbour_unresolved", "address handle"),
}


TABLE = ANYWHERE | ON_RXE if rank.on_roce() else ANYWHERE


@functools.cache
def each_refused_once():
    """Return each row's errno, note and finding."""
    outcomes = {}
    for name, (function, *_) in TABLE.items():
        process = Rank(rank.NEAR, name)
        try:
            outcomes[name] = process.do(function), process.pid
        except OSError as error:
            outcomes[name] = error.errno, process.pid
    notes, findings = explain.notes("refusal"), explain.findings()
    equal(len(findings), len(TABLE))
    return {
        name: (
            code,
            [note for note in notes if note["pid"] == pid],
            [one for one in findings if f"{name} (pid {pid})" in one["explanation"]],
        )
        for name, (code, pid) in outcomes.items()
    }


@cases(TABLE)
def refusal(name, _, code, verb, cause, phrase):
    seen, (note,), (found,) = each_refused_once()[name]
    equal(seen, code)
    holds(note, verb=verb, errno=code, comm=name, count=1)
    holds(found, device=rank.NEAR, cause=cause)
    explain.says(found, phrase)


def leak_qps(end):
    while True:
        end.create()


@case
def leaked_qps_reach_the_limit_of_the_cgroup():
    limit = 300 if rank.on_roce() else 30
    group = rank.cgroup("leaky", rdma=f"{rank.NEAR} hca_object={limit}")
    process = refused(errno.EAGAIN, leak_qps, cgroup=group)
    held = lab.run("rdma resource show qp").count(f"pid {process.pid} ")
    assert limit - 10 < held < limit, held
    explain.only("cgroup_limit", f"hca_object={limit}", f"{held} QPs there, none connected")
    (owner,) = lab.rdmadiag("snap owners")
    holds(owner, pid=process.pid, qps=held, connected=0, cgroup="/leaky", state="running")
    assert owner["pinned"] >= rank.REGION, owner


def allocate_pd(end):
    end.more = PD(end.context)


def open_again(end):
    with contextlib.suppress(PyverbsError):
        end.open(rank.NEAR)
        return "opened"


@case
def cgroup_refuses_a_pd():
    group = rank.cgroup("full", rdma=f"{rank.NEAR} hca_object=max")
    process = Rank(rank.NEAR, cgroup=group)
    lab.write(f"{group}/rdma.max", f"{rank.NEAR} hca_object=1")
    fails(errno.EAGAIN, process.do, allocate_pd)
    explain.only("cgroup_limit", "Allocating a PD", "hca_object=1")


@case
def cgroup_refuses_to_open_the_device():
    group = rank.cgroup("full", rdma=f"{rank.NEAR} hca_handle=1")
    equal(Rank(rank.NEAR, cgroup=group).do(open_again), None)
    explain.only("cgroup_limit", "Opening the device", "hca_handle=1")


@case
def repeats_are_counted():
    process = Rank(rank.NEAR)
    for _ in range(50):
        fails(errno.EFAULT, process.do, register_unmapped)
    holds(explain.only("pin_failed"), count=50)
    equal(len(explain.notes("refusal")), 1)


def probe_for_the_longest_cq(end):
    try:
        create_long_cq(end)
    except PyverbsError:
        CQ(end.context, 8)


@case
def probe_that_goes_on_with_less_is_no_finding():
    Rank(rank.NEAR).do(probe_for_the_longest_cq)
    (note,) = explain.notes("refusal")
    holds(note, verb="create_cq", finding=False)
    equal((explain.findings(), explain.alarming()), ([], []))


def fail_under_many_names(end, count):
    for number in range(count):
        lab.write("/proc/self/comm", f"flood{number}")
        with contextlib.suppress(PyverbsError):
            register_unmapped(end)


@case
def flood_is_bounded_and_counted():
    Rank(rank.NEAR).do(fail_under_many_names, 300)
    history = lab.rdmadiag("snap history")
    equal((len(history["notes"]), history["status"]["lost_refusals"]), (256, 44))


@case
def name_of_the_process_stays_text():
    name = 'a"\x1b[2J\nexit x='
    process = Rank(rank.NEAR, name)
    fails(errno.EFAULT, process.do, register_unmapped)
    equal([note["kind"] for note in lab.rdmadiag("snap history")["notes"]], ["refusal"])
    assert "\x1b" not in lab.run("rdmadiag explain", status=1) + lab.run("rdmadiag snap history")


@case
def parameter_turns_it_off():
    with lab.reloaded("ib_qpsnap", "refusals=0"):
        refused(errno.EFAULT, register_unmapped)
        equal(explain.notes("refusal"), [])
        equal(snap.probed("[ib_uverbs]") & {"ib_uverbs_reg_mr"}, set())


if __name__ == "__main__":
    ktap.main(*explain.modules(), before_each=explain.clear)
