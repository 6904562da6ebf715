# SPDX-License-Identifier: GPL-2.0
"""ucx_perftest from mlx5_0 to mlx5_1, over queues that it makes with DEVX."""

import os
import re
import signal

import model
from lib import jobs, lab, ring, snap
from lib.ktap import case, cases, defer, equal, holds, wait_for

ITERATIONS = 50
TRANSPORTS = {"rc_mlx5": (), "dc_mlx5": ()}
TESTS = {
    "am_lat": "-t am_lat",
    "am_bw": "-t am_bw -D bcopy -s 4000",
    "put_bw": "-t put_bw -D zcopy -s 65536",
    "get": "-t get -D zcopy -s 65536",
    "fadd": "-t fadd",
}
# No modules for GPUs, and no backtrace: both are slow under emulation.
SETTINGS = "UCX_MODULES=ib,mlx5 UCX_HANDLE_ERRORS=none"


def terminal():
    """Unless its input is one, ucx_perftest takes itself for part of an MPI job."""
    ends = os.openpty()
    for end in ends:
        defer(os.close, end)
    return ends[1]


def commands(options, settings=""):
    """Return the server's command and the client's. Each names its own card."""
    return [
        f"env {SETTINGS} {settings} UCX_NET_DEVICES={card}:1 "
        f"ucx_perftest {server} {options.format(card=card)}"
        for card, server in (("mlx5_1", ""), ("mlx5_0", "127.0.0.1"))
    ]


def run(tests, options, settings=""):
    lab.write("/tmp/batch", "".join(f"{name} {test}\n" for name, test in tests.items()))
    before = model.commands("mlx5_0")
    options += f" -b /tmp/batch -n {ITERATIONS} -w 5 -f"
    outputs = jobs.exchange(*commands(options, settings), stdin=terminal())
    for output in outputs:
        assert not re.search(r"UCX +(ERROR|WARN)", output), output
    for name in tests:
        assert re.search(rf"{name}\b[\s|]+{ITERATIONS} ", outputs[1]), outputs[1]
    # Only DEVX makes umems.
    made = model.commands("mlx5_0") - before
    assert made["CREATE_UMEM"] == made["DESTROY_UMEM"] > 0, made
    equal(snap.records(), [])


@cases(TRANSPORTS)
def ucx(transport):
    run(TESTS, f"-x {transport} -d {{card}}:1")


# These are the same transports, with UD only to set a connection up.
@cases({"rc_x": (), "dc_x": ()})
def ucx_tags(transport):
    tests = {"eager": "-t tag_lat", "rendezvous": "-t tag_bw -s 1000000"}
    run(tests, "", f"UCX_TLS={transport}")


def flood(transport):
    """Start a stream of small writes, and return its server and its client."""
    options = f"-x {transport} -d {{card}}:1 -t put_bw -n 10000000 -w 0"
    server_command, client_command = commands(options, "UCX_RC_TIMEOUT=10ms")
    server = jobs.serve(server_command, stdin=terminal())
    with open("/tmp/output", "w") as output:
        client = lab.start(client_command, stdin=terminal(), stdout=output, stderr=output)
    wait_for(lambda: "[thread 0]" in lab.read("/tmp/output") or client.poll() is not None, 120)
    return server, client


@case
def a_flood_of_doorbells_holds_up_no_command():
    _, client = flood("rc_mlx5")
    wait_for(lambda: lab.read("/tmp/output").count("[thread 0]") > 5, 120)
    assert "Gb/sec" in lab.read("/sys/class/infiniband/mlx5_0/ports/1/rate")
    equal(client.poll(), None)
    equal(snap.records(), [])


@cases(TRANSPORTS)
def ucx_peer_killed(transport):
    server, client = flood(transport)
    # A dying process loses its keys before its DC target, so a write meanwhile would be refused.
    client.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, client.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    # The card takes this command after the doorbells that were rung before it.
    lab.read("/sys/class/infiniband/mlx5_0/ports/1/rate")
    server.kill()
    server.wait()
    client.send_signal(signal.SIGCONT)
    status, output = client.wait(), lab.read("/tmp/output")
    assert status != 0 and "(synd 0x15 vend 0x81" in output, output

    kind, qpn = re.search(r"(RC|DCI) QP (0x\w+) wqe", output).groups()
    record = snap.only()
    holds(record, device="mlx5_0", qpn=int(qpn, 16), type=kind, unlisted=True, pid=client.pid)
    holds(record, cause="retry_exceeded", comm="ucx_perftest")
    holds(record["first_error"], status=12, vendor_err=0x81, opcode="RDMA_WRITE", length=8)
    holds(record["first_error"], remote_addr=int(re.search(r"rva (0x\w+)", output)[1], 16))
    holds(record["path"], dlid=2)
    peer = ring.story("mlx5_1", record["dest_qpn"])
    ring.in_order(peer, "created, DRIVER" if kind == "DCI" else "created, RC", "destroyed")
