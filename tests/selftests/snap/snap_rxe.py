#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Every way that rxe fails a user QP or CQ, caused for real and compared with what was seen."""

import functools
import json
import os
import pathlib
import re
import select
import tempfile
import time

from lib import ktap, lab, rank, roce, series, snap
from lib.fault import Batches, finish_all, start_all, together, workqueues_on_first_cpu
from lib.ktap import ABSENT, case, cases, equal, holds, wait_for
from lib.uverbs import State

ACCESS, INVALID = "remote_access_error", "remote_invalid_request"
OPERATION = "remote_operation_error"

# The arguments of rdma-fault: the causes at the requester and at the responder.
FAULTS = {
    "peer-gone": ("retry_exceeded", None),
    "--ipv6 peer-gone": ("retry_exceeded", None),
    "rnr": ("rnr_retry_exceeded", None),
    "--srq rnr": ("rnr_retry_exceeded", None),
    "recv-too-small": (OPERATION, "receive_too_small"),
    "--srq recv-too-small": (OPERATION, "receive_too_small"),
    "recv-bad-lkey": (OPERATION, "recv_lkey_unknown"),
    "recv-stale-lkey": (OPERATION, "recv_lkey_stale"),
    "recv-dereg-lkey": (OPERATION, "recv_lkey_deregistered"),
    "recv-wrong-pd": (OPERATION, "recv_lkey_wrong_pd"),
    "--srq recv-no-access": (OPERATION, "recv_lkey_no_access"),
    "recv-out-of-bounds": (OPERATION, "recv_lkey_out_of_bounds"),
    "recv-unmapped": (OPERATION, "memory_fault"),
    "recv-overwritten": (OPERATION, "bad_receive_entry"),
    "--srq recv-overwritten": (OPERATION, "bad_receive_entry"),
    "long-recv-too-small": (OPERATION, "receive_too_small"),
    "bad-rkey": (ACCESS, "rkey_unknown"),
    "--srq bad-rkey": (ACCESS, "rkey_unknown"),
    "inline-bad-rkey": (ACCESS, "rkey_unknown"),
    "write-imm-bad-rkey": (ACCESS, "rkey_unknown"),
    "stale-rkey": (ACCESS, "rkey_stale"),
    "dereg-rkey": (ACCESS, "rkey_deregistered"),
    "rkey-wrong-pd": (ACCESS, "rkey_wrong_pd"),
    "rkey-no-access": (ACCESS, "rkey_no_access"),
    "read-no-access": (ACCESS, "rkey_no_access"),
    "rkey-out-of-bounds": (ACCESS, "rkey_out_of_bounds"),
    "rkey-unmapped": (ACCESS, "memory_fault"),
    "read-unmapped": (ACCESS, "memory_fault"),
    "window-unbound": (ACCESS, "rkey_unbound"),
    "window-invalidated": (ACCESS, "rkey_invalidated"),
    "window-wrong-qp": (ACCESS, "rkey_wrong_qp"),
    "window-freed": (ACCESS, "rkey_deregistered"),
    "late-posts": (ACCESS, "rkey_unknown"),
    "qp-no-access": (INVALID, "qp_access_denied"),
    "no-responder-resources": (INVALID, "no_responder_resources"),
    "misaligned-atomic": (INVALID, "misaligned_atomic"),
    "mtu-larger": (INVALID, "mtu_mismatch"),
    "mtu-smaller": (INVALID, "mtu_mismatch"),
    "mtu-single": (INVALID, "packet_exceeds_mtu"),
    "bad-invalidate": (None, "invalidate_unknown"),
    "invalidate-stale": (None, "invalidate_stale"),
    "invalidate-dereg": (None, "invalidate_deregistered"),
    "invalidate-user-mr": (None, "invalidate_not_allowed"),
    "invalidate-type-1": (None, "invalidate_not_allowed"),
    "invalidate-under-window": (None, "invalidate_has_windows"),
    "bad-lkey": ("lkey_unknown", None),
    "stale-lkey": ("lkey_stale", None),
    "lkey-wrong-pd": ("lkey_wrong_pd", None),
    "dereg-lkey": ("lkey_deregistered", None),
    "lkey-out-of-bounds": ("lkey_out_of_bounds", None),
    "read-bad-lkey": ("lkey_no_access", None),
    "bad-local-inv": ("invalidate_unknown", None),
    "bad-bind": ("bind_error", None),
    "cq-overrun": ("cq_overrun", None),
    "recv-cq-overrun": (None, "cq_overrun"),
    "uc-bad-lkey": ("lkey_unknown", None),
    "uc-recv-too-small": (None, "receive_too_small"),
    "--srq uc-recv-too-small": (None, "receive_too_small"),
    "--srq uc-bad-rkey-imm": (None, "rkey_unknown"),
    "uc-recv-overwritten": (None, "bad_receive_entry"),
    "ud-recv-overwritten": (None, "bad_receive_entry"),
    "ud-bad-lkey": ("lkey_unknown", None),
    "ud-bad-ah": ("local_operation_error", None),
    "ud-recv-bad-lkey": (None, "recv_lkey_unknown"),
    "--srq ud-recv-too-small": (None, "receive_too_small"),
    # rxe drops these packets and nothing fails.
    "uc-bad-rkey-imm": (None, None),
    "ud-recv-too-small": (None, None),
    "healthy": (None, None),
    "app-error": (None, None),
    "--srq app-error": (None, None),
}
BATCHES = Batches(FAULTS)


def matches(record, end, seen):
    snap.matches(record, end, seen)
    holds(record, state=end["state"], backend="rxe")
    holds(record, dest_qpn=None if record["type"] == "UD" else end["dest_qpn"])
    settings = ("mtu", "timeout", "retry_cnt", "rnr_retry", "min_rnr_timer")
    holds(record["attributes"], **{key: end[key] for key in settings if end[key] is not None})
    equal("srq" in record, end is seen["responder"] and seen["srq"])


def broken(arguments):
    seen, found = BATCHES.outcome(arguments)
    seen = seen | {"srq": "--srq" in arguments}
    return seen, *snap.expect(seen, *FAULTS[arguments], compare=matches, found=found)


@cases({arguments: () for arguments in FAULTS})
def fault(arguments):
    broken(arguments)


@case
def lost_peer_gives_the_request_the_path_and_the_budget():
    before = time.time_ns(), time.monotonic_ns()
    seen = lab.fault("peer-gone") | {"srq": False}
    record, _ = snap.expect(seen, "retry_exceeded", None, compare=matches)
    assert before[0] < record["wall_ns"] < time.time_ns(), record
    assert before[1] < record["owner"]["created_ns"] < record["time_ns"] < time.monotonic_ns()
    holds(record["first_error"], status=12, name="RETRY_EXC_ERR", psn=seen["requester"]["sq_psn"])
    holds(record["path"], source="192.0.2.1", destination="192.0.2.2", netdev="veth0")
    holds(record["path"], gid_type="ROCE_UDP_ENCAP", traffic_class=32)
    holds(record["attributes"], sq_psn=seen["requester"]["sq_psn"] + 21)
    holds(record["send_cq"], size=seen["requester"]["cq_size"], qpns=[record["qpn"]])
    snap.says(record, "192.0.2.2", "201 ms", "RDMA_WRITE")
    # The twenty that were flushed, bounded to the oldest sixteen.
    holds(record["sq"], outstanding=20, wqe_mode="static")
    first = record["first_error"]["wr_id"]
    equal([entry["wr_id"] - first for entry in record["sq"]["entries"]], list(range(1, 17)))


@case
def rnr_gives_the_peers_timer():
    _, record, _ = broken("rnr")
    holds(record["stall"], peer_rnr_timer=14, rnr_naks=2)
    snap.says(record, "not ready", "1.28 ms")


@case
def small_receive_gives_both_lengths():
    _, requester, responder = broken("recv-too-small")
    holds(responder["refusal"], operation="SEND", length=512, payload=512, posted_length=128)
    for record in (requester, responder):
        snap.says(record, "512", "128")


@case
def long_send_gives_the_length_so_far():
    seen, _, record = broken("long-recv-too-small")
    holds(record["refusal"], partial=True, length=2048, payload=1024, posted_length=1500)
    holds(record["refusal"], psn=seen["requester"]["sq_psn"] + 1)
    snap.says(record, "at least 2048", "1500")


@case
def type_1_window_is_called_a_window():
    _, _, record = broken("invalidate-type-1")
    snap.says(record, "kind of window")


@case
def refused_write_gives_the_request_and_the_range():
    seen, _, record = broken("rkey-out-of-bounds")
    request, region = seen["requester"]["request"], seen["responder"]
    holds(record["refusal"], operation="RDMA_WRITE", address=request["remote_addr"])
    holds(record["refusal"], length=request["length"], psn=seen["requester"]["sq_psn"])
    holds(record["key"], offset=request["remote_addr"] - region["region_addr"])
    holds(record["key"], region_length=region["region_length"])
    holds(record["outcome"], event="QP_ACCESS_ERR")


@case
def deregistered_key_gives_who_and_when():
    seen, _, record = broken("dereg-rkey")
    act = record["key"]["deregistered"]
    holds(act, pid=seen["pid"], comm="rdma-fault")
    assert 300e6 <= act["ago_ns"] < record["time_ns"] - record["owner"]["created_ns"], act
    snap.says(record, "deregistered", f"pid {seen['pid']}")


@case
def bad_lkey_gives_the_status_behind_the_flush():
    seen, record, _ = broken("bad-lkey")
    holds(seen["requester"]["first"], status=snap.FLUSH)
    holds(record["first_error"], status=4, name="LOC_PROT_ERR", hidden=True, driver_status=2)


@case
def mtu_mismatch_is_named_at_both_ends():
    _, requester, responder = broken("mtu-larger")
    holds(requester, peer_id=responder["id"])
    for record in (requester, responder):
        snap.says(record, "MTUs differ", "1024", "256")


@case
def overrun_gives_the_cq_its_qps_and_its_entries():
    seen, record, _ = broken("cq-overrun")
    end, cq = seen["requester"], record["send_cq"]
    holds(cq, failed=True, size=end["cq_size"], unpolled=end["cq_size"])
    equal(sorted(cq["qpns"]), sorted([end["qpn"], seen["other_qpn"]]))
    holds(record["outcome"], lost_completions=64 - end["succeeded"])
    ids = [entry["wr_id"] for entry in cq["latest"]]
    equal(ids, list(range(ids[0], ids[0] + end["succeeded"])))
    holds(cq["latest"][0], status="SUCCESS", opcode="RDMA_WRITE", own=True, polled=False)


@case
def reset_at_once_loses_nothing():
    for seen, (record,) in together(["reset-race"] * 5):
        holds(record, cause="lkey_unknown", state="ERR", dest_qpn=seen["responder"]["qpn"])
        holds(record["first_error"], wr_id=seen["requester"]["request"]["wr_id"])


@cases({"nak": ("requester", ACCESS, 10), "recv": ("responder", "receive_too_small", 2)})
def reset_at_the_completion_loses_nothing(kind, end, cause, status):
    """These completions are posted before the hook that reports them is reached."""
    with workqueues_on_first_cpu():
        seen = lab.fault(f"--realtime {kind}-reset-race")
    # rxe had not yet got as far as failing the QP.
    holds(seen, state_at_completion=State.RTS)
    (record,) = snap.of(seen[end], snap.records())
    holds(record, cause=cause)
    holds(record["first_error"], status=status, wr_id=seen[end]["first"]["wr_id"])


def deregister_at_the_event(target):
    """Have a write refused, and free its region before rxe gets to run again."""
    fds = pathlib.Path("/proc/self/fd").iterdir()
    (events,) = (int(fd.name) for fd in fds if "infinibandevent" in fd.resolve().name)
    writer = rank.End()
    writer.open(rank.NEAR)
    rank.join(writer, target, timeout=0)
    writer.peer["buffer"] += rank.REGION
    os.sched_setaffinity(0, [0])
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    writer.post()
    assert select.select([events], [], [], 60)[0], "no event came"
    target.mr.close()
    return writer.status()


@case
def region_freed_after_the_refusal_is_not_blamed():
    with workqueues_on_first_cpu():
        equal(rank.Rank(rank.FAR).do(deregister_at_the_event), 10)
    wait_for(lambda: snap.count() == 2)
    (record,) = snap.records(f"--device {rank.FAR}")
    holds(record, cause="access_violation", key=ABSENT)
    holds(record["owner"], deregistered_ns=ABSENT)


@case
def receive_without_its_packet_is_still_explained():
    """The record lacks this line if a reset comes just as rxe takes the packet off its queue."""
    seen = lab.fault("recv-too-small")
    text, removed = re.subn(r"^\s*refusal .*\n", "", lab.read(snap.FILE), flags=re.MULTILINE)
    equal(removed, 1)
    with tempfile.NamedTemporaryFile("w") as file:
        lab.write(file.name, text)
        (record,) = snap.of(seen["responder"], snap.records(f"--file {file.name}"))
    holds(record, cause="local_operation_error")
    snap.says(record, "an incoming message could not be placed")


@case
def no_probe_is_on_the_way_of_healthy_traffic():
    with lab.loaded("sdpprf"):
        equal(snap.probed("rdma_rxe"), {"rxe_qp_error", "retransmit_timer", "rxe_dealloc_mw"})


@case
def reset_rearms():
    seen = lab.fault("fail-twice")
    own = snap.of(seen["requester"], snap.records())
    equal([record["cause"] for record in own], ["lkey_unknown", ACCESS])
    equal(own[0]["first_error"]["wr_id"], seen["earlier_wr_id"])
    snap.matches(own[1], seen["requester"], seen)


@case
def garbage_in_the_mapped_queues_stays_bounded():
    _, seen = lab.hold("corrupt-queues")
    record = snap.only()
    holds(record, cause="retry_exceeded")
    holds(record["rq"], outstanding=3)
    equal([entry["length"] for entry in record["rq"]["entries"]], [4096] * 3)
    # By now the indices also claim that every slot is in use.
    record = lab.rdmadiag(f"snap take rxe0 {seen['requester']['qpn']}")
    for queue in ("sq", "rq"):
        holds(record[queue], outstanding=record["attributes"]["max_send_wr"])
        equal(len(record[queue]["entries"]), 16)
    holds(record["send_cq"], unpolled=seen["requester"]["cq_size"])


MTU, ATOMIC_WRITE = bytes(1024), 0x1D
# What no verbs call sends. Each packet is an opcode, the length in its RETH and its payload.
FORGED = {
    "missing_first_packet": [(roce.SEND_MIDDLE, None, MTU)],
    "missing_last_packet": [(roce.WRITE_FIRST, 4096, MTU), (roce.SEND_ONLY, None, b"four")],
    "bad_last_packet": [(roce.WRITE_FIRST, 2048, MTU), (roce.WRITE_LAST, None, b"")],
    "write_length_mismatch": [(roce.WRITE_ONLY, 64, b"only eight"[:8])],
    "request_too_long": [(roce.READ_REQUEST, 2**31 + 1, b"")],
    "atomic_write_length": [(ATOMIC_WRITE, 4, b"four")],
}


@functools.cache
def forgeries():
    processes = start_all(["--hold --ipv6 idle-responder"] * len(FORGED))
    for process, packets in zip(processes, FORGED.values(), strict=True):
        seen = json.loads(process.stdout.readline())
        for psn, (opcode, length, payload) in enumerate(packets, seen["expected_psn"]):
            header = roce.reth(seen["target_addr"], seen["target_rkey"], length) if length else b""
            roce.send(seen["responder"]["qpn"], psn, opcode, header, payload)
    return dict(zip(FORGED, finish_all(processes), strict=True))


@cases(FORGED)
def forged(check, *packets):
    seen, found = forgeries()[check]
    _, record = snap.expect(seen, None, check, found=found)
    (opcode, _, payload), psn = packets[-1], seen["expected_psn"] + len(packets) - 1
    holds(record["refusal"], wire_opcode=opcode, psn=psn, payload=len(payload))
    holds(record["path"], source="2001:db8::2", destination="2001:db8::1")


@case
def link_down_fails_every_qp_of_the_device():
    lab.renew_network()
    process, seen = lab.hold("idle")
    lab.run("ip link set veth0 down")
    if not series.RXE_FAILS_WITH_LINK:
        holds(lab.release(process)["requester"], state="RTS", flushed=0)
        equal(snap.records(), [])
        return
    # Built in, ib_pingd is always there with its echo QP.
    wait_for(lambda: snap.count() == 2 + lab.built_in("ib_pingd"))
    seen = lab.release(process)
    found = [record for record in snap.records("--device rxe0") if record["comm"] != "ib_pingd"]
    user, kernel = sorted(found, key=lambda record: not record["user"])
    snap.matches(user, seen["requester"], seen)
    holds(user, cause="link_down", first_error=None)
    holds(user["rq"], outstanding=3)
    snap.says(user, "veth0")
    holds(kernel, cause="link_down", type="GSI", qpn=1, pid=None, comm="ib_core")


def has_gid(device, gid):
    table = pathlib.Path(f"/sys/class/infiniband/{device}/ports/1/gids")
    return any((table / str(index)).read_text().strip() == gid for index in range(8))


@case
def removed_address_is_noticed():
    lab.renew_network()
    process, _ = lab.hold("write-on-release")
    gid = "0000:0000:0000:0000:0000:ffff:c000:0201"
    assert has_gid("rxe0", gid)
    lab.run("ip address delete 192.0.2.1/24 dev veth0")
    wait_for(lambda: not has_gid("rxe0", gid))
    record, _ = snap.expect(lab.release(process), "local_operation_error", None)
    holds(record["path"], source="192.0.2.1", source_gone=True)
    holds(record["first_error"], status=2, hidden=True)


@case
def packet_loss_runs_the_retries_out():
    cut = lab.cutter()
    process, _ = lab.hold("stream")
    cut()
    wait_for(snap.count)
    seen = lab.release(process)
    record = snap.only()
    holds(record, cause="retry_exceeded", qpn=seen["requester"]["qpn"])
    first = seen["requester"]["first"]
    holds(record["first_error"], status=first["status"], wr_id=first["wr_id"])
    ids = [entry["wr_id"] for entry in record["send_cq"]["latest"]]
    failed = record["first_error"]["wr_id"]
    equal(ids, list(range(failed - min(seen["requester"]["succeeded"], 16), failed)))


@case
def rping_leaves_nothing():
    lab.rping(7301)
    equal(snap.records(), [])


ktap.main(lab.network(), lab.loaded("ib_qpsnap"), before_each=snap.clear)
