#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Which process went first, and of which job. The mlx5 suite runs these cases too."""

import mmap
import resource
import signal

from lib import explain, ktap, lab, rank, snap
from lib.ktap import case, cases, equal, holds
from pyverbs import enums as e
from pyverbs.wr import SGE, SendWR

RETRY_EXCEEDED = 12
SLURM = "slurmstepd.scope/job_4711/step_0"
POD = "0f3c9a2e-77b1-4c5d-9e10-aa55bb66cc77"


def fill_memory(_):
    taken = []
    while True:
        taken.append(mmap.mmap(-1, 8 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))


def crash(_):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.raise_signal(signal.SIGSEGV)


def fails_after(client, server, cause, phrase):
    """Have the client write to the server, which has ended."""
    equal(client.write(), RETRY_EXCEEDED)
    snap.only()
    first, second = explain.causes(cause, "retry_exceeded")
    holds(first, device=rank.FAR)
    holds(second, device=rank.NEAR, qpn=client.qpn)
    equal(list(explain.seen(second)), ["process_ended"])
    explain.first_screen(f"server (pid {server.pid}) {phrase}", f"of client (pid {client.pid})")
    (note,) = explain.notes("exit")
    holds(note, pid=server.pid, comm="server", connected=1)
    holds(note["qps"][0], qpn=server.qpn, dest_qpn=client.qpn)
    return note["ended"]


@cases(
    {
        "kill": (lambda it: it.kill(), "process_killed", "was killed by SIGKILL", {"signal": 9}),
        "crash": (
            lambda it: it.do(crash),
            "process_killed",
            "was killed by SIGSEGV",
            {"signal": 11},
        ),
        "term": (
            lambda it: it.kill(15),
            "process_terminated",
            "was killed by SIGTERM",
            {"signal": 15},
        ),
        "code": (lambda it: it.exit(3), "process_exited", "exited with code 3", {"code": 3}),
        "early": (lambda it: it.exit(0), "process_exited", "exited with code 0", {"code": 0}),
    }
)
def exit_comes_before_the_error_that_it_caused(_, end, cause, phrase, ending):
    client, server = rank.pair()
    end(server)
    holds(fails_after(client, server, cause, phrase), oom=False, **ending)


@case
def victim_of_the_oom_killer():
    client, server = rank.pair((None, rank.cgroup("small", memory="32M")))
    equal(server.do(fill_memory), -signal.SIGKILL)
    ended = fails_after(client, server, "process_oom_killed", "was killed by the OOM killer")
    holds(ended, oom=True, signal=9)
    assert "last_exit_timestamp_seconds{cause=process_oom_killed}" in explain.alarming()


@case
def clean_end_is_no_finding():
    client, server = rank.pair()
    equal((client.write(), server.exit(0), client.exit(0)), (0, 0, 0))
    equal(len(explain.notes("exit")), 2)
    equal((explain.findings(), explain.alarming()), ([], []))


@case
def process_with_no_connection_leaves_no_note():
    process = rank.Rank(rank.NEAR)
    process.create()
    process.kill()
    equal((explain.notes("exit"), explain.findings()), ([], []))


@case
def exit_after_a_failure_is_not_its_cause():
    client, server = rank.pair()
    server.destroy()
    equal((client.write(), client.exit(1)), (RETRY_EXCEEDED, 1))
    equal(explain.seen(explain.only("retry_exceeded")), {})


def write_with_a_bad_lkey(end):
    request = SendWR(opcode=e.IBV_WR_RDMA_WRITE, num_sge=1, sg=[SGE(end.mr.buf, 256, 0x7777)])
    end.qps[-1].post_send(request)
    return end.status()


@case
def fault_of_its_own_is_not_blamed_on_a_peer_that_had_ended():
    client, server = rank.pair()
    server.kill()
    assert client.do(write_with_a_bad_lkey) not in (0, RETRY_EXCEEDED)
    snap.only()
    first, second = explain.findings()
    equal((first["cause"], second["qpn"], explain.seen(second)), ("process_killed", client.qpn, {}))


@case
def records_and_findings_are_chosen_by_job():
    failed = {}
    for job, path in {"4711": SLURM, POD: f"kubepods/besteffort/pod{POD}/app"}.items():
        client, server = rank.pair([rank.cgroup(path)] * 2)
        server.destroy()
        equal(client.write(), RETRY_EXCEEDED)
        failed[job] = client.qpn
    ktap.wait_for(lambda: snap.count() == 2)
    for (job, qpn), scheduler in zip(failed.items(), ("slurm", "kubernetes"), strict=True):
        expected = {"qpn": qpn, "job": {"scheduler": scheduler, "id": job}}
        (record,) = snap.records(f"--job {job}")
        holds(record, **expected)
        holds(explain.only("retry_exceeded", options=f"--job {job}"), **expected)
    equal((snap.records("--job 47"), explain.findings("--job 47")), ([], []))
    assert "Slurm job 4711" in lab.run("rdmadiag snap list --job 4711")


if __name__ == "__main__":
    ktap.main(*explain.modules(), before_each=explain.clear)
