# SPDX-License-Identifier: GPL-2.0
"""Which QPs of rxe break, as the kernel's own kprobe events tell it. Nothing here is ours."""

import os

from lib import lab

TRACING = "/sys/kernel/tracing"
RESET, ERR = 0, 6
# Which side of a QP has failed it, by the caller of rxe_qp_error(). The rest count as "other".
SIDES = {"rxe_requester": "requester", "rxe_completer": "requester", "rxe_receiver": "responder"}


def _device(path):
    # A name can be in use in two namespaces.
    return f"device={path}device->name:string index={path}device->index:u32"


def _of(qp):
    return f"{_device(qp)} qpn={qp}qp_num:u32"


_COMPLETION = f"{_device('cq->ibcq.')} user=cq->is_user:u8 qpn=cqe->uibwc.qp_num:u32"
# The function, what to fetch, and the filter. The kernel finds the fields by BTF.
EVENTS = {
    "modify": (
        "rxe_qp_from_attr",
        f"{_of('qp->ibqp.')} state=attr->qp_state:u32 mask=mask:u32",
        f"mask & 1 && (state == {RESET} || state == {ERR})",
    ),
    "error": ("rxe_qp_error", f"{_of('qp->ibqp.')} caller=$stack0:symbol", ""),
    "destroy": ("ib_destroy_qp_user", f"{_of('qp->')} destroy=\\1:u8", ""),
    "free_mr": ("rxe_dereg_mr", f"{_device('ibmr->')} freed=\\1:u8", ""),
    "free_mw": ("rxe_dealloc_mw", f"{_device('ibmw->')} freed=\\1:u8", ""),
    "completion": (
        "rxe_cq_post",
        f"{_COMPLETION} status=cqe->uibwc.status:u32 wr_id=cqe->uibwc.wr_id:u64",
        "user != 0 && status != 0",
    ),
    "overrun": ("rxe_cq_post%return", f"{_COMPLETION} lost=$retval:s32", "user != 0 && lost != 0"),
    "event": (
        "ib_uverbs_qp_event_handler",
        f"{_of('event->element.qp->')} type=event->event:u32",
        # QP_FATAL, QP_REQ_ERR and QP_ACCESS_ERR
        "type >= 1 && type <= 3",
    ),
}


def start():
    """Set the events up afresh. They die when rdma_rxe is unloaded."""
    lab.load("rdma_rxe")
    lab.write(f"{TRACING}/set_event", "")
    control = os.open(f"{TRACING}/kprobe_events", os.O_WRONLY | os.O_TRUNC)
    for name, (function, fetches, condition) in EVENTS.items():
        try:
            os.write(control, f"p:tracer/{name} {function} {fetches}\n".encode())
        except OSError as error:
            error.add_note(lab.read(f"{TRACING}/error_log"))
            raise
        lab.write(f"{TRACING}/events/tracer/{name}/filter", condition or "0")
    os.close(control)
    lab.write(f"{TRACING}/events/tracer/enable", "1")


def broken():
    """Return the QPs that have failed since the last call, before their owners asked for ERR.

    Each has the error completions that its owner was given, a count of those that its CQ lost,
    the side that failed it, and whether by then its owner had begun to destroy it, or had freed
    memory since its event.
    """
    lines = [line for line in lab.read(f"{TRACING}/trace").splitlines() if line[0] != "#"]
    if lines:
        lab.write(f"{TRACING}/trace", "")
    found, lives, overtaken = [], {}, set()
    for line in lines:
        event = lab.fields(line[line.index("device=") :])
        if "freed" in event:
            overtaken.update(key for key in lives if key[2] == event["index"])
            continue
        key = event["device"], event["qpn"], event["index"]
        if event.get("state") == RESET:
            lives.pop(key, None)
            continue
        if "destroy" in event:
            overtaken.add(key)
            continue
        if key not in lives:
            lives[key] = {"device": key[0], "qpn": key[1], "completions": [], "lost": 0}
            lives[key] |= {"side": "other", "overtaken": False}
            if event.get("state") != ERR:
                found.append(lives[key])
        side = SIDES.get(event.get("caller", "").partition("+")[0])
        if side and lives[key]["side"] == "other":
            lives[key] |= {"side": side, "overtaken": key in overtaken}
        lives[key]["lost"] += "lost" in event
        if "status" in event:
            lives[key]["completions"].append({name: event[name] for name in ("status", "wr_id")})
    return found
