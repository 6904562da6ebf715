#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""What all four modules at their defaults cost with ten times the usual QPs and devices.

usage: scale.py memory, or scale.py all JSON MLX5-JSON

JSON is what the first printed with more CPUs, and MLX5-JSON what mlx5_cost.py did.
"""

import contextlib
import glob
import json
import os
import subprocess
import sys
import time

from lib import cost, lab, snap, uverbs

QPS = (1000, 10000)
DEVICES = (3, 32)
PAGE = os.sysconf("SC_PAGE_SIZE")


def instructions(function, *arguments):
    """Return what every task but this one runs during a call."""
    start = cost.busy() - time.process_time_ns()
    function(*arguments)
    return cost.busy() - time.process_time_ns() - start


def memory():
    """Return the bytes in use from kmalloc, vmalloc and the per-CPU allocator."""
    # What is freed after a grace period, or lies in a CPU's cache, would count as in use.
    time.sleep(0.5)
    for path in glob.glob("/sys/kernel/slab/kmalloc-*/shrink"):
        lab.write(path, "1")
    lab.write("/proc/sys/vm/stat_refresh", "1")
    caches = [line.split() for line in lab.read("/proc/slabinfo").splitlines()[2:]]
    lines = map(str.split, lab.read("/proc/meminfo").splitlines())
    totals = {words[0]: int(words[1]) * 1024 for words in lines}
    small = sum(int(c[1]) * int(c[3]) for c in caches if c[0].startswith("kmalloc-"))
    large = totals["Slab:"] - sum(int(c[14]) * int(c[5]) * PAGE for c in caches)
    return small + large + totals["VmallocUsed:"] + totals["Percpu:"]


def load_all():
    for module in cost.MODULES:
        lab.load(module)


def take_all(expected):
    lab.run("rdmadiag snap take --all")
    assert int(lab.fields(lab.read(snap.FILE).split("\n")[0])["last_id"]) >= expected


def late_load(qps):
    """Load the modules beside what exists, and unload them again."""
    before = memory()
    figures = {"load": instructions(load_all), "bytes": memory() - before}
    figures["take_all"] = instructions(take_all, qps)
    for module in cost.MODULES:
        lab.unload(module)
    return figures


@contextlib.contextmanager
def rxe_devices(count):
    """Yield the instructions that it took to add them."""
    numbers = range(count)
    links = (
        f"link add many{n} up type dummy\naddress add 198.51.100.{n + 1} dev many{n}\n"
        for n in numbers
    )
    lab.run("ip -batch -", input="".join(links))
    adds = "".join(f"link add rxe{n} type rxe netdev many{n}\n" for n in numbers)
    yield instructions(lambda: lab.run("rdma -b -", input=adds))
    lab.run("rdma -b -", input="".join(f"link delete rxe{n}\n" for n in numbers))
    lab.run("ip -batch -", input="".join(f"link delete many{n}\n" for n in numbers))


@contextlib.contextmanager
def queue_pairs(driver, count):
    """Yield a function that takes a step of scale_qps, and returns its instructions for each QP."""
    with rxe_devices(1) if driver == "rxe" else lab.loaded("ib_testdev"):
        device = "rxe0" if driver == "rxe" else uverbs.device_node("testdev0")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(["scale_qps", device, str(count)], **pipes) as process:

            def step(name):
                process.stdin.write(f"{name}\n".encode())
                assert process.stdout.readline(), f"scale_qps could not {name}"

            assert process.stdout.readline(), "scale_qps did not start"
            yield lambda name: round(instructions(step, name) / max(count, 1))


def life(driver, count, modules):
    """Return the instructions for each QP at each step; without modules, also a late load's."""
    with cost.loaded(modules), queue_pairs(driver, count) as step:
        steps = {name: step(name) for name in ("create", "connect")}
        late = None if modules else late_load(count)
        steps["destroy"] = step("destroy")
        if driver == "ib_testdev":
            for name in ("create", "connect", "disconnect"):
                step(name)
            steps["destroy after ERR"] = step("destroy")
        if modules:
            assert not snap.count(), "a healthy QP was recorded"
            assert not any(device["unchecked"] for device in lab.rdmadiag("snap status")["devices"])
    return steps, late


def many_qps(driver):
    with queue_pairs(driver, 0):
        results = {0: {"late": late_load(0)}}
    for count in QPS:
        without, late = life(driver, count, ())
        with_us, _ = life(driver, count, cost.MODULES)
        results[count] = {"without": without, "with": with_us, "late": late}
        for name, base in without.items():
            compare(f"{driver}, {count} QPs: {name}", base, with_us[name])
    return results


def many_devices():
    results = {}
    for count in DEVICES:
        with rxe_devices(count) as without:
            late = late_load(count)
        with cost.loaded(cost.MODULES), rxe_devices(count) as with_us:
            without, with_us = without // count, with_us // count
        results[count] = {"without": {"add": without}, "with": {"add": with_us}, "late": late}
        compare(f"rxe, {count} devices: add", without, with_us)
    return results


def bytes_by_module():
    """Return what each module takes with few devices and with many."""
    results = {module: [] for module in cost.MODULES}
    for count in DEVICES:
        with rxe_devices(count), contextlib.ExitStack() as stack:
            before = memory()
            for module, figures in results.items():
                stack.enter_context(lab.loaded(module))
                figures.append(memory() - before)
                before += figures[-1]
    return results


def compare(name, without, with_us):
    print(f"{name:42} {without:10} {with_us:10} {with_us / without - 1:+8.1%}", flush=True)


def report_late(results):
    print(f"\n{'Loaded late':26} {'load':>13} {'take --all':>13} {'bytes':>11}")
    for name, counts in results.items():
        for count, figures in counts.items():
            late = figures["late"]
            print(f"{name:19} {count:6} {late['load']:13} {late['take_all']:13} {late['bytes']:11}")


def report_memory(narrow, wide):
    """Work out each module's bytes for a device and a CPU, from 1 CPU and from more."""
    results, devices, cpus = {}, DEVICES[1] - DEVICES[0], wide["cpus"] - 1
    print(f"\n{'Bytes':12} {'3 devices':>10} {'a device':>10} {'a CPU':>10}")
    for module, (few, many) in narrow.items():
        results[module] = {
            "three_devices": few,
            "per_device": (many - few) // devices,
            "per_cpu": (wide["bytes"][module][0] - few) // cpus,
            "per_cpu_with_many_devices": (wide["bytes"][module][1] - many) // cpus,
        }
        print(f"{module:12}", *(f"{figure:10}" for figure in results[module].values()))
    return results


def main():
    lab.network_down()
    lab.load("dummy")
    # The first load and the first run of the tool read their files from the host.
    with cost.loaded(cost.MODULES):
        take_all(0)
    narrow = bytes_by_module()
    if sys.argv[1] == "memory":
        return {"cpus": os.cpu_count(), "bytes": narrow}

    print(f"{'Instructions for each':42} {'without':>10} {'with':>10}")
    results = {f"{driver} QPs": many_qps(driver) for driver in ("rxe", "ib_testdev")}
    results["rxe devices"] = many_devices()
    report_late(results)
    sizes = report_memory(narrow, json.loads(sys.argv[2]))
    return {"benchmark": "scale", **results, "bytes": sizes, "mlx5 QPs": json.loads(sys.argv[3])}


print(json.dumps(main()))
