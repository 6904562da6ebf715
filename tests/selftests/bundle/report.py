#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""rdmadiag report and the sos plugin; and explain, where both ends are on one host.

A report takes seconds under emulation, so each is made once and several cases look at it.
"""

import functools
import glob
import gzip
import io
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile

from lib import ktap, lab, snap
from lib.ktap import case, defer, equal, holds, wait_for

FOLDER = tempfile.TemporaryDirectory()
SAVED = "/var/lib/rdmadiag"
COUNTERS = "/sys/class/infiniband/rxe0/ports/1/hw_counters"
OURS = "sos_commands/rdmadiag"
# How ib_testdev's raw contexts begin.
CONTEXTS = [b"QPCTX".hex(), b"CQCTX".hex()]
LOGGED_KEY = "0x5ec4e7aa"
QP_FATAL = 1
# The first case makes the report that four others use, and sos runs a report too.
ktap.CASE_SECONDS = 600


class Bundle:
    def __init__(self, data):
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            self.files = {
                member.name.split("/", 1)[1]: archive.extractfile(member).read().decode("latin-1")
                for member in archive
                if member.isfile()
            }
        self.manifest = json.loads(self.files.get("manifest.json", "{}"))
        self.items = {item["source"]: item for item in self.manifest.get("items", [])}

    @classmethod
    def at(cls, path):
        with open(path, "rb") as file:
            return cls(file.read())

    def holding(self, words):
        """Return the names of the files that hold any of the words."""
        pattern = re.compile("|".join(words))
        return {name for name, text in self.files.items() if pattern.search(text)}


def put(path, data):
    """Make a file, until the case ends."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "xb") as file:
        file.write(data)
    defer(os.unlink, path)


def cover(path, source):
    lab.run(["mount", "--bind", source, path])
    defer(lab.run, ["umount", "--lazy", path])


def plant_keys():
    """Put keys in every place that has them, and return a pattern for each."""
    lab.hold("idle")
    qpn = lab.testdev("create")
    defer(lab.testdev, f"destroy {qpn}")
    defer(lab.testdev, f"destroy {lab.testdev('create')}")
    lab.testdev(f"event {qpn} {QP_FATAL}")
    lab.write("/dev/kmsg", f"siw: fastreg: STag {LOGGED_KEY} unknown\n")
    record = json.dumps(wait_for(lambda: lab.rdmadiag("snap list --device testdev0"))[-1])
    put(f"{SAVED}/test.jsonl", f"{record}\n".encode())
    put(f"{SAVED}/test.jsonl.1.gz", gzip.compress(f"{record}\n".encode()))
    rkeys = re.findall(r"rkey (0x\w+)", lab.run("rdma resource show mr"))
    assert rkeys
    return [*CONTEXTS, LOGGED_KEY, *(rf"key\W+{key}\b" for key in rkeys)]


@functools.cache
def of_a_busy_host():
    """Return a report of a host with failures, its explanation, and what was seen around it."""
    lab.write("/proc/net/sdpprf", "clear")
    seen = {name: lab.fault(name) for name in ("peer-gone", "mtu-larger")}
    seen["siw"] = lab.fault(f"--siw {lab.SIW_ADDRESS} recv-too-small")
    hanging, seen["hang"] = lab.hold("retry-hang")
    seen["keys"] = plant_keys()
    put("/etc/ofed/opensm.conf", b"sm_key 0x0123456789abcdef\nsm_priority 3\n")
    put("/var/log/opensm.log", b"SUBNET UP\n")
    lab.run("rdmadiag snap take testdev0 1")

    path = f"{FOLDER.name}/busy.tar.gz"
    seen["before"] = lab.read(snap.FILE)
    # ibstatus is a script, which starts a program for each value that it prints.
    patience = f"--timeout {30 * ktap.PATIENCE}"
    seen["summary"] = json.loads(lab.run(f"rdmadiag report --json {patience} -o {path}", umask=0))
    seen["after"] = lab.read(snap.FILE)
    seen["mode"] = os.stat(path).st_mode
    lab.release(hanging)
    seen["later"] = lab.rdmadiag("snap list")

    os.chmod(FOLDER.name, 0o755)
    os.chmod(path, 0o644)
    explained = lab.run(f"rdmadiag explain --json {path}", 1, user="nobody", cwd="/")
    return Bundle.at(path), json.loads(explained), seen


@case
def file_is_private_and_matches_its_manifest():
    bundle, _, seen = of_a_busy_host()
    equal(seen["mode"], 0o100600)
    equal(glob.glob(f"{FOLDER.name}/.*"), [])
    holds(bundle.manifest, format="rdmadiag-bundle", version=1, keys_masked=True)
    holds(bundle.manifest, host=os.uname().nodename, kernel=os.uname().release)
    listed = [item["path"] for item in bundle.manifest["items"] if item["path"]]
    equal(sorted([*listed, "manifest.json"]), sorted(bundle.files))
    holds(seen["summary"], files=len(listed))
    # With no subnet manager, only the commands that ask the fabric may fail.
    allowed = re.compile(
        "ibhosts|iblinkinfo|ibswitches|sminfo|perfquery|/sys/class/infiniband/testdev0/"
    )
    gaps = [gap for gap in seen["summary"]["gaps"] if not allowed.match(gap["source"])]
    # The lab's own kernels have no routing rules for IPv6.
    equal([gap for gap in gaps if ktap.KERNEL == "stock" or "-6 rule" not in gap["source"]], [])


@case
def holds_what_sos_leaves_out():
    files = of_a_busy_host()[0].files
    for name, pattern in {
        "rdmadiag/gids": r"rxe0 +1 +\d +192\.0\.2\.1 +RoCE v2 +veth0\n",
        "rdmadiag/devices.json": r'"siw0": \{[^}]*"ports/1/state": "4: ACTIVE"',
        "rdmadiag/parameters.json": r'"snapdump_dbg_lvl": "1"',
        "rdmadiag/live_qps": r'snapshot id=0 device="rxe1" [^\n]* state=RTS',
        "proc/driver/ib_qpsnap": "name=RETRY_EXC_ERR",
        "proc/driver/ib_pingd": "rxe0",
        "proc/driver/ib_madstat": "=",
        "proc/net/sdpprf": r"rxe0 qp \d+ error RETRY_EXC_ERR",
        "proc/net/sdpprf_stats": "origin_ns=",
        "proc/net/sdpstats": r"\d",
        "var/lib/rdmadiag/test.jsonl.1": "rdmadiag-snapshot",
        f"{OURS}/rdma_-d_link_show": "link rxe0/1 state ACTIVE",
        f"{OURS}/rdma_-d_resource_show_qp": "comm rdma-fault",
        f"{OURS}/rdma_statistic_show_link_rxe0.1": r"rxe0/1\s+sent_pkts [1-9]",
        f"{OURS}/ip_-d_-s_address_show": "veth0.* mtu 1500",
        f"{OURS}/ip_-4_route_show_table_all": "192.0.2.0/24 dev veth0",
        f"{OURS}/ip_-s_neighbour_show_nud_all": "192.0.2.2 dev veth0 lladdr",
        f"{OURS}/ip_-netns_peer_-4_route_show_table_all": "192.0.2.0/24 dev veth1",
        f"{OURS}/dmesg": "siw: fastreg",
    }.items():
        assert re.search(pattern, files[name]), (name, files[name][:2000])
    counters = json.loads(files["rdmadiag/devices.json"])["rxe0"]
    assert int(counters["ports/1/hw_counters/retry_exceeded_err"]) > 0
    assert "BIOS-e820" not in files[f"{OURS}/dmesg"]
    assert "siw" in files["proc/modules"] and "0xffff" not in files["proc/modules"]


@case
def keys_are_masked():
    bundle, _, seen = of_a_busy_host()
    equal(bundle.holding([*seen["keys"], "0123456789abcdef"]), set())
    assert "rkey masked lkey masked" in bundle.files[f"{OURS}/rdma_resource_show_mr"]
    equal(bundle.files["etc/ofed/opensm.conf"], "sm_key masked\nsm_priority 3\n")


@case
def the_records_are_not_disturbed():
    _, _, seen = of_a_busy_host()
    # The hanging QP's timer can interrupt a probe at any time.
    equal(*(re.sub(r"missed_probes=\d+", "", seen[when]) for when in ("after", "before")))
    # "snap take" would have kept this record from being made.
    causes = [record["cause"] for record in snap.of(seen["hang"]["requester"], seen["later"])]
    equal(causes, ["abandoned_retrying"])


@case
def both_ends_in_one_bundle():
    _, explained, seen = of_a_busy_host()
    findings = explained["findings"]
    causes = ["retry_exceeded", "mtu_mismatch", "receive_too_small", "stuck_retrying"]
    equal([finding["cause"] for finding in findings], [*causes, "qp_fatal"])
    holds(explained["first"], certainty="certain")
    for finding, name, ends, basis, disagreements in zip(
        findings,
        ("peer-gone", "mtu-larger", "siw", "hang"),
        (1, -1, -1, 1),
        ("one_clock", "causality", "causality", "one_clock"),
        (["gone"], ["mtu"], [], ["gone"]),
        strict=False,
    ):
        expected = [seen[name][end] for end in ("requester", "responder")[::ends]]
        for end, truth in zip(finding["ends"], expected, strict=True):
            holds(end, device=truth["device"], qpn=truth["qpn"])
        holds(finding["order"], certainty="certain", basis=basis)
        equal([remark["what"] for remark in finding["disagreements"]], disagreements)
    holds(findings[4]["ends"][1], address="LID 9", state="unknown")


@functools.cache
def of_a_sick_host():
    """Return a report, with keys, of a host on which much cannot be collected."""
    lab.need_module("ib_pingd")
    keys, tools = plant_keys(), f"{FOLDER.name}/bin"
    for name, script in {
        "ibstat": "echo so far; sleep 600 & echo $! >$0.pid; wait",
        "ibstatus": "exec /usr/bin/yes",
        "ibswitches": "echo no fabric >&2; exit 3",
        **dict.fromkeys(["ibhosts", "iblinkinfo", "sminfo", "perfquery"], ""),
    }.items():
        put(f"{tools}/{name}", f"#!/bin/sh\nPATH=/usr/bin\n{script}\n".encode())
        os.chmod(f"{tools}/{name}", 0o755)
    for name in ("rdma", "dmesg"):
        os.symlink(shutil.which(name), f"{tools}/{name}")
    # One read fails, since nothing is mapped at address 0; the other waits for a writer.
    cover(f"{COUNTERS}/rcvd_pkts", f"/proc/{os.getpid()}/mem")
    os.mkfifo(f"{FOLDER.name}/fifo")
    cover(f"{COUNTERS}/link_downed", f"{FOLDER.name}/fifo")
    os.symlink("/etc/shadow", "/var/log/opensm.link")
    defer(os.unlink, "/var/log/opensm.link")
    lab.unload("ib_pingd")
    defer(lab.load, "ib_pingd")

    command = [shutil.which("rdmadiag"), "report", "--keys", "--timeout", "15", "-o", "-"]
    result = subprocess.run(command, capture_output=True, env={"PATH": tools}, check=True)
    return Bundle(result.stdout), result, keys


@case
def gaps_are_named_and_stop_nothing():
    bundle, result, _ = of_a_sick_host()
    for source, (status, words) in {
        "ibv_devices": ("not_installed", "install ibverbs-utils"),
        "ibstat": ("timed_out", "did not finish in 15 s"),
        "ibstatus": ("truncated", "only the first 16384 KiB"),
        "ibswitches": ("failed", "3: no fabric"),
        f"{COUNTERS}/rcvd_pkts": ("unreadable", "Input/output error"),
        f"{COUNTERS}/link_downed": ("timed_out", "did not finish in 5 s"),
        "/proc/driver/ib_pingd": ("not_loaded", "run modprobe ib_pingd"),
        "/var/log/opensm.link": ("skipped", "it is a link"),
    }.items():
        holds(bundle.items[source], status=status)
        assert words in bundle.items[source]["detail"], bundle.items[source]
        assert f"  {source}: " in result.stderr.decode(), result.stderr
    equal(bundle.files["sos_commands/infiniband/ibstat"], "so far\n")
    equal(len(bundle.files["sos_commands/infiniband/ibstatus"]), 16 << 20)
    wait_for(lambda: not os.path.exists(f"/proc/{int(lab.read(f'{FOLDER.name}/bin/ibstat.pid'))}"))

    devices = json.loads(bundle.files["rdmadiag/devices.json"])
    counters = {
        name: {key.rsplit("/")[-1] for key in devices[name] if "hw_counters" in key}
        for name in ("rxe0", "rxe1")
    }
    equal(counters["rxe1"], set(os.listdir(COUNTERS)))
    equal(counters["rxe0"], counters["rxe1"] - {"rcvd_pkts", "link_downed"})

    explained = subprocess.run(
        ["rdmadiag", "explain", "--all", "-"], input=result.stdout, capture_output=True, check=False
    )
    assert f"{COUNTERS}/rcvd_pkts: Input/output error" in explained.stdout.decode(), explained


@case
def keys_are_kept_if_asked_for():
    bundle, _, keys = of_a_sick_host()
    holds(bundle.manifest, keys_masked=False)
    places = {"proc/driver/ib_qpsnap", "rdmadiag/live_qps", "var/lib/rdmadiag/test.jsonl"}
    places |= {f"{OURS}/dmesg", f"{OURS}/rdma_resource_show_mr"}
    equal(places - bundle.holding(keys), set())
    # It is run, but gives up at rxe, which has no raw contexts. The live QPs above have them all.
    assert bundle.items["rdma -j -r resource show qp"]["path"] in bundle.files


@case
def what_is_on_disk_is_kept_when_commands_use_up_the_time():
    tools = f"{FOLDER.name}/hanging"
    fabric = ["ibstat", "ibstatus", "ibhosts", "iblinkinfo", "ibswitches", "sminfo", "perfquery"]
    for name in ("rdma", "ethtool", "dcb", *fabric):
        put(f"{tools}/{name}", b"#!/bin/sh\nexec sleep 600\n")
        os.chmod(f"{tools}/{name}", 0o755)
    on_disk = [f"{SAVED}/old.jsonl", "/var/log/opensm.log"]
    for path in on_disk:
        put(path, b"{}\n")

    path = f"{FOLDER.name}/late.tar.gz"
    environment = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}
    lab.run(f"rdmadiag report --timeout {6 * ktap.PATIENCE} -o {path}", env=environment)
    bundle = Bundle.at(path)
    holds(bundle.items["ibswitches -C testdev0 -P 2"], detail="the report ran out of time")
    equal([bundle.files.get(path[1:]) for path in on_disk], ["{}\n"] * 2)


@case
def an_interrupted_report_leaves_the_old_file():
    folder = f"{FOLDER.name}/interrupted"
    put(f"{folder}/old.tar.gz", b"old")
    report = lab.start(f"rdmadiag report -o {folder}/old.tar.gz")
    # It catches signals by the time that it has a child.
    wait_for(lambda: lab.read(f"/proc/{report.pid}/task/{report.pid}/children"))
    report.send_signal(signal.SIGINT)
    equal(report.wait(30), 2)
    assert "nothing was written" in report.stderr.read()
    equal((os.listdir(folder), lab.read(f"{folder}/old.tar.gz")), (["old.tar.gz"], "old"))


@case
def sos_runs_the_plugin_and_its_own_collects_no_more_than_we_do():
    keys = plant_keys()
    put("/etc/ofed/openib.conf", b"ONBOOT=yes\n")
    put("/var/log/opensm.log", b"SUBNET UP\n")
    (plugins,) = glob.glob("/usr/lib/python3*/*-packages/sos/report/plugins")
    # With only these two to import, sos starts many times sooner.
    few = f"{FOLDER.name}/plugins"
    os.makedirs(f"{few}/__pycache__")
    for path in (
        f"{plugins}/__init__.py",
        *glob.glob(f"{plugins}/**/infiniband.*", recursive=True),
    ):
        shutil.copy2(path, few + path.removeprefix(plugins))
    shutil.copy(f"{lab.TESTS}/../tools/sos/rdmadiag.py", few)
    cover(plugins, few)
    options = f"--batch --no-report -z gzip --tmp-dir {FOLDER.name} -o infiniband,rdmadiag"
    lab.run(f"sos report {options}")

    sos = Bundle.at(*glob.glob(f"{FOLDER.name}/sosreport-*.tar.gz"))
    ours = Bundle(sos.files[f"{OURS}/bundle.tar.gz"].encode("latin-1"))
    equal(sos.holding(keys) | ours.holding(keys), set())
    for name in ("rdmadiag_explain", "rdmadiag_snap_list"):
        assert "qp_fatal" in sos.files[f"{OURS}/{name}"], sos.files[f"{OURS}/{name}"]

    (report,) = glob.glob(f"{FOLDER.name}/sosreport-*.tar.gz")
    found = lab.rdmadiag(f"explain {report}", 1)["findings"]
    assert "qp_fatal" in [finding["cause"] for finding in found], found

    def infiniband(bundle):
        places = ("sos_commands/infiniband/", "etc/", "var/log/")
        return {name for name in bundle.files if name.startswith(places)}

    asked = {f"sos_commands/infiniband/%s_-C_testdev0_-P_{port}" for port in (1, 2)}
    assert {name % "sminfo" for name in asked} <= infiniband(sos), infiniband(sos)
    equal(infiniband(ours), infiniband(sos) | {name % "ibswitches" for name in asked})
    for name in ("sos_commands/infiniband/ibstat", "etc/ofed/openib.conf", "var/log/opensm.log"):
        equal(ours.files[name], sos.files[name])


ktap.main(
    FOLDER,
    lab.network(),
    lab.siw(),
    lab.loaded("ib_testdev", "ports=2"),
    # A hang that is on record would not have to be found among the live QPs.
    lab.loaded("ib_qpsnap", "stall_ms=0"),
    *map(lab.loaded, ["sdpprf", "ib_pingd", "ib_madstat"]),
    before_each=snap.clear,
)
