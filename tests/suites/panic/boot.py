#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""One boot of a host with ramoops. It leaves what it saw in the current folder, and panics.

usage: boot.py first | second | kdump KERNEL
"""

import ctypes
import json
import os
import sys
import tarfile

from lib import lab, ring, snap
from lib.ktap import equal, holds

# vm.sh keeps the kernel off this memory. A record has room for what pstore keeps by default.
RAMOOPS = "mem_address=0x10000000 mem_size=0x100000 record_size=0x4000"
PSTORE = "/sys/fs/pstore"
# The system call on x86-64; and KEXEC_FILE_ON_CRASH with KEXEC_FILE_NO_INITRAMFS.
KEXEC_FILE_LOAD, CRASH_KERNEL_ALONE = 320, 2 | 4
FAULTS = (
    "bad-lkey dereg-lkey bad-bind dereg-rkey rkey-out-of-bounds read-no-access recv-too-small "
    "recv-bad-lkey mtu-larger misaligned-atomic bad-invalidate rnr peer-gone cq-overrun"
)


def panic(name, seen):
    lab.write(f"{name}.json", json.dumps(seen))
    os.sync()
    lab.write("/proc/sysrq-trigger", "c")


def first():
    lab.load("ib_qpsnap", "burst_gap_ms=600000")
    lab.load("sdpprf")
    # The first two failures of the burst stay, and the latest.
    seen = [lab.fault(name) for name in ("bad-rkey", "rnr", "bad-lkey")]
    panic("first", [seen[0], seen[2]])


def check_first():
    both, last = json.loads(lab.read("first.json"))
    lab.run(f"mount -t pstore pstore {PSTORE}")
    log = lab.read(f"{PSTORE}/dmesg-ramoops-0")
    lab.write("pstore.txt", log)
    # The kernel's own account has not been pushed out.
    assert "Kernel panic - not syncing" in log and "Call Trace" in log, log
    ours = [line for line in log.splitlines() if "] ib_qpsnap: " in line or "] sdpprf: " in line]
    size = sum(len(line) + 1 for line in ours)
    print(f"{len(ours)} lines, {size} bytes")
    assert size < 5120, size

    lab.run("unshare --mount sh -c 'mount -t tmpfs x /usr/sbin && rdmadiag report -o b.tar.gz'")
    with tarfile.open("b.tar.gz") as bundle:
        (name,) = [name for name in bundle.getnames() if "/rdmadiag/panics/" in name]
        kept = bundle.extractfile(name).read().decode()
    assert "Call Trace" not in kept and kept.count("snapshot id=") == 3, kept

    explained = lab.rdmadiag("explain b.tar.gz", status=1)
    equal(explained["findings"], lab.rdmadiag("explain", status=1)["findings"])
    refused, lkey = explained["findings"]
    holds(refused, device="rxe1", qpn=both["responder"]["qpn"], cause="rkey_unknown")
    holds(lkey, device="rxe0", qpn=last["requester"]["qpn"], cause="lkey_unknown")
    assert any("error LOC_PROT_ERR" in line["message"] for line in lkey["timeline"]), lkey
    (note,) = [note for host in explained["hosts"] for note in host["notes"] if "panicked" in note]
    assert "sysrq triggered crash" in note and "3 of its 4 failures" in note, note


def second():
    check_first()
    lab.load("ib_qpsnap", "panic_records=32")
    lab.load("sdpprf", "panic_events=64")
    for name in FAULTS.split():
        lab.fault(name)
    panic("second", {"records": snap.records(), "events": ring.messages()})


def kdump(kernel):
    lab.load("ib_qpsnap")
    lab.load("sdpprf")
    words = b"console=ttyS0 panic=-1 nr_cpus=1 reset_devices no_timer_check crash-kernel\0"
    numbers = (KEXEC_FILE_LOAD, os.open(kernel, os.O_RDONLY), -1, len(words))
    libc = ctypes.CDLL(None, use_errno=True)
    result = libc.syscall(*map(ctypes.c_long, numbers), words, ctypes.c_long(CRASH_KERNEL_ALONE))
    equal((result, ctypes.get_errno()), (0, 0))
    panic("kdump", lab.fault("bad-lkey"))


lab.load("ramoops", RAMOOPS)
{"first": first, "second": second, "kdump": kdump}[sys.argv[1]](*sys.argv[2:])
