# SPDX-License-Identifier: GPL-2.0
"""Time rdmadiag explain beside gunzip, on bundles from a real pair and on clusters of three sizes.

usage: explain.py RDMADIAG SAMPLES

In the first set, each host is alpha to the hosts after it, and bravo to as many before it. It has
all of the sample's records and events once for each of them, on a device of its own, and its own
clock. In the others, one host dies under a job.
"""

import io
import json
import os
import re
import resource
import subprocess
import sys
import tarfile
import tempfile
import time

from lib.cluster import bundles, score
from lib.cluster.world import plain

HOSTS, PEERS, RUNS = 100, 10, 5
SIZES = (250, 1000, 4000)
SNAPSHOTS, LIVE, RING = "proc/driver/ib_qpsnap", "rdmadiag/live_qps", "proc/net/sdpprf"
DEVICES, STATS = "rdmadiag/devices.json", "proc/net/sdpprf_stats"
TOOL, SAMPLES = sys.argv[1:]
PAIR = [f"{SAMPLES}/{name}.tar.gz" for name in ("alpha", "bravo")]


def unpack(path):
    with tarfile.open(path) as archive:
        return {m.name.split("/", 1)[1]: archive.extractfile(m).read().decode() for m in archive}


def number(text, key):
    return int(re.search(rf'{key}"?[=:] ?(\d+)', text)[1])


def moved(files, device, network, shift_ns, epoch_ns):
    """Return a sample's records, ring and device, with other names and on another clock."""

    def rename(text):
        return text.replace("rxe0", device).replace("192.0.2.", network)

    def retime(record):
        time_ns = number(record[0], "time_ns") + shift_ns
        return f"time_ns={time_ns} wall_ns={time_ns + epoch_ns}"

    def retime_event(stamp):
        return f"[{float(stamp[1]) + (origin_ns + shift_ns - 1) / 1e9:12.6f}]"

    parts, origin_ns = {}, number(files[STATS], "origin_ns")
    for path in (SNAPSHOTS, LIVE):
        text = rename("".join(re.findall(r"(?s)\nsnapshot id=.*?\nend\n", files[path])))
        text = re.sub(r"time_ns=\d+ wall_ns=\d+", retime, text)
        parts[path] = re.sub(r"(?<=created_ns=)\d+", lambda n: str(int(n[0]) + shift_ns), text)
    parts[RING] = re.sub(r"\[ *(\d+\.\d{6})\]", retime_event, rename(files[RING]))
    attributes = json.loads(files[DEVICES])["rxe0"]
    parts[DEVICES] = {device: {k: v for k, v in attributes.items() if "/gids/" not in k}}
    return parts


def make(folder, samples):
    manifests = [json.loads(files["manifest.json"]) for files in samples]
    skew_ns = int(explained(PAIR)["hosts"][1]["clock"]["ahead_ms"] * 1e6)
    epochs = [m["wall_ns"] - m["monotonic_ns"] for m in manifests]
    # On a host that is both, the two samples share one monotonic clock.
    shifts = [10**12, 10**12 + epochs[1] - skew_ns - epochs[0]]
    for host in range(HOSTS):
        epoch_ns, parts = epochs[0] + host * 7 * 10**9, []
        for peer in range(PEERS):
            for role, first in enumerate((host, (host - peer - 1) % HOSTS)):
                device, network = f"rxe{2 * peer + role}", f"10.{first}.{peer}."
                shift_ns = shifts[role] + (first * PEERS + peer) * 10**6
                parts.append(moved(samples[role], device, network, shift_ns, epoch_ns))
        now_ns = manifests[0]["monotonic_ns"] + shifts[0] + 2 * 10**9
        own = {"host": f"node{host}", "boot_id": str(host), "monotonic_ns": now_ns}
        files = samples[0] | {
            "manifest.json": json.dumps(manifests[0] | own | {"wall_ns": now_ns + epoch_ns}),
            SNAPSHOTS: "".join(part[SNAPSHOTS] for part in parts),
            LIVE: "".join(part[LIVE] for part in parts) + "peeked omitted=0\n",
            RING: "".join(part[RING] for part in parts),
            STATS: "lost=0 origin_ns=1\n",
            DEVICES: json.dumps({k: v for part in parts for k, v in part[DEVICES].items()}),
        }
        with tarfile.open(f"{folder}/{host}.tar.gz", "w:gz", compresslevel=6) as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"node{host}/{path}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        yield f"{folder}/{host}.tar.gz"


def run(command, status):
    """Return the wall time and the processor time of a command."""
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, code, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(code) == status
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime


def measure(name, paths):
    """Take the least of some runs. The two commands take turns, to share the host's load."""
    commands = {"explain": ([TOOL, "explain", *paths], 1), "gunzip": (["gzip", "-dc", *paths], 0)}
    runs = [[run(*command) for command in commands.values()] for _ in range(RUNS)]
    result = {"set": name, "bundles": len(paths), "packed_bytes": sum(map(os.path.getsize, paths))}
    for command, figures in zip(commands, zip(*runs, strict=True), strict=True):
        wall, processor = map(min, zip(*figures, strict=True))
        result[command] = {"wall_s": round(wall, 3), "cpu_s": round(processor, 3)}
    ours, theirs = result["explain"], result["gunzip"]
    print(
        f"{name:12} explain {ours['wall_s']:5.2f} s, {ours['cpu_s']:5.2f} s of CPU; "
        f"gunzip {theirs['wall_s']:5.2f} s, "
        f"{theirs['cpu_s']:5.2f} s of CPU; {ours['cpu_s'] / theirs['cpu_s']:.1f} times the CPU",
        flush=True,
    )
    return result


def explained(paths):
    command = [TOOL, "explain", "--json", *paths]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def of_the_pair(folder):
    paths = list(make(folder, [unpack(path) for path in PAIR]))
    result = measure("real pair", paths)
    # A child starts with the peak of its parent, which is small only now.
    result["peak_mib"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10

    # The time counts only if the answer is right: the sample's, a thousand times.
    def ordered(explanation):
        orders = (finding["order"] or {} for finding in explanation["findings"])
        return sum(order.get("certainty") == "certain" for order in orders)

    whole, one = explained(paths), explained(PAIR)
    assert ordered(whole) == ordered(one) * HOSTS * PEERS, (ordered(whole), ordered(one))
    for index, host in enumerate(whole["hosts"][1:], 1):
        assert host["clock"]["low_ms"] <= index * 7000 <= host["clock"]["high_ms"], host["clock"]
    return result


def of_a_job(folder, hosts):
    world = plain(hosts=hosts, fault="gone", skewed=0.1, missing=0.05)
    paths = bundles.write(world, folder, compress=True)
    assert score.outcome(world, explained(paths)["culprits"]) == "right"
    return measure(f"{hosts} hosts", paths)


def in_scratch(function, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        return function(folder, *arguments)


print(json.dumps([in_scratch(of_the_pair), *(in_scratch(of_a_job, hosts) for hosts in SIZES)]))
