# SPDX-License-Identifier: GPL-2.0
"""What applications, kernel users and peers do."""

import contextlib
import functools
import time

from lib import ktap, lab, mad, pingd
from lib.stress.crew import MADS, does, finish, pause, spawn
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


@pause(2)
def healthy_traffic(dice):
    return does(f"rdma-fault {dice.choice(['', '--ipv6', '--srq'])} healthy")


@pause(0.5)
def failing_qps(dice):
    return does(f"rdma-fault {dice.choice(['', '--ipv6', '--srq'])} {dice.choice(_cases())}")


@pause(2)
def failing_siw_qps(dice):
    return does(f"rdma-fault {SIW} {dice.choice(SIW_CASES)}")


@pause(2)
def killed_processes(dice):
    case = dice.choice(["stream", f"{SIW} stream", "rnr-hang", "--count 20 peer-gone"])
    return finish(spawn(f"rdma-fault --hold {case}"), dice.uniform(0.2, 4)) == -9


@pause(4)
@MADS.passing()
def connections(dice):
    where = f"-a 192.0.2.1 -p {dice.randrange(7000, 8000)} -C 5"
    server = spawn(f"rping -s {where}")
    time.sleep(2 * ktap.PATIENCE)
    status = finish(spawn(f"rping -c {where}"), 10)
    finish(server, 1)
    return status == 0


@pause(0.5)
def kernel_qps(dice):
    with contextlib.suppress(OSError):
        qpn = lab.testdev(f"create {dice.choice(['', 'srq', 'xrc', 'ud'])}")
        blows = ["break {}", "cq-event {}", "srq-event {}", "complete {} 12 5", "modify {} reset"]
        blows += ["modify {} err", *(f"event {{}} {event}" for event in QP_EVENTS)]
        for blow in dice.sample(blows, dice.randrange(4)):
            with contextlib.suppress(OSError):
                lab.testdev(blow.format(qpn))
        lab.testdev(f"destroy {qpn}")
        return True


@pause(1)
def user_qps_without_a_back_end(dice):
    with contextlib.suppress(OSError), UserQp(srq=dice.random() < 0.5) as qp:
        qp.connect()
        lab.testdev(f"event {qp.qpn} {dice.choice(QP_EVENTS)}")
        return True


@pause(2)
@MADS.passing()
def ping_floods(dice):
    target = dice.choice(["192.0.2.2", "2001:db8::2", "2", "--sweep-size 192.0.2.2"])
    return finish(spawn(f"rdmadiag ping -f -c 50 {target}"), 20) == 0


@pause(3)
@MADS.passing()
def stock_pings(dice):
    client = dice.choice(["ibping -f -c 50 {}", "ibsysstat {} cpu"])
    return finish(spawn(client.format("-C testdev0 -P 1 2")), 10) == 0


@pause(3)
def echo_floods(dice):
    with contextlib.suppress(OSError, KeyError):
        qpn = pingd.counters()["echo_qpn"]
        for _ in range(dice.randrange(1, 60)):
            source = dice.choice([pingd.NOBODY, "2001:db8::1"])
            mad.send(mad.echo(512, 512), qpn=qpn, qkey=mad.ECHO_QKEY, source=source)
        return True
