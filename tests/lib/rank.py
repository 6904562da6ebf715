# SPDX-License-Identifier: GPL-2.0
"""A process that uses libibverbs as a test tells it to, and that can be stopped or killed."""

import contextlib
import ipaddress
import multiprocessing
import os
import resource
import signal
import time
import traceback

from pyverbs import enums as e
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsRDMAError
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

from lib import lab
from lib.ktap import defer, wait_for

# The mlx5 suite puts its cards here.
NEAR, FAR = "rxe0", "rxe1"
CGROUPS = "/sys/fs/cgroup"
ACCESS = e.IBV_ACCESS_LOCAL_WRITE | e.IBV_ACCESS_REMOTE_WRITE
REGION = 65536
NOBODY = 65534
# The two sends fail after about 1 s without an answer.
SETTINGS = {"timeout": 17, "retry_cnt": 1, "rnr_retry": 7, "min_rnr_timer": 26}


def on_roce():
    return NEAR == "rxe0"


def become_user(memlock):
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (memlock, memlock))
    os.setresuid(NOBODY, NOBODY, NOBODY)


class End:
    """What a rank can be told. It has one PD, one CQ, one region and its QPs."""

    def open(self, device):
        self.context, self.qps = Context(name=device), []
        self.pd, self.cq = PD(self.context), CQ(self.context, 64)
        self.mr = MR(self.pd, REGION, ACCESS)

    def create(self, address=None):
        """Make a QP, and return what a peer must know. By default it takes an IPv4 address."""
        cap = QPCap(max_send_wr=8, max_recv_wr=8)
        self.qps.append(QP(self.pd, QPInitAttr(e.IBV_QPT_RC, scq=self.cq, rcq=self.cq, cap=cap)))
        own = {"qpn": self.qps[-1].qp_num, "rkey": self.mr.rkey, "buffer": self.mr.buf}
        if not on_roce():
            return own | {"lid": self.context.query_port(1).lid}
        return own | wait_for(lambda: self._gid(address))

    def _gid(self, address):
        for index in range(8):
            text = self.context.query_gid(1, index).gid
            gid = ipaddress.ip_address(text)
            if str(gid.ipv4_mapped or gid).startswith(address) if address else gid.ipv4_mapped:
                return {"index": index, "gid": text}
        return None

    def path(self, own, peer, traffic_class=0):
        if "lid" in peer:
            return AHAttr(dlid=peer["lid"], port_num=1)
        route = GlobalRoute(GID(peer["gid"]), 0, own["index"], 64, traffic_class)
        return AHAttr(port_num=1, is_global=1, gr=route)

    def connect(self, own, peer, traffic_class=0, **settings):
        attr = QPAttr(port_num=1, path_mtu=e.IBV_MTU_1024)
        attr.ah_attr = self.path(own, peer, traffic_class)
        attr.dest_qp_num, attr.qp_access_flags = peer["qpn"], ACCESS
        for name, value in (SETTINGS | settings).items():
            setattr(attr, name, value)
        self.peer = peer
        self.qps[-1].to_rts(attr)

    def receive(self):
        self.qps[-1].post_recv(RecvWR(num_sge=1, sg=[SGE(self.mr.buf, REGION, self.mr.lkey)]))

    def post(self, opcode=e.IBV_WR_RDMA_WRITE, length=64):
        request = SendWR(opcode=opcode, num_sge=1, sg=[SGE(self.mr.buf, length, self.mr.lkey)])
        request.set_wr_rdma(self.peer["rkey"], self.peer["buffer"])
        self.qps[-1].post_send(request)

    def send(self):
        self.post(e.IBV_WR_SEND)

    def status(self):
        """Wait for a completion, and return its status."""
        return wait_for(lambda: self.cq.poll()[1], 60)[0].status

    def write(self, length=64):
        self.post(length=length)
        return self.status()

    def destroy(self):
        self.qps.pop().close()

    def tear_down_under(self, request):
        """Free the region, let a "write" or a "send" find it gone, and close both ends."""
        requester = End()
        requester.open(NEAR)
        join(requester, self, timeout=0)
        if request == "send":
            self.receive()
        self.mr.close()
        requester.post(e.IBV_WR_SEND if request == "send" else e.IBV_WR_RDMA_WRITE)
        wait_for(lambda: self.qps[0].query(e.IBV_QP_STATE)[0].qp_state == e.IBV_QPS_ERR)
        self.destroy()
        time.sleep(1)
        requester.destroy()

    def exit(self, code):
        os._exit(code)


def _serve(pipe):
    end = End()
    while True:
        function, arguments, options = pipe.recv()
        try:
            pipe.send((function(end, *arguments, **options), None))
        except PyverbsRDMAError as error:
            pipe.send((None, OSError(error.error_code, str(error))))
        except Exception:  # noqa: BLE001 - it is raised in the test
            pipe.send((None, AssertionError(traceback.format_exc())))


class Rank:
    """Has the methods of End. A verb that fails raises OSError. It is killed with the case."""

    def __init__(self, device, comm="rank", cgroup=None):
        self._pipe, theirs = multiprocessing.Pipe()
        self.device, self.pid = device, os.fork()
        if not self.pid:
            try:
                lab.write("/proc/self/comm", comm)
                _serve(theirs)
            finally:
                os._exit(99)
        theirs.close()
        self._handle = os.pidfd_open(self.pid)
        defer(os.close, self._handle)
        defer(self.kill)
        if cgroup:
            lab.write(f"{cgroup}/cgroup.procs", str(self.pid))
        if device:
            self.open(device)

    def do(self, function, *arguments, **options):
        """Call a function of a module there, with the End as its first argument."""
        self._pipe.send((function, arguments, options))
        try:
            result, error = self._pipe.recv()
        except EOFError:
            return self.wait()
        if error:
            raise error
        return result

    def __getattr__(self, name):
        return lambda *arguments, **options: self.do(getattr(End, name), *arguments, **options)

    def wait(self):
        """Return its exit code, or the negative of its signal."""
        ended = os.waitid(os.P_PIDFD, self._handle, os.WEXITED)
        return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

    def kill(self, number=signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle, number)
            self.wait()

    def stop(self):
        os.kill(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PIDFD, self._handle, os.WSTOPPED)


def join(near, far, addresses=(None, None), **settings):
    """Connect a new QP of each rank, and note their numbers."""
    ours, theirs = near.create(addresses[0]), far.create(addresses[1])
    near.qpn, far.qpn = ours["qpn"], theirs["qpn"]
    near.connect(ours, theirs, **settings)
    far.connect(theirs, ours, **settings)
    return near, far


def pair(cgroups=(None, None), **settings):
    """Return a client and a server that are connected."""
    return join(Rank(NEAR, "client", cgroups[0]), Rank(FAR, "server", cgroups[1]), **settings)


def cgroup(path, **limits):
    """Make a cgroup that lasts until the case ends. A limit is named as its controller."""
    folder = CGROUPS
    for part in path.split("/"):
        for controller in limits:
            lab.write(f"{folder}/cgroup.subtree_control", f"+{controller}")
        folder += f"/{part}"
        if not os.path.exists(folder):
            os.mkdir(folder)
            defer(os.rmdir, folder)
    for controller, limit in limits.items():
        lab.write(f"{folder}/{controller}.max", limit)
    return folder
