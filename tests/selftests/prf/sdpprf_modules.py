#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Messages from other modules: prf!(), sdp_prf() and the samples."""

import collections
import errno
import os
import re
import threading
import time

from lib import ktap, lab, ring
from lib.ktap import case, cases, defer, equal, holds, wait_for
from lib.ring import CPUS, RING, SEQUENCE_BITS, STORM_SOURCES, lines, messages, stats

RUN = "/sys/module/prf_test/parameters/run"
DIGITS = "0123456789" * 30
STORM = re.compile(r"storm (\d+) (\d*) ([0-9a-f]+)")


def command(text):
    """Give prf_test a command (see ring/test.c) and return its result."""
    with open(RUN, "wb") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return int(lab.read(RUN))


def reload_ring(parameters):
    """Give sdpprf these parameters until the case ends."""
    lab.need_module("sdpprf")

    def reload(words):
        lab.unload("prf_test")
        lab.unload("sdpprf")
        lab.load("sdpprf", words)
        lab.load("prf_test")

    defer(reload, "")
    reload(parameters)


def pin(cpu):
    defer(os.sched_setaffinity, 0, CPUS)
    os.sched_setaffinity(0, [cpu])


@case
def formats_print_as_printf_and_format_args_do():
    # The second time, every site is known.
    for _ in range(2):
        ring.clear()
        command("formats")
        seen = messages()
        equal(len(seen), 2 * 40)
        equal(seen[0::2], seen[1::2])
    equal(seen[0], "plain, 100% {braces}")
    assert "post_send mid = SDP_MID_DATA, bufs = 3" in seen and "[(null)] [(efault)]" in seen
    equal(max(map(len, seen)), 255)
    equal(
        {line.function for line in lines()},
        {"formats", "literals", "inlined", "prf_test_formats", "generic"},
    )
    equal({line.pid for line in lines()}, {os.getpid()})


@case
def pointers_print_as_tokens():
    # The kernel hashes no pointer until its random generator is ready, which this waits for.
    os.getrandom(1)
    command("pointers")
    plain, revealing, at_once, rust = lines()
    token = plain.handle
    assert 0 < int(token, 16) < 2**32, plain
    equal({line.handle for line in lines()}, {token})
    equal([plain.message, revealing.message, rust.message], [token, f"{token} {token}", token])
    assert re.fullmatch(r"0{8}[0-9a-f]{8} 0", at_once.message), at_once
    equal((rust.ports, rust.function), ((1, 2), "prf_test_pointer"))


@case
def a_socket_gives_its_ports():
    # A site's first message takes another way than its later ones.
    equal([command("socket"), command("socket")], [1, 1])
    seen = [(line.message, line.ports) for line in lines()]
    equal(seen, [("unbound", (0, 0)), ("connected", (65535, 5001))] * 2)
    equal(lines()[1].handle, lines()[3].handle)


@cases(
    {
        "forged line": (
            b"x\n0     : [    0.000000] Created\r\x1b[2J\xff\n",
            r"x\x0a0     : [    0.000000] Created\x0d\x1b[2J\xff",
        ),
        "fits a record": (b"a" * 31, "a" * 31),
        "needs a long one": (b"a" * 32, "a" * 32),
        "longest": (b"b" * 254 + b"c", "b" * 254 + "c"),
        "too long": (b"\x01" * 1000, r"\x01" * 255),
    }
)
def text(_, raw, shown):
    command(b"text " + raw)
    equal(messages(), [shown, shown])


@case
def messages_outlive_their_module():
    with lab.loaded("sdp_hello", "name=ring"):
        pass
    hello, goodbye = lines()
    equal((hello.message, hello.function), ("hello ring, a name of 4 bytes", "hello_init"))
    equal((goodbye.message, goodbye.function), ("goodbye ring", "hello_exit"))

    command("formats")
    before, sites = lab.read(RING), ring.counters().keys()
    with lab.reloaded("prf_test", ""):
        equal(lab.read(RING), before)
        command("formats")
    # A module that comes back finds its sites again.
    equal(ring.counters().keys(), sites)


@case
def times_are_those_of_the_monotonic_clock():
    # However wrong the CPU's counter, the ring follows it for no longer than this.
    slack = 1 << 17
    for _ in range(5):
        before = time.monotonic_ns()
        command("fill 300")
        after = time.monotonic_ns()
        head, found = ring.query(f"ns=1 after={max(before - slack, 0)}")
        times = [head["origin_ns"] + ring.nanoseconds(line) for line in found[-300:]]
        assert len(times) == 300 and before - slack <= times[0] < times[-1] <= after + slack


@case
def the_group_switches():
    ring.switch("modules=0")
    command("formats")
    equal(messages(), [])
    # The argument is what counts the messages.
    equal(command("fill 5"), 0)
    ring.switch("modules=1")
    equal(command("fill 5"), 5)
    equal(sum(count for site, count in ring.counters().items() if site.startswith("run:")), 5)


@case
def sites_are_limited():
    reload_ring("")
    command("sites 2500")
    seen = collections.Counter(line.function for line in lines())
    assert 1900 < seen["caller"] <= 2048 and seen.total() == 2500, seen
    holds(ring.counters(), unknown_site=seen["unknown_site"])


@case
def each_cpu_keeps_65536():
    holds(stats(), entries=65536, long_entries=16384)
    pin(CPUS[0])
    command("fill 65540")
    holds(stats(), logged=65540, lost=4)
    first = ring.parse(lab.run(f"head -n 1 {RING}"))[0]
    equal((first.index, first.message), (4, "fill 4"))
    holds(ring.counters(), overwritten=4)
    ring.clear()
    holds(ring.counters(), overwritten=4)


@case
def long_messages_that_are_gone_are_counted():
    reload_ring("entries=64 long_entries=4")
    pin(CPUS[0])
    command("fill 1")
    for letter in "abcd":
        command("text " + letter * 100)
    equal([text[:6] for text in messages()], ["fill 0", *(letter * 6 for letter in "ccdd")])
    holds(stats(), logged=9, lost=4)


@case
def cpu_hotplug_loses_nothing():
    online = f"/sys/devices/system/cpu/cpu{CPUS[-1]}/online"
    pin(CPUS[-1])
    command("fill 100")
    defer(lab.write, online, "1")
    lab.write(online, "0")
    command("fill 10")
    expected = [f"fill {n}" for count in (100, 10) for n in range(count)]
    equal(messages(), expected)

    # A CPU that was off when the module was loaded has its ring too.
    reload_ring("")
    lab.write(online, "1")
    pin(CPUS[-1])
    command("fill 3")
    equal(messages(), expected[:3])


def storm_sources(listing):
    """Check that no message is torn, repeated or reordered; return each source's numbers."""
    sources = collections.defaultdict(list)
    handles = {}
    for line in listing:
        match = STORM.fullmatch(line.message)
        assert match, line
        number = int(match[1])
        source, sequence = divmod(number, 1 << SEQUENCE_BITS)
        length = (number >> 2) % 200 if number & 2 else 0
        equal(match[2], DIGITS[300 - length :])
        equal(int(match[3], 16), number * 0x9E3779B97F4A7C15 % 2**64)
        equal(line.handle, handles.setdefault(source, line.handle))
        equal(line.function, ("storm_message", "prf_test_storm")[number & 1])
        assert not sources[source] or sequence > sources[source][-1], line
        sources[source].append(sequence)
    return sources


@case
def storm_keeps_all_that_fits():
    # The sites are new, so contexts race to register them.
    reload_ring("")
    written = command("storm 500")
    equal(storm_sources(lines()), {source: list(range(500)) for source in STORM_SOURCES})
    holds(stats(), logged=written, lost=0)


@cases({"tiny": (2, 2), "small": (128, 16)})
def storm_during_reads(_, entries, long_entries):
    reload_ring(f"entries={entries} long_entries={long_entries}")
    written, texts = [], []
    thread = threading.Thread(target=lambda: written.append(command("storm 10000")))
    thread.start()
    defer(thread.join)
    wait_for(lambda: stats()["logged"])
    while thread.is_alive() and len(texts) < 60:
        texts.append(lab.read(RING))
    thread.join()

    assert len(set(texts)) >= 2
    for listing in texts:
        storm_sources(ring.parse(listing))
    kept = lines()
    storm_sources(kept)
    ktap.note(f"written={written} kept={len(kept)}, {len(set(texts))} listings meanwhile")
    equal(written, [10000 * len(STORM_SOURCES)])
    holds(stats(), logged=written[0], lost=written[0] - len(kept))
    equal(kept[0].index, written[0] - len(kept))


@case
def the_stream_sample_is_analysed():
    ring.switch("posts=1 completions=1")
    with lab.loaded("sdp_stream", "messages=40 size=3000 credits=4"):
        wait_for(lambda: "stream" in lab.read(RING))
    listing = lines()
    said = collections.Counter(line.message for line in listing)
    assert said["streamed 40 messages"], said
    data = "post_send mid = SDP_MID_DATA, len = 3000"
    equal((said["Created"], said[data], said["credit stall after 4 messages"]), (40, 40, 1))
    sender = next(line.ports for line in listing if line.message == data)
    ends = collections.Counter((line.ports, line.message) for line in listing)
    equal(ends[sender, "tx completion, SUCCESS"], 40)
    equal(ends[sender[::-1], "rx completion, SUCCESS"], 40)
    # The ports are the QPs' numbers, and the probes saw the same traffic from below.
    equal(said[f"rxe0 qp {sender[0]} post SEND 3000 bytes"], 40)
    equal(said[f"rxe0 qp {sender[1]} completion RECV SUCCESS 3000 bytes"], 40)

    report = lab.rdmadiag("prf analyze")
    holds(report, skipped_lines=0)
    counts = [
        report[name]["count"] for name in ("send_to_posted", "send_interval", "post_interval")
    ]
    equal(counts, [40, 39, 39])
    assert report["socket_latency"]["count"] >= 40 and report["qp_send_latency"]["count"] >= 40


@case
def the_stream_sample_unloads_while_it_runs():
    with lab.loaded("sdp_stream", "messages=10000000"):
        wait_for(lambda: ring.counters()["qp_modified"] == 6)
    assert f"the stream ended with error -{errno.EINTR}" in lab.read(RING)
    holds(ring.counters(), qp_created=2, qp_destroyed=2)


ktap.main(
    lab.network(),
    lab.loaded("ib_testdev"),
    lab.loaded("sdpprf"),
    lab.loaded("prf_test"),
    before_each=ring.reset,
)
