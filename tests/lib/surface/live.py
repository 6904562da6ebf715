# SPDX-License-Identifier: GPL-2.0
"""What can be seen of a build in a running kernel."""

import contextlib
import json
import os
import pathlib
import re
import shutil
import signal
import stat
import tarfile
import tempfile

from lib import fault, lab, pingd, prom, ring, snap
from lib.ktap import wait_for
from lib.modules import FILES, MADSTAT
from lib.surface.lines import keys
from lib.umad import Umad

PEER = "192.0.2.2"
METRICS_PORT = 19753
# Between them, their records have nearly every optional key.
FAULTS = (
    "peer-gone",
    "rnr",
    "--srq long-recv-too-small",
    "dereg-rkey",
    "bad-lkey",
    "cq-overrun",
    f"--siw {lab.SIW_ADDRESS} bad-lkey",
)
COMMANDS = {
    snap.FILE: ("take 1 rxe0", "take all rxe0", "take all", "peek", "after 1", "wait 0", "clear"),
    ring.RING: ("",),
    ring.SDPSTATS: ("",),
    MADSTAT: ("reset",),
}
_FIELD = re.compile(r'([\w.]+)=("[^"]*"|\S*)')
# Labels whose values are words of ours, which queries select by.
_WORDS = ("cause", "class", "module", "outcome", "probe", "reason", "stat")


def parameters(module):
    """Load a module with insmod while none of the others is there, and describe its parameters."""
    lab.need_module(module)
    assert not any(os.path.exists(f"/sys/module/{name}") for name in FILES)
    info = lab.run(f"modinfo {module}")
    lab.run(["insmod", re.search(r"^filename: +(.*)", info, re.MULTILINE)[1]])
    try:
        found = {f"{module} loads alone"}
        for path in pathlib.Path("/sys/module", module).glob("parameters/*"):
            kind = re.search(rf"^parm: +{path.name}:(?:.*\((\w+)\)$)?", info, re.MULTILINE)[1]
            mode, default = stat.filemode(path.stat().st_mode), path.read_text().strip()
            found.add(f"{module} {path.name}: {kind}, default {default}, {mode}")
        return found
    finally:
        lab.unload(module)


def _fail_on_testdev():
    """Only other drivers have raw contexts and vendor errors."""
    lab.testdev("port-event 10")
    qpn = lab.testdev("create")
    lab.testdev(f"complete {qpn} 12 2")
    lab.testdev(f"destroy {qpn}")


@contextlib.contextmanager
def busy_host():
    """All four modules, with something in each of their files. Gives a temporary folder."""
    with contextlib.ExitStack() as stack:
        for module in (*FILES, "ib_testdev"):
            stack.enter_context(lab.loaded(module))
        stack.enter_context(lab.siw())
        folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for path, value in (
            (f"{pingd.PARAMETERS}/ask_peer", "1"),
            (ring.CONTROL, "posts=1 completions=1 mads=1"),
        ):
            stack.callback(lab.write, path, lab.read(path))
            lab.write(path, value)
        ring.reset()

        fault.together(FAULTS)
        _fail_on_testdev()
        # The exporter counts this apart, taking it for a ping of the tool's.
        (folder / "rdmadiag").symlink_to(shutil.which("rdma-fault"))
        lab.run(f"{folder}/rdmadiag ud-bad-ah")
        lab.write(f"{snap.PARAMETERS}/snapdump_dbg_lvl", "2")
        lab.fault("app-error")
        lab.write(f"{snap.PARAMETERS}/snapdump_dbg_lvl", "1")
        with Umad() as umad:
            umad.time_out(0x0A, 1, retries=0)
        yield folder


def watch(output):
    """Have `snap watch` save the records that there are, and return what it printed."""
    process = lab.start(f"rdmadiag snap watch --all --json --output {output}")
    printed = [json.loads(process.stdout.readline()) for _ in range(snap.count())]
    process.send_signal(signal.SIGINT)
    process.wait()
    return printed


def _snap_json(folder):
    found = lab.rdmadiag("snap list")
    yield "snap list", found
    refused = next(record for record in found if record["cause"] == "remote_access_error")
    yield "snap show --ask-peer", lab.rdmadiag(f"snap show {refused['id']} --ask-peer")
    yield "ping --like", pingd.ping(f"-c 1 -W 20 --like {refused['id']}")
    yield "snap status", lab.rdmadiag("snap status")
    yield "snap level", lab.rdmadiag("snap level 1")
    yield "snap take", lab.rdmadiag("snap take rxe0 1")
    yield "snap take --all", lab.rdmadiag("snap take --all rxe1")
    saved = folder / "snapshots.jsonl"
    yield "snap watch", watch(saved)
    yield "snap watch --output", [json.loads(line) for line in saved.read_text().splitlines()]


def _other_json(folder):
    yield "ping", pingd.ping(f"-c 1 -W 20 {PEER}")
    yield "ping TARGET TARGET", pingd.ping(f"-c 1 -W 20 {PEER} 2001:db8::2")
    yield "ping --sweep-size", pingd.ping(f"-c 1 -W 20 --sweep-size {PEER}")
    for options in ("", "--top", "--top --by-name", "--status", "--watch 0.1 --count 1"):
        yield f"mad {options}".strip(), lab.rdmadiag(f"mad {options}")
    yield "mad --ibumad", lab.rdmadiag("mad --ibumad")
    yield "metrics", lab.rdmadiag("metrics")

    # Without the programs that it would run, it is quick and has gaps to tell of.
    bundle = folder / "bundle.tar.gz"
    command = [shutil.which("rdmadiag"), "report", "--json", "-o", bundle]
    yield "report", json.loads(lab.run(command, env={"PATH": "/nonexistent"}))
    with tarfile.open(bundle) as archive:
        yield "report manifest.json", json.load(archive.extractfile(archive.next()))
        names = (name.partition("/")[2] for name in archive.getnames())
        yield "report files", {name: None for name in names if name.startswith(("proc/", "rdma"))}


def live_json(folder):
    outputs = [*_snap_json(folder), *_other_json(folder)]
    return {line for label, value in outputs for line in keys(label, value)}


def resets_json():
    """The keys of the commands that empty the modules."""
    commands = ("snap clear", "mad --reset")
    return {line for command in commands for line in keys(command, lab.rdmadiag(command))}


def scrape():
    """Return a page of the exporter, once it has pinged its peer."""
    server = lab.start(f"rdmadiag metrics --listen {METRICS_PORT} --peer {PEER} -c 1 -W 20")
    page = wait_for(lambda: "peer_rtt_seconds{" in (page := prom.get(METRICS_PORT)) and page)
    server.kill()
    return page


def metrics(page):
    found = {
        f"{name}: {kind}" for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", page, re.MULTILINE)
    }
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", page, re.MULTILINE):
        for label, value in re.findall(r'(\w+)="(.*?)"', labels):
            found.add(f"{name} {label}: {value}" if label in _WORDS else f"{name} {label}")
    return found


def _kind(value):
    if value.startswith('"'):
        return "string"
    if re.fullmatch(r"-?\d+|0x[0-9a-f]+", value):
        return "hex" if "x" in value else "number"
    return "boolean" if value in ("true", "false") else "word"


def fields(path, text):
    """Return a line for each key of each kind of line in a file of key=value pairs."""
    found = set()
    for line in filter(None, text.splitlines()):
        first = line.split()[0]
        # The lines of sdpstats are named by their first pair, and the others by a bare word.
        named = "=" not in first or path == ring.SDPSTATS
        prefix = f"{path} {first}" if named else path
        found.add(prefix)
        found |= {f"{prefix} {key}: {_kind(value)}" for key, value in _FIELD.findall(line)}
    return found


def messages(text):
    """Return the wording of the ring's lines, having checked their format."""
    wordings = (re.sub(r"\b\d+\b", "N", line.message) for line in ring.parse(text))
    # The order of events on two CPUs decides which devices have which.
    return {f"{ring.RING} {re.sub(r'^\w+\d ', 'DEVICE ', wording)}" for wording in wordings}


def proc_formats():
    found = set()
    for path in (path for paths in FILES.values() for path in paths):
        found.add(f"{path} mode: {stat.filemode(os.stat(path).st_mode)}")
        text = lab.read(path)
        found |= messages(text) if path == ring.RING else fields(path, text)
    return found


def accepted(path, command):
    """Give a file a command. Unless it refuses, describe that, and what a peek then shows."""
    with open(path, "r+b", buffering=0) as file:
        try:
            file.write(f"{command}\n".encode())
        except OSError:
            return set()
        last = file.read().decode().splitlines()[-1] if command == "peek" else ""
    return {f"{path} takes '{command}'"} | fields(path, last)


def proc_commands():
    """This empties the modules."""
    commands = COMMANDS | {ring.CONTROL: lab.read(ring.CONTROL).split()}
    return {line for path in commands for each in commands[path] for line in accepted(path, each)}
