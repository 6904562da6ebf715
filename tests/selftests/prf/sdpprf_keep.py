#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""What outlasts routine traffic in sdpprf, and asking for a part of it."""

import ctypes
import errno
import os

from lib import ktap, lab, ring, uverbs
from lib.ktap import case, defer, equal, fails, holds
from lib.ring import CPUS, QUERY, in_order, lines, messages, stats, story

ENTRIES, KEPT_QPS = 64, 64
# From enum ib_event_type.
QP_FATAL, COMM_EST, PORT_ERR = 1, 4, 10
SET_UP = ["created, RC kernel", "state -> INIT", "state -> RTR", "state -> RTS"]


def register_memory(count):
    """Register and deregister a page on rxe0, as a healthy process might."""
    verbs, pointer = ctypes.CDLL("libibverbs.so.1"), ctypes.c_void_p
    verbs.ibv_get_device_list.restype = ctypes.POINTER(pointer)
    verbs.ibv_open_device.restype = verbs.ibv_alloc_pd.restype = verbs.ibv_reg_mr.restype = pointer
    context = pointer(verbs.ibv_open_device(pointer(verbs.ibv_get_device_list(None)[0])))
    domain, page = pointer(verbs.ibv_alloc_pd(context)), ctypes.create_string_buffer(4096)
    for _ in range(count):
        region = verbs.ibv_reg_mr(domain, page, ctypes.c_size_t(4096), 0)
        assert region
        equal(verbs.ibv_dereg_mr(pointer(region)), 0)
    equal([verbs.ibv_dealloc_pd(domain), verbs.ibv_close_device(context)], [0, 0])


def flood():
    """Overwrite all that is in every CPU's ring."""
    defer(os.sched_setaffinity, 0, CPUS)
    for cpu in CPUS:
        os.sched_setaffinity(0, [cpu])
        register_memory(ENTRIES)


def rare():
    """Return all but the flood's lines, having checked that the counts add up."""
    listing = lines()
    holds(stats(), lost=listing[0].index, logged=listing[0].index + len(listing))
    return [line[1:] for line in listing if " mr " not in line.message]


def create():
    qpn = lab.testdev("create")
    defer(lab.testdev, f"destroy {qpn}")
    return qpn


def churn(count):
    for _ in range(count):
        lab.testdev(f"destroy {lab.testdev('create')}")


def refuse(count):
    with uverbs.UserQp() as qp:
        for _ in range(count):
            fails(errno.EINVAL, qp.modify, uverbs.State.RTS)


@case
def a_failure_and_a_live_qp_outlast_memory_regions_and_healthy_qps():
    seen = lab.fault("bad-rkey")
    failed = {
        end: story(seen[end]["device"], seen[end]["qpn"]) for end in ("requester", "responder")
    }
    in_order(failed["requester"], "created", "state -> RTS", "error REM_ACCESS_ERR", "destroyed")
    live = create()
    # rdma-fault also makes a QP that ends well, and that one goes.
    names = [f"{seen[end]['device']} qp {seen[end]['qpn']} " for end in failed]
    before = [line for line in rare() if line[1].startswith((*names, f"testdev0 qp {live} "))]

    churn(3 * KEPT_QPS)
    flood()
    equal(rare(), before)
    equal(story("testdev0", live), SET_UP)
    holds(stats(), unkept_qps=0)


@case
def ports_gids_and_refusals_outlast_it_and_each_other():
    lab.testdev(f"port-event {PORT_ERR}")
    lab.run("ip address add 192.0.2.77/24 dev veth0")
    defer(lab.run, "ip address delete 192.0.2.77/24 dev veth0")
    ktap.wait_for(lambda: any("192.0.2.77" in text for text in messages()))
    qpn = create()
    lab.testdev(f"event {qpn} {QP_FATAL}")
    before = rare()

    refuse(KEPT_QPS)
    flood()
    after = rare()
    equal(after[: len(before)], before)
    # The latest of its own class, with their long bodies.
    equal(len(after), len(before) + KEPT_QPS // 4)
    assert all("modify to RTS failed: -22, the " in line[1] for line in after[len(before) :]), after


@case
def a_connection_keeps_its_ports_while_it_lives():
    server = lab.start("ip netns exec peer rping -s -a 192.0.2.2 -p 7310")
    ktap.wait_for(lambda: "LISTEN" in lab.run("ip netns exec peer rdma resource show cm_id"))
    client = lab.start("rping -c -a 192.0.2.2 -p 7310")
    ktap.wait_for(lambda: any("cm ESTABLISHED" in text for text in messages()))
    flood()
    (line,) = [line for line in lines() if line.message.endswith("cm ESTABLISHED status 0")]
    equal(line.ports[0], 7310)
    in_order(story("rxe1", line.message.split()[2]), "created", "state -> RTS", "cm ESTABLISHED")
    equal([client.poll(), server.poll()], [None, None])


@case
def one_failed_qp_cannot_push_out_another():
    first, noisy = create(), create()
    lab.testdev(f"event {first} {QP_FATAL}")
    for _ in range(3 * KEPT_QPS):
        lab.testdev(f"event {noisy} {QP_FATAL}")
    flood()
    equal(story("testdev0", first), [*SET_UP, "event QP_FATAL"])
    equal(story("testdev0", noisy), SET_UP + ["event QP_FATAL"] * 16)


@case
def qps_beyond_the_table_are_counted_and_still_keep_their_errors():
    qpns = [create() for _ in range(KEPT_QPS + 3)]
    lab.testdev(f"event {qpns[-1]} {QP_FATAL}")
    flood()
    holds(stats(), kept_qps=KEPT_QPS, unkept_qps=3)
    equal([story("testdev0", qpn) for qpn in (qpns[0], qpns[-1])], [SET_UP, ["event QP_FATAL"]])


@case
def a_qp_that_ends_unlogged_gives_up_its_place():
    qpn = lab.testdev("create")
    ring.switch("qp=0")
    lab.testdev(f"destroy {qpn}")
    flood()
    equal(rare(), [])


@case
def a_clear_forgets_what_is_kept():
    qpn = create()
    lab.testdev(f"event {create()} {QP_FATAL}")
    ring.clear()
    equal(lab.read(ring.RING), ring.EMPTY)
    lab.testdev(f"modify {qpn} err")
    flood()
    equal([line[1] for line in rare()], [f"testdev0 qp {qpn} state -> ERR"])


def asked(words):
    head, found = ring.query(words)
    return head, [line.message for line in ring.parse("\n".join(found))]


@case
def a_reader_gets_each_event_once_by_going_on_from_the_last():
    head, seen = asked("after=0")
    holds(head, format=1, origin_ns=0)
    for _ in range(3):
        churn(2)
        head, new = asked(f"after={head['until_ns']}")
        equal(len(new), 2 * (len(SET_UP) + 1))
        seen += new
    equal(seen, messages())
    equal(asked(f"after={head['until_ns']}")[1], [])
    holds(head, origin_ns=stats()["origin_ns"])


@case
def a_reader_gets_the_qps_that_it_names_and_the_ports():
    qpns = [create() for _ in range(4)]
    lab.testdev(f"port-event {PORT_ERR}")
    flood()
    lab.testdev(f"event {qpns[0]} {COMM_EST}")
    wanted = (f" qp {qpns[0]} ", f" qp {qpns[2]} ", f" qp {qpns[3]} ", " port 1 ")
    expected = [text for text in messages() if any(part in text for part in wanted)]
    equal(len(expected), 3 * len(SET_UP) + 2)
    equal(asked(f"qp={qpns[0]},{qpns[2]}-{qpns[3]}")[1], expected)


@case
def posts_and_completions_can_be_limited():
    defer(os.sched_setaffinity, 0, CPUS)
    os.sched_setaffinity(0, CPUS[:1])
    ring.switch("posts=1 completions=1")
    lab.fault("healthy")
    work = [text for text in messages() if " post " in text or " completion " in text]
    assert len(work) > 2 * len(CPUS), work
    equal(asked("work=0")[1], [text for text in messages() if text not in work])
    last = [text for text in asked("work=2")[1] if text in work]
    assert 2 <= len(last) <= 2 * len(CPUS) and last[-2:] == work[-2:], (last, work)


@case
def nanoseconds_are_the_same_times_with_more_digits():
    churn(4)
    exact = [ring.nanoseconds(line) for line in ring.query("ns=1")[1]]
    equal([divmod(ns // 1000, 10**6) for ns in exact], [line.time for line in lines()])
    # The analyser takes them from there.
    report = lab.rdmadiag("prf analyze --from created --to destroyed")
    total = sum(exact[4::5]) - sum(exact[::5])
    equal((report["skipped_lines"], round(report["pair"]["sum_us"] * 1000)), (0, total))


@case
def a_query_changes_nothing_and_a_wrong_one_is_refused():
    create()
    whole = lab.read(ring.RING)
    equal(lab.read(QUERY), "")
    equal(ring.query("\n")[1], whole.splitlines())
    for words in ("x", "after=", "after=-1", "qp=2-1", "qp=1,2,3,4,5,6,7", "ns=2", "work=a", "a=1"):
        fails(errno.EINVAL, lab.write, QUERY, words)
    fails(errno.E2BIG, lab.write, QUERY, "ns=1 " * 30)
    equal(lab.read(ring.RING), whole)


ktap.main(
    lab.network(),
    lab.loaded("ib_testdev"),
    lab.loaded("sdpprf", f"entries={ENTRIES} kept_qps={KEPT_QPS}"),
    before_each=ring.clear,
)
