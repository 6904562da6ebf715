# SPDX-License-Identifier: GPL-2.0
"""Reading ib_qpsnap's records, and comparing them with what rdma-fault saw."""

import re

from lib import lab
from lib.ktap import LeftOut, defer, equal, holds, wait_for

FILE = "/proc/driver/ib_qpsnap"
PARAMETERS = "/sys/module/ib_qpsnap/parameters"
FLUSH = 5
NO_REQUEST_AT_FAULT = ("connection_lost", "posted_after_close")
# The upper half of the address space, in hex or as the 20 digits of a decimal.
KERNEL_ADDRESS = re.compile(r"=(0xff[0-9a-f]{14}|18\d{18})\b")


def clear():
    lab.write(FILE, "clear")


def set_parameter(name, value):
    """Change a parameter until the case ends."""
    defer(lab.write, f"{PARAMETERS}/{name}", lab.read(f"{PARAMETERS}/{name}"))
    lab.write(f"{PARAMETERS}/{name}", str(value))


def records(options=""):
    """Return the records, having checked that their text gives nothing away."""
    text = lab.read(FILE)
    assert not KERNEL_ADDRESS.search(text), text
    # "PAYLOAD!" as text, or read as a number from any offset.
    words = [(b"PAYLOAD!" * 2)[shift : shift + 8] for shift in range(8)]
    numbers = [int.from_bytes(word, "little") for word in words]
    for secret in ("key=", "PAYLOAD", *map(str, numbers), *(f"{n:x}" for n in numbers)):
        assert secret not in text, text
    return lab.rdmadiag(f"snap list {options}")


def count():
    return lab.read(FILE).count("\nsnapshot id=")


def only(options=""):
    """Wait for a record, and check that it is the only one."""
    wait_for(count)
    found = records(options)
    equal(len(found), 1)
    return found[0]


def of(end, found):
    """Return the records of one of rdma-fault's ends."""
    return [r for r in found if (r["device"], r["qpn"]) == (end["device"], end["qpn"])]


def status(device):
    devices = lab.rdmadiag("snap status")["devices"]
    return next(entry for entry in devices if entry["device"] == device)


def probed(module):
    """Return the functions of a module that have a kprobe."""
    if lab.built_in(module):
        raise LeftOut(f"{module} is built in, so the list of probes does not name it")
    lines = lab.read("/sys/kernel/debug/kprobes/list").splitlines()
    return {words[2].split("+")[0] for words in map(str.split, lines) if module in words[3:]}


def says(record, *phrases):
    for phrase in phrases:
        assert phrase in record["explanation"], f"{phrase!r} is not in {record['explanation']!r}"


def matches(record, end, seen):
    """Check a record against what the application saw at that end."""
    holds(record, user=True, pid=seen["pid"], comm="rdma-fault", port=1)
    # A full CQ has no room for the flushes either.
    if record["cause"] != "cq_overrun":
        holds(record["outcome"], flushed=end["flushed"])
    first, error, request = end["first"], record["first_error"], end["request"]
    terminated = record["cause"] == "peer_terminated"
    if first and first["status"] != FLUSH:
        holds(error, status=first["status"], wr_id=first["wr_id"], hidden=False)
    elif terminated or (request and record["cause"] not in NO_REQUEST_AT_FAULT):
        holds(error, hidden=True)
        assert error["status"] != FLUSH, error
    else:
        equal(error, None)
        return

    # siw completes a send or a write before the peer can refuse it.
    if terminated and not (first and request and first["wr_id"] == request["wr_id"]):
        holds(error, wr_id=None)
        return
    holds(error, wr_id=request["wr_id"], opcode=request["opcode"])
    if request["opcode"] not in ("BIND_MW", "LOCAL_INV"):
        holds(error, length=request["length"])
    # siw forgets the address of a read once that is sent.
    forgotten = record["iwarp"] and request["opcode"] == "RDMA_READ"
    if request["opcode"].startswith(("RDMA", "ATOMIC")) and not forgotten:
        holds(error, remote_addr=request["remote_addr"])


def expect(seen, requester, responder, compare=matches, found=None):
    """Check that each end has the one record with the given cause, or none for None."""
    found, ends = records() if found is None else found, {}
    for name, cause in (("requester", requester), ("responder", responder)):
        own = of(seen[name], found)
        equal([record["cause"] for record in own], [cause] if cause else [])
        for record in own:
            compare(record, seen[name], seen)
            ends[name] = record
    equal(len(found), len(ends))
    return ends.get("requester"), ends.get("responder")
