#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""sdpprf and /proc/net/sdpprf."""

import collections
import contextlib
import errno
import io
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

from lib import ktap, lab, uverbs
from lib.ktap import case, cases, defer, equal, fails, holds, wait_for
from lib.ring import (
    CONTROL,
    CPUS,
    EMPTY,
    RING,
    SDPSTATS,
    SEQUENCE_BITS,
    STATS,
    STORM_SOURCES,
    clear,
    in_order,
    lines,
    messages,
    parse,
    stats,
    story,
)

MAX_READERS = 32

# From enum ib_event_type.
QP_FATAL, COMM_EST, PORT_ERR = 1, 4, 10
STORM_EVENT = re.compile(r"testdev0 qp (\d+) event (\w+)")


def open_ring(mode="rb"):
    file = io.FileIO(RING, mode)
    defer(file.close)
    return file


def kernel_qp():
    """Return the number of a new QP of ib_testdev, with the ring empty."""
    qpn = lab.testdev("create")
    defer(lab.testdev, f"destroy {qpn}")
    clear()
    return qpn


def storm_sources(listing):
    """Check that no event is torn, repeated or reordered; return each source's sequence."""
    sources = collections.defaultdict(list)
    for line in listing:
        match = STORM_EVENT.fullmatch(line.message)
        assert match, line
        source, sequence = divmod(int(match[1]), 1 << SEQUENCE_BITS)
        assert match[2] == ("COMM_EST", "PATH_MIG")[sequence % 2], line
        assert not sources[source] or sequence > sources[source][-1][0], line
        sources[source].append((sequence, line.handle))
    # The handle and the number lie in different words of a record.
    for events in sources.values():
        equal(len({handle for _, handle in events}), 1)
    return sources


def background_storm(count):
    thread = threading.Thread(target=lab.testdev, args=(f"storm {count}",))
    thread.start()
    defer(thread.join)
    wait_for(lambda: stats()["logged"])
    return thread


@contextlib.contextmanager
def storms(count):
    """One storm after another, from before the block begins until after it ends."""
    stop = threading.Event()

    def run():
        while not stop.is_set():
            lab.testdev(f"storm {count}")

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            wait_for(lambda: stats()["logged"])
            yield
        finally:
            stop.set()
        running.result()


@case
def only_for_root():
    modes = [os.stat(path).st_mode & 0o7777 for path in (RING, STATS, SDPSTATS, CONTROL)]
    equal(modes, [0o600, 0o400, 0o600, 0o600])
    for command in (f"cat {RING}", f"tee {RING}", f"cat {STATS}"):
        result = lab.attempt(command, user=65534, group=65534, input="")
        assert result.returncode == 1 and "Permission denied" in result.stderr, result


@case
def empty():
    equal(lab.read(RING), EMPTY)
    holds(stats(), logged=0, lost=0, origin_ns=0)


@case
def life_of_a_user_qp():
    with uverbs.UserQp() as qp:
        fails(errno.EINVAL, qp.modify, uverbs.State.RTS)
        qp.connect().modify(uverbs.State.ERR)
    states = [f"state -> {state}" for state in ("INIT", "RTR", "RTS", "ERR")]
    created, refused, *rest = story("testdev0", qp.qpn)
    equal([created, *rest], ["created, RC user", *states, "destroyed"])
    assert refused.startswith("modify to RTS failed: -22, "), refused
    listing = lines()
    equal((listing[0].index, listing[0].time), (0, (0, 0)))
    owners = {(line.pid, line.ports, line.handle) for line in listing}
    equal(owners, {(os.getpid(), (-1, -1), listing[0].handle)})


@case
def life_of_a_kernel_qp():
    qpn = lab.testdev("create")
    lab.testdev(f"event {qpn} {QP_FATAL}")
    lab.testdev(f"destroy {qpn}")
    states = [f"state -> {state}" for state in ("INIT", "RTR", "RTS")]
    equal(story("testdev0", qpn), ["created, RC kernel", *states, "event QP_FATAL", "destroyed"])


@case
def queue_and_port_events():
    with uverbs.UserQp(srq=True) as qp:
        clear()
        for command in (f"cq-event {qp.qpn}", f"srq-event {qp.qpn}", f"port-event {PORT_ERR}"):
            lab.testdev(command)
        seen = [re.sub(r"queue \d+", "queue", text) for text in messages()]
    events = ["queue event CQ_ERR", "queue event SRQ_ERR", "port 1 event PORT_ERR"]
    equal(seen, [f"testdev0 {event}" for event in events])


def check_fault(arguments, **errors):
    seen = lab.fault(arguments)
    for role, error in errors.items():
        told = story(seen[role]["device"], seen[role]["qpn"])
        in_order(told, "created, RC user", "state -> INIT", error, "destroyed")


@cases(
    {
        "peer-gone": ({"requester": "error RETRY_EXC_ERR (12)"},),
        "rnr": ({"requester": "error RNR_RETRY_EXC_ERR (13)"},),
        "bad-lkey": ({"requester": "error LOC_PROT_ERR (4), shown as a flush"},),
        "bad-rkey": ({"requester": "error REM_ACCESS_ERR (10)", "responder": "error: refused"},),
        "cq-overrun": ({"requester": "error: completion lost to a full CQ"},),
    }
)
def rxe(name, errors):
    check_fault(name, **errors)


@case
def siw():
    with lab.siw():
        check_fault(f"--siw {lab.SIW_ADDRESS} bad-lkey", requester="error LOC_QP_OP_ERR (2)")
        check_fault(f"--siw {lab.SIW_ADDRESS} bad-rkey", responder="error: refused")


@case
def without_backends():
    with lab.reloaded("sdpprf", "backends=0"):
        told = story("rxe0", lab.fault("bad-lkey")["requester"]["qpn"])
    assert "destroyed" in told and not any("error" in text for text in told), told


def cm_events(device):
    """Return each CM event of a device with its ports."""
    ours = (line for line in lines() if line.message.startswith(device) and " cm " in line.message)
    return {line.message.split(" cm ")[1]: line.ports for line in ours}


@case
def cm_connection():
    lab.rping(7300)
    client, server = cm_events("rxe0"), cm_events("rxe1")
    in_order(client, "ADDR_RESOLVED", "ROUTE_RESOLVED", "CONNECT_RESPONSE")
    in_order(server, "CONNECT_REQUEST", "ESTABLISHED", "DISCONNECTED")
    local, remote = client["CONNECT_RESPONSE status 0"]
    assert local > 0 and remote == 7300, client
    equal(server["ESTABLISHED status 0"], (7300, local))


def check_reject():
    assert lab.attempt("rping -c -a 192.0.2.2 -p 7301 -C 1", timeout=30).returncode != 0
    equal(cm_events("rxe0")["REJECTED status 8, nobody listens on that port"][1], 7301)


@case
def cm_reject():
    check_reject()


@case
def any_read_size_and_nothing_consumed():
    # More than one of the kernel's 16 KiB pieces.
    lab.testdev("storm 64")
    whole = lab.read(RING).encode()
    assert len(whole) > 16384, len(whole)
    for size in (1, 7, 4096, 1 << 20):
        file = open_ring()
        assert b"".join(iter(lambda f=file, n=size: f.read(n), b"")) == whole, size


@case
def a_read_outlasts_a_clear():
    lab.testdev("storm 64")
    whole, file = lab.read(RING).encode(), open_ring()
    start = file.read(10)
    clear()
    lab.testdev("storm 8")
    assert start + file.readall() == whole


@case
def any_write_clears():
    qpn = kernel_qp()
    for data in (b"0", b"\0", b"\xff" * 100_000):
        for _ in range(2):
            lab.testdev(f"event {qpn} {COMM_EST}")
        first, second = lines()
        assert (first.index, first.time) == (0, (0, 0)) and second.time > first.time
        equal(open_ring("wb").write(data), len(data))
        equal(lab.read(RING), EMPTY)
        holds(stats(), logged=0, lost=0, origin_ns=0)


@case
def time_order_across_cpus():
    qpns = [kernel_qp() for _ in range(5)] * 8
    defer(os.sched_setaffinity, 0, CPUS)
    for turn, qpn in enumerate(qpns):
        os.sched_setaffinity(0, [CPUS[turn % len(CPUS)]])
        lab.testdev(f"event {qpn} {COMM_EST}")
    equal(messages(), [f"testdev0 qp {qpn} event COMM_EST" for qpn in qpns])


@case
def no_kernel_address():
    lab.fault("healthy")
    handles = {line.handle for line in lines()}
    assert len(handles) >= 2, handles
    assert all(int(handle, 16) < 2**32 for handle in handles), handles

    qpn = kernel_qp()
    lab.testdev(f"event {qpn} {COMM_EST}")
    (before,) = lines()
    with lab.reloaded("sdpprf", ""):
        lab.testdev(f"event {qpn} {COMM_EST}")
        assert lines()[0].handle != before.handle


def check_missed(raised, missed_before):
    """The kernel counts skipped probes without a lock, so CPUs can lose each other's counts."""
    now = stats()
    uncounted = raised - now["logged"] - (now["missed"] - missed_before)
    ktap.note(f"raised={raised} logged={now['logged']} uncounted={uncounted}")
    assert 0 <= uncounted <= (raised - now["logged"]) // 10, (raised, now)


@case
def storm_from_every_context():
    missed = stats()["missed"]
    raised = lab.testdev("storm 1500")
    listing = lines()
    sources = storm_sources(listing)
    ktap.note({source: len(events) for source, events in sorted(sources.items())})
    equal(sorted(sources), STORM_SOURCES)
    holds(stats(), logged=len(listing), lost=0)
    check_missed(raised, missed)


@case
def reading_during_a_storm():
    with lab.reloaded("sdpprf", "entries=64"):
        storm, texts = background_storm(20000), []
        while storm.is_alive() and len(texts) < 100:
            texts.append(lab.read(RING))
        storm.join()
    ktap.note(f"{len(set(texts))} different listings")
    assert len(set(texts)) >= 2
    for text in texts:
        storm_sources(parse(text))


@case
def oldest_are_overwritten():
    qpns = [kernel_qp() for _ in range(3)] * 9
    defer(os.sched_setaffinity, 0, CPUS)
    os.sched_setaffinity(0, CPUS[:1])
    with lab.reloaded("sdpprf", "entries=5"):
        for qpn in qpns:
            lab.testdev(f"event {qpn} {COMM_EST}")
        holds(stats(), entries=8, logged=27, lost=19, missed=0)
        equal(messages(), [f"testdev0 qp {qpn} event COMM_EST" for qpn in qpns[-8:]])
        oldest = lines()[0]
        assert oldest.index == 19 and oldest.time > (0, 0), oldest


@case
def losses_are_counted_in_a_storm():
    with lab.reloaded("sdpprf", "entries=128"):
        raised = lab.testdev("storm 5000")
        listing, now = lines(), stats()
        storm_sources(listing)
        equal(len(listing), 128 * len(CPUS))
        holds(now, lost=listing[0].index, logged=now["lost"] + len(listing))
        check_missed(raised, 0)


@case
def unload_during_a_storm():
    defer(lab.load, "sdpprf")
    with storms(5000):
        lab.unload("sdpprf")
        lab.load("sdpprf", "entries=64")
        wait_for(lambda: stats()["lost"] > 5000 * len(STORM_SOURCES))
    # The last storm ran wholly after the load, and has overwritten those before it.
    listing = lines()
    equal(len(listing), 64 * len(CPUS))
    storm_sources(listing)
    lab.unload("sdpprf")


@case
def unload_with_the_file_open():
    defer(lab.load, "sdpprf")
    lab.testdev("storm 64")
    file = open_ring("r+b")
    assert file.read(10)
    lab.unload("sdpprf")
    assert not os.path.exists(RING)
    fails(errno.EIO, file.read, 10)
    fails(errno.EIO, file.write, b"\n")


@case
def readers_are_limited():
    lab.testdev("storm 64")
    *readers, extra = [open_ring() for _ in range(MAX_READERS + 1)]
    assert all(file.read(1) for file in readers)
    fails(errno.EBUSY, extra.read, 1)
    readers[0].close()
    assert extra.read(1)
    # Reaching the end gives up the place too.
    readers[1].readall()
    assert lines()


@case
def bad_parameters():
    defer(lab.load, "sdpprf")
    lab.unload("sdpprf")
    path = lab.attempt("modinfo -n sdpprf").stdout.strip() or f"{lab.BUILD}/sdpprf.ko"
    for parameter in ("entries=1048577", "entries=-1", "entries=many", "entries", "backends=2"):
        result = lab.attempt(f"insmod {path} {parameter}")
        assert result.returncode != 0 and "Invalid param" in result.stderr, result
        assert not os.path.exists(RING)


@case
def device_comes_and_goes():
    defer(lab.load, "ib_testdev")
    lab.unload("ib_testdev")
    lab.load("ib_testdev")
    in_order(story("testdev0", 1), "destroyed", "created, GSI kernel", "state -> RTS")


@case
def probed_modules_come_back():
    defer(lab.network_up)
    lab.network_down()
    for module in ("rdma_ucm", "rdma_cm", "rdma_rxe"):
        lab.unload(module)
    lab.network_up()
    check_fault("bad-lkey", requester="error LOC_PROT_ERR (4)")
    check_reject()


ktap.main(lab.network(), lab.loaded("ib_testdev"), lab.loaded("sdpprf"), before_each=clear)
