#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Every way that siw fails a QP or CQ, caused for real and compared with what was seen."""

import functools
import json
import socket
import struct

from lib import iwarp, ktap, lab, series, snap
from lib.fault import Batches, finish_all, start_all, workqueues_on_first_cpu
from lib.ktap import ABSENT, case, cases, defer, equal, holds
from lib.uverbs import State

# siw sends no Terminate while a post is still under way, so each post has to end first.
SIW = f"--siw {lab.SIW_ADDRESS} --realtime"
TERMINATED = "peer_terminated"

# The arguments of rdma-fault: the end that finds the fault, the cause there, and the status
# that the other end is given for the Terminate.
FAULTS = {
    "rnr": ("responder", "no_receive_posted", 9),
    "--srq rnr": ("responder", "no_receive_posted", 9),
    "recv-too-small": ("responder", "receive_too_small", 9),
    "--srq recv-too-small": ("responder", "receive_too_small", 9),
    "recv-bad-lkey": ("responder", "recv_lkey_unknown", 11),
    "recv-stale-lkey": ("responder", "recv_lkey_stale", 11),
    "recv-dereg-lkey": ("responder", "recv_lkey_deregistered", 11),
    "recv-wrong-pd": ("responder", "recv_lkey_wrong_pd", 11),
    "recv-no-access": ("responder", "recv_lkey_no_access", 11),
    "recv-out-of-bounds": ("responder", "recv_lkey_out_of_bounds", 11),
    "bad-rkey": ("responder", "rkey_unknown", 10),
    "stale-rkey": ("responder", "rkey_stale", 10),
    "dereg-rkey": ("responder", "rkey_deregistered", 10),
    "rkey-wrong-pd": ("responder", "rkey_wrong_pd", 10),
    "rkey-no-access": ("responder", "rkey_no_access", 10),
    "read-no-access": ("responder", "rkey_no_access", 10),
    "rkey-out-of-bounds": ("responder", "rkey_out_of_bounds", 10),
    "bad-lkey": ("requester", "lkey_unknown", 11),
    "stale-lkey": ("requester", "lkey_stale", 11),
    "lkey-wrong-pd": ("requester", "lkey_wrong_pd", 11),
    "dereg-lkey": ("requester", "lkey_deregistered", 11),
    "lkey-out-of-bounds": ("requester", "lkey_out_of_bounds", 11),
    "read-bad-lkey": ("requester", "lkey_no_access", 10),
}
if not series.SIW_CHECKS_READS:
    del FAULTS["read-no-access"]
# Those with no Terminate: the causes at the requester and at the responder.
ONE_END = {
    "bad-invalidate": (None, "invalidate_unknown"),
    "invalidate-dereg": (None, "invalidate_deregistered"),
    "invalidate-wrong-pd": (None, "invalidate_wrong_pd"),
    "cq-overrun": ("cq_overrun", None),
    "healthy": (None, None),
    "idle": (None, None),
    "app-error": (None, None),
}
# No QP may be created while another is being destroyed. siw would give it that one's number, the
# core would then leave it out of its resources, and ib_qpsnap could only count it as unchecked.
BATCHES = Batches([*FAULTS, *ONE_END, "recv-cq-overrun"], f"{SIW} --hold")


@cases(FAULTS)
def fault(arguments, finder, cause, status):
    seen, found = BATCHES.outcome(arguments)
    other = "requester" if finder == "responder" else "responder"
    (ours,), (theirs,) = snap.of(seen[finder], found), snap.of(seen[other], found)
    equal(len(found), 2)
    snap.matches(ours, seen[finder], seen)
    holds(ours, cause=cause, state=seen[finder]["state"], backend="siw", peer_id=theirs["id"])
    holds(ours["path"], source=lab.SIW_ADDRESS, source_port=theirs["path"]["destination_port"])
    snap.matches(theirs, seen[other], seen)
    holds(theirs, cause=TERMINATED, terminate=ours["terminate"])
    holds(theirs["first_error"], status=status, hidden=True)
    snap.says(theirs, ours["explanation"])


@cases(ONE_END)
def one_end(name, requester, responder):
    seen, found = BATCHES.outcome(name)
    snap.expect(seen, requester, responder, found=found)


@case
def post_after_the_peer_has_gone():
    snap.expect(lab.fault(f"{SIW} peer-gone"), "posted_after_close", None)


@case
def receive_cq_overrun():
    seen, found = BATCHES.outcome("recv-cq-overrun")
    (record,) = snap.of(seen["responder"], found)
    holds(record, cause="cq_overrun", state="ERR")
    holds(record["recv_cq"], failed=True, size=seen["responder"]["cq_size"])


@case
def refused_read_is_named_behind_its_flush():
    seen, found = BATCHES.outcome("dereg-rkey")
    (record,) = snap.of(seen["requester"], found)
    holds(seen["requester"]["first"], status=snap.FLUSH)
    holds(record["first_error"], status=10, wr_id=seen["requester"]["first"]["wr_id"])
    snap.matches(record, seen["requester"], seen)


@case
def connecting_a_failed_qp_again_adds_nothing():
    seen = lab.fault(f"{SIW} reconnect")
    # siw closed the second connection on a QP in RTS, whose socket it had freed.
    holds(seen, state_between=State.RTS)
    holds(seen["requester"], state="ERR")
    record, _ = snap.expect(seen, "lkey_unknown", TERMINATED)
    holds(record["path"], destination_port=seen["port"])


def connect_to(process):
    """Connect by hand to a listening rdma-fault."""
    stream = iwarp.connect(lab.SIW_ADDRESS, json.loads(process.stdout.readline())["port"])
    defer(stream.close)
    # siw replies before it starts to read frames, and overlooks one that comes in between.
    holds(json.loads(process.stdout.readline()), established=True)
    return stream


def connect(name="listen"):
    process = lab.start(f"rdma-fault {SIW} {name}")
    return process, connect_to(process)


def read_request(msn, payload=b""):
    header = struct.pack("!IQIIQ", 1, 0, 0, 0, 0)
    return iwarp.untagged(header + payload, opcode=iwarp.READ_REQUEST, queue=1, msn=msn)


FORGED = {
    "bad_ddp_version": iwarp.untagged(b"four", ddp_version=2),
    "bad_rdmap_version": iwarp.untagged(b"four", rdmap_version=2),
    "bad_opcode": iwarp.untagged(b"four", opcode=12),
    "bad_queue_number": iwarp.untagged(b"four", queue=2),
    "bad_message_sequence": iwarp.untagged(b"four", msn=9),
    "bad_message_offset": iwarp.untagged(b"four", offset=8),
    "bad_crc": iwarp.untagged(b"four", bad_crc=True),
    "short_frame": b"\0\4" + iwarp.untagged(b"four")[2:],
    "bad_read_response": iwarp.tagged(1, 0, b"four", opcode=iwarp.READ_RESPONSE),
    "protocol_violation": read_request(1, b"four"),
}


@functools.cache
def forgeries():
    processes = start_all([f"{SIW} listen"] * len(FORGED))
    streams = [connect_to(process) for process in processes]
    ports = [stream.getsockname()[1] for stream in streams]
    for stream, frame in zip(streams, FORGED.values(), strict=True):
        stream.sendall(frame)
    return dict(zip(FORGED, zip(ports, finish_all(processes), strict=True), strict=True))


@cases(dict.fromkeys(FORGED, ()))
def forged(check):
    port, (seen, (record,)) = forgeries()[check]
    holds(record, cause=check, qpn=seen["responder"]["qpn"], state="ERR")
    holds(record["path"], destination_port=port)


@case
def read_without_responder_resources():
    process, stream = connect("listen-no-reads")
    stream.sendall(read_request(1))
    seen = json.loads(process.stdout.readline())
    record = snap.only()
    holds(record, cause="no_responder_resources", qpn=seen["responder"]["qpn"], state="ERR")
    holds(record["refusal"], operation="RDMA_READ")
    snap.says(record, "no room for another read")


@case
def close_with_a_read_outstanding_is_a_lost_connection():
    process, stream = connect("listen-and-read")
    with stream.makefile("rb") as frames:
        frame = frames.read(len(read_request(1)))
    equal(frame[3] & 0xF, iwarp.READ_REQUEST)
    stream.close()
    seen = json.loads(process.stdout.readline())
    equal(process.wait(30), 0)
    record, end = snap.only(), seen["responder"]
    snap.matches(record, end, seen)
    holds(record, cause="connection_lost", qpn=end["qpn"], state="ERR")
    holds(record["failure"], socket_error=ABSENT)
    holds(record["sq"], outstanding=1)
    holds(record["sq"]["entries"][0], wr_id=end["request"]["wr_id"], opcode="RDMA_READ")


@case
def reset_while_idle_is_no_failure():
    process, stream = connect()
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    stream.close()
    holds(json.loads(process.stdout.readline())["responder"], state="ERR")
    process.wait(30)
    equal(snap.records(), [])


@case
def aborted_socket_is_a_lost_connection():
    process, stream = connect()
    lab.run(f"ss --kill --tcp dport = {stream.getsockname()[1]}")
    process.wait(30)
    record = snap.only()
    holds(record, cause="connection_lost", state="ERR")
    holds(record["failure"], socket_error=103)


@case
def take_shows_the_receives():
    _, seen = lab.hold(f"{SIW} idle")
    record = lab.rdmadiag(f"snap take siw0 {seen['responder']['qpn']}")
    holds(record, cause="idle", state="RTS")
    equal([entry["opcode"] for entry in record["rq"]["entries"]], ["RECV"] * 3)


# siw comes after ib_qpsnap and goes before it, so its probes have to follow.
ktap.main(
    lab.network(),
    lab.loaded("ib_qpsnap"),
    lab.siw(),
    workqueues_on_first_cpu(),
    before_each=snap.clear,
)
