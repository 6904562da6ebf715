# SPDX-License-Identifier: GPL-2.0
"""What applications, kernel users and peers do."""

import contextlib
import functools
import time

from lib import ktap, lab, mad, pingd
from lib.stress.workers import MADS, finish, repeated, spawn, succeeds
from lib.uverbs import UserQp

SIW = f"--siw {lab.SIW_ADDRESS}"
SIW_CASES = [
    "healthy",
    "peer-gone",
    "rnr",
    "bad-rkey",
    "bad-lkey",
    "dereg-rkey",
    "recv-too-small",
    "cq-overrun",
]
# From enum ib_event_type: QP_FATAL, QP_REQ_ERR, QP_ACCESS_ERR and COMM_EST.
QP_EVENTS = [1, 2, 3, 4]


@functools.cache
def _cases():
    return lab.run("rdma-fault --list").split()


@repeated(2)
def healthy_traffic(rng):
    return succeeds(f"rdma-fault {rng.choice(['', '--ipv6', '--srq'])} healthy")


@repeated(0.5)
def failing_qps(rng):
    return succeeds(f"rdma-fault {rng.choice(['', '--ipv6', '--srq'])} {rng.choice(_cases())}")


@repeated(2)
def failing_siw_qps(rng):
    return succeeds(f"rdma-fault {SIW} {rng.choice(SIW_CASES)}")


@repeated(2)
def killed_processes(rng):
    case = rng.choice(["stream", f"{SIW} stream", "rnr-hang", "--count 20 peer-gone"])
    return finish(spawn(f"rdma-fault --hold {case}"), rng.uniform(0.2, 4)) == -9


@repeated(4)
@MADS.shared()
def connections(rng):
    where = f"-a 192.0.2.1 -p {rng.randrange(7000, 8000)} -C 5"
    server = spawn(f"rping -s {where}")
    time.sleep(2 * ktap.PATIENCE)
    status = finish(spawn(f"rping -c {where}"), 10)
    finish(server, 1)
    return status == 0


@repeated(0.5)
def kernel_qps(rng):
    with contextlib.suppress(OSError):
        qpn = lab.testdev(f"create {rng.choice(['', 'srq', 'xrc', 'ud'])}")
        injections = [
            "break {}",
            "cq-event {}",
            "srq-event {}",
            "complete {} 12 5",
            "modify {} reset",
        ]
        injections += ["modify {} err", *(f"event {{}} {event}" for event in QP_EVENTS)]
        for injection in rng.sample(injections, rng.randrange(4)):
            with contextlib.suppress(OSError):
                lab.testdev(injection.format(qpn))
        lab.testdev(f"destroy {qpn}")
        return True


@repeated(1)
def user_qps_without_a_back_end(rng):
    with contextlib.suppress(OSError), UserQp(srq=rng.random() < 0.5) as qp:
        qp.connect()
        lab.testdev(f"event {qp.qpn} {rng.choice(QP_EVENTS)}")
        return True


@repeated(2)
@MADS.shared()
def ping_floods(rng):
    target = rng.choice(["192.0.2.2", "2001:db8::2", "2", "--sweep-size 192.0.2.2"])
    return finish(spawn(f"rdmadiag ping -f -c 50 {target}"), 20) == 0


@repeated(3)
@MADS.shared()
def stock_pings(rng):
    client = rng.choice(["ibping -f -c 50 {}", "ibsysstat {} cpu"])
    return finish(spawn(client.format("-C testdev0 -P 1 2")), 10) == 0


@repeated(3)
def echo_floods(rng):
    with contextlib.suppress(OSError, KeyError):
        qpn = pingd.counters()["echo_qpn"]
        for _ in range(rng.randrange(1, 60)):
            source = rng.choice([pingd.NOBODY, "2001:db8::1"])
            mad.send(mad.echo(512, 512), qpn=qpn, qkey=mad.ECHO_QKEY, source=source)
        return True
