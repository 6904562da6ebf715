#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""ib_madstat and "rdmadiag mad", against known numbers of MADs and against bpftrace."""

import collections
import contextlib
import errno
import json
import os
import signal
import threading

from lib import ktap, lab, mad
from lib.ktap import case, defer, equal, fails, holds, wait_for
from lib.umad import Umad

FILE = "/proc/driver/ib_madstat"
KEYS = ("umad_reads", "umad_writes", "received", "sent", "timeouts")
CONGESTION, CM, VENDOR, PING = 0x21, 0x07, 0x0A, 0x32
# This one has no counters for each CPU.
RARE = 0xC8
NOBODY = 65534


def reset():
    lab.write(FILE, "reset\n")


def counts(options=""):
    """Return every count that is not zero, by device, class and key."""
    rows = lab.rdmadiag(f"mad {options}")
    assert all(row["port"] == 1 for row in rows), rows
    return {(r["device"], r["class"], key): r[key] for r in rows for key in KEYS if r[key]}


def on(device, mad_class, **expected):
    return collections.Counter({(device, mad_class, key): n for key, n in expected.items()})


def exchanged(mad_class, n):
    client = on("rxe0", mad_class, umad_reads=n, umad_writes=n, received=n, sent=n)
    return client + on("rxe1", mad_class, received=n, sent=n)


def timed_out(mad_class, n, tries=1):
    client = on("rxe0", mad_class, umad_reads=n, umad_writes=n, sent=n * tries, timeouts=n)
    return client + on("rxe1", mad_class, received=n * tries)


def expect(expected):
    """Wait for MADs that are still under way, and check that nothing was missed."""
    with contextlib.suppress(AssertionError):
        wait_for(lambda: counts() == expected)
    equal(counts(), dict(expected))
    holds(lab.rdmadiag("mad --status"), missed=0, unplaced=0, core=True, timeouts=True)


def fork(function, name=None, cpu=None):
    """Run a function in a child process, and return its ID."""
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            if name:
                lab.write("/proc/self/comm", name)
            if cpu is not None:
                os.sched_setaffinity(0, {cpu})
            function()
            status = 0
        finally:
            os._exit(status)
    return pid


def join(*pids):
    equal([os.waitpid(pid, 0)[1] for pid in pids], [0] * len(pids))


def exchange(mad_class, count):
    with Umad() as umad:
        umad.exchange(mad_class, count)


@case
def requests_responses_retries_and_timeouts_are_exact():
    with Umad() as umad:
        umad.exchange(CONGESTION, 25)
        umad.time_out(VENDOR, 7, retries=2)
        # Closing the file cancels this one, which is no timeout.
        umad.write(RARE, timeout_ms=600_000)
    cancelled = on("rxe0", RARE, umad_writes=1, sent=1) + on("rxe1", RARE, received=1)
    expect(exchanged(CONGESTION, 25) + timed_out(VENDOR, 7, tries=3) + cancelled)

    equal(
        counts("--device rxe1 --class congestion"),
        dict(on("rxe1", CONGESTION, received=25, sent=25)),
    )
    rows = [line.split() for line in lab.run("rdmadiag mad --class 0x0a").splitlines()]
    equal(rows[1], ["rxe0", "1", "0x0a", "vendor", "7", "7", "0", "21", "7"])
    equal(lab.rdmadiag("mad --reset"), {"reset": True})
    equal((lab.rdmadiag("mad"), lab.rdmadiag("mad --top")), ([], []))


@case
def all_256_classes_are_counted_and_shown_as_ibumad_does():
    expected = collections.Counter()
    with Umad() as umad:
        for mad_class in range(256):
            umad.write(mad_class, timeout_ms=20)
            expected += timed_out(mad_class, 1)
        equal(sorted(umad.read() for _ in range(256)), [(errno.ETIMEDOUT, n) for n in range(256)])
        umad.write(0xFF)
    expected += on("rxe0", 0xFF, umad_writes=1, sent=1) + on("rxe1", 0xFF, received=1)
    # rxe answers a performance MAD that is no Get with one that is all zeros.
    expected += on("rxe1", 0, sent=1)
    # The core discards a subnet management packet that is not for QP0.
    del expected["rxe1", 0x01, "received"], expected["rxe1", 0x81, "received"]
    expect(expected)
    rows = "".join(f"0x{mad_class:02x} : 1\n" for mad_class in range(255))
    text = f"Read 'Class : count'\n{rows}0xff : 1\nWrite 'Class : count'\n{rows}0xff : 2\n"
    equal(lab.run("rdmadiag mad --ibumad"), text)


@case
def writers_on_every_cpu_lose_no_count():
    cpus = sorted(os.sched_getaffinity(0))[:4]
    assert len(cpus) > 1
    work = [(cpu, mad_class) for cpu in cpus for mad_class in (CONGESTION, RARE)]
    join(*[fork(lambda c=c: exchange(c, 100), cpu=cpu) for cpu, c in work])
    expect(exchanged(CONGESTION, 100 * len(cpus)) + exchanged(RARE, 100 * len(cpus)))


@case
def kernel_agents_are_counted():
    with lab.loaded("ib_pingd"):
        holds(lab.rdmadiag("ping -c 3 192.0.2.2"), received=3)
    # The tool has a QP of its own, so its end does not pass the core.
    expect(on("rxe1", PING, received=3, sent=3))

    reset()
    lab.rping(7471)

    def balanced():
        seen = counts("--class cm")
        ways = [("rxe0", "rxe1"), ("rxe1", "rxe0")]
        return all(seen[a, CM, "sent"] == seen[b, CM, "received"] for a, b in ways) and seen

    # REQ, RTU and DREQ one way; REP and DREP the other. Both ends may disconnect.
    seen = wait_for(balanced)
    assert seen["rxe0", CM, "sent"] >= 3 and seen["rxe1", CM, "sent"] >= 2, seen
    equal({key for _, _, key in seen}, {"sent", "received"})


def overflow_send_queue(mad_class, count):
    """Write while no completion can be handled, so that MADs wait for room on the send queue."""
    mask = "/sys/devices/virtual/workqueue/cpumask"
    before = lab.read(mask)

    def write():
        with Umad() as umad:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
            for _ in range(count):
                umad.write(mad_class)

    lab.write(mask, "1")
    try:
        join(fork(write, cpu=0))
    finally:
        lab.write(mask, before)


TRACEPOINTS = {
    "ib_umad:ib_umad_read_recv": "umad_reads",
    "ib_umad:ib_umad_read_send": "umad_reads",
    "ib_umad:ib_umad_write": "umad_writes",
    "ib_mad:ib_mad_recv_done_handler": "received",
    "ib_mad:ib_mad_ib_send_mad": "sent",
    "ib_mad:ib_mad_send_done_resend": "sent",
}


@case
def bpftrace_sees_the_same():
    action = "{ @%s[args.dev_index, args.port_num, args.mgmt_class] = count(); }"
    script = "".join(f"tracepoint:{t} {action % t.split(':')[1]}\n" for t in TRACEPOINTS)
    # BEGIN would run before the others are attached.
    script += 'interval:ms:200 /!@told/ { @told = 1; printf("ready"); }'
    tracer = lab.start(f"bpftrace -f json -B line -e '{script}'")
    assert any("ready" in line for line in tracer.stdout), tracer.stderr.read()

    with Umad() as umad:
        umad.exchange(CONGESTION, 40)
        umad.time_out(RARE, 9, retries=1)
    overflow_send_queue(VENDOR, 300)
    lab.rping(7472)
    for _ in range(11):
        mad.send(mad.ping(1))
    wait_for(settled)

    tracer.send_signal(signal.SIGINT)
    maps = {}
    for line in filter(str.strip, tracer.stdout):
        maps |= json.loads(line)["data"]
    names = {d["ifindex"]: d["ifname"] for d in json.loads(lab.run("rdma -j dev"))}
    traced = collections.Counter()
    for tracepoint, key in TRACEPOINTS.items():
        # Each of them must have fired.
        for place, count in maps["@" + tracepoint.split(":")[1]].items():
            index, port, mad_class = map(int, place.split(","))
            equal(port, 1)
            traced[names[index], mad_class, key] += count
    ktap.note(f"bpftrace saw {traced.total()} events")
    expect(traced + on("rxe0", RARE, timeouts=9))


def settled():
    seen = counts()
    done = seen.get(("rxe1", PING, "sent")) == 11 and seen.get(("rxe0", VENDOR, "sent")) == 300
    return done and seen == counts()


@case
def the_busiest_writers_outlast_a_crowd():
    def write(count):
        for _ in range(count):
            umad.write(VENDOR)

    def in_two_threads():
        thread = threading.Thread(target=write, args=(30,))
        thread.start()
        write(20)
        thread.join()

    odd_name = 'a "b"\x1b[2J'
    with Umad() as umad:
        join(early := fork(in_two_threads, odd_name))
        for _ in range(140):
            join(fork(lambda: write(1), "crowd"))
        join(late := fork(lambda: write(60), "late"))

    top = lab.rdmadiag("mad --top 1000")
    equal(len(top), 128)
    holds(top[0], pid=late, comm="late", writes=60, uncounted=1, **{"class": VENDOR})
    holds(top[1], pid=early, comm=odd_name, writes=50, uncounted=0)
    holds(lab.rdmadiag("mad --status"), evicted=142 - 128)
    by_name = [(w["comm"], w["writes"]) for w in lab.rdmadiag("mad --top --by-name")]
    equal(by_name, [("crowd", 140), ("late", 60), (odd_name, 50)])
    text = lab.run("rdmadiag mad --top 2")
    assert "60..61" in text and "\x1b" not in text + lab.read(FILE), text


@case
def watch_gives_rates():
    watcher = lab.start("rdmadiag mad --json --watch 0.2 --device rxe0")
    equal(json.loads(watcher.stdout.readline()), [])
    exchange(CONGESTION, 30)
    previous, rates = 0, []
    while previous < 30 or rates[-1] != 0:
        for row in json.loads(watcher.stdout.readline()):
            rates.append(row["per_second"]["umad_writes"])
            # An interval is never shorter than was asked for.
            assert rates[-1] <= (row["umad_writes"] - previous) / 0.2, (row, previous)
            assert (rates[-1] > 0) == (row["umad_writes"] > previous), (row, previous)
            previous = row["umad_writes"]
    text = lab.run("rdmadiag mad --watch 100ms --count 2")
    equal(text.count("UMAD_WRITES/s"), 2)


@case
def ib_umad_comes_and_goes():
    lab.unload("ib_umad")
    defer(lab.load, "ib_umad")
    with lab.reloaded("ib_madstat", ""):
        for times in (1, 2):
            holds(lab.rdmadiag("mad --status"), umad=False)
            with lab.loaded("ib_umad"):
                holds(lab.rdmadiag("mad --status"), umad=True)
                exchange(CONGESTION, 4)
            expect(exchanged(CONGESTION, 4 * times))


@contextlib.contextmanager
def third_device():
    lab.run("ip link add madnet type dummy")
    try:
        lab.run("ip address add 2001:db8:1::1/64 dev madnet nodad")
        lab.run("ip link set madnet up")
        lab.run("rdma link add rxe9 type rxe netdev madnet")
        yield Umad("rxe9", "2001:db8:1::1", "2001:db8:1::1")
    finally:
        lab.run("ip link delete madnet")


def devices():
    return sorted(port["device"] for port in lab.rdmadiag("mad --status")["ports"])


@case
def devices_come_are_renamed_and_go():
    with third_device() as umad, umad:
        umad.write(CONGESTION)
        lab.run(["rdma", "dev", "set", "rxe9", "name", 'r"9'])
        expect(on('r"9', CONGESTION, umad_writes=1, sent=1, received=1))
        lab.run(["rdma", "link", "delete", 'r"9'])
        equal(devices(), ["rxe0", "rxe1"])
        # The file has outlived its device.
        fails(errno.EIO, umad.write, CONGESTION)
    holds(lab.rdmadiag("mad --status"), unplaced=1)
    equal(counts(), {})


@case
def ports_past_the_limit_are_told_of():
    with lab.reloaded("ib_madstat", "max_ports=2"), third_device() as umad, umad:
        umad.write(CONGESTION)
        equal(devices(), ["rxe0", "rxe1"])
        wait_for(lambda: "3 events are left out" in lab.attempt("rdmadiag mad").stderr)


@case
def the_module_unloads_under_traffic_and_readers():
    def traffic():
        with Umad() as umad:
            for _ in range(5000):
                umad.exchange(CONGESTION, 3)
                umad.time_out(RARE, 1)

    pid = fork(traffic)
    defer(os.waitpid, pid, 0)
    defer(os.kill, pid, signal.SIGKILL)
    for _ in range(3):
        wait_for(lambda: "class=200" in lab.read(FILE))
        with open(FILE, "rb", buffering=0) as reader:
            reader.read(10)
            lab.unload("ib_madstat")
        result = lab.attempt("rdmadiag mad")
        lab.load("ib_madstat")
        assert result.returncode == 2 and "modprobe ib_madstat" in result.stderr, result


@case
def wrong_use_is_refused():
    equal(os.stat(FILE).st_mode & 0o777, 0o600)
    for options, user, message in (
        ("", NOBODY, "sudo"),
        ("--reset", NOBODY, "sudo"),
        ("--device rxe7", 0, "no such port"),
        ("--device rxe0 --port 2", 0, "no such port"),
        ("--reset --device rxe0", 0, "cannot be used with"),
    ):
        result = lab.attempt(f"rdmadiag mad {options}", user=user)
        assert result.returncode == 2 and message in result.stderr, result
    exchange(CONGESTION, 1)
    assert "Invalid argument" in lab.attempt(f"tee {FILE}", input="resets").stderr
    expect(exchanged(CONGESTION, 1))


ktap.main(lab.network(), lab.loaded("ib_madstat"), before_each=reset)
