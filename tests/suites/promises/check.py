# SPDX-License-Identifier: GPL-2.0
"""A build still offers what each release did, as far as that shows without loading it.

usage: check.py TOP RDMADIAG SYMVERS
"""

import functools
import json
import pathlib
import shlex
import subprocess
import sys

from lib import checks
from lib.ktap import equal
from lib.surface import lines, offline

TOP, TOOL, SYMVERS = map(pathlib.Path, sys.argv[1:])
# Sentences may be reworded, and the kernel's text does not name its host.
MAY_DIFFER = (".explanation", ".host")


def lost_values(tool, release, file):
    """Return what the release listed of its records, and the tool does not find in that file."""
    listed = json.loads((release / "stored/list.json").read_text())
    found = dict(lines.leaves(tool.json(f"snap list --file {file}")))
    promised = (leaf for leaf in lines.leaves(listed) if not leaf[0].endswith(MAY_DIFFER))
    return [f"{path} = {value}" for path, value in promised if found.get(path, ()) != value]


def keeps(release, kind, offered):
    lines.check(release, kind, offered())


def opens_whole(tool, release, file):
    equal(lost_values(tool, release, file), [])


def notices_losses(release):
    """Take things of each kind away from a copy of the build, and see each reported."""
    edits = [
        "/^  export /d; s/--sweep-size/--sweep/; s/, zsh//",
        's/-f, --flood/    --flood/; s/"rivals"/"others"/; s/"wqe_size"/"size"/',
        "s/mtu_mismatch/invalid_request/; s/sdpprf_printf/sdpprf_print/; s/^stress:/strain:/",
        "s/RdmaRecorderOff/RdmaOff/",
    ]
    sed = ["sed", "-E", "; ".join(edits)]
    wrapper = f'set -o pipefail; "$@" | {shlex.join(sed)}'
    tool = offline.Tool(["bash", "-c", wrapper, "bash", TOOL], release)

    def edited(path):
        return subprocess.check_output([*sed, path], text=True)

    offered = {
        "commands": offline.commands(tool),
        "file_json": offline.file_json(tool),
        "contents": offline.contents(tool),
        "exports": offline.exports(edited(SYMVERS)),
        "make": offline.targets(edited(TOP / "Makefile")),
        "alerts": offline.alerts(edited(TOP / offline.RULES)),
    }
    for kind, lost in (
        ("commands", "rdmadiag prf export"),
        ("commands", "rdmadiag ping --sweep-size"),
        ("commands", "rdmadiag ping -f is --flood"),
        ("commands", "rdmadiag generate completions argument 1 zsh"),
        ("file_json", "explain $.first.rivals: number"),
        ("contents", "mtu_mismatch"),
        ("exports", "sdpprf_printf sdpprf EXPORT_SYMBOL_GPL"),
        ("make", "make stress"),
        ("alerts", "RdmaRecorderOff"),
    ):
        gone = lines.broken(release, kind, offered[kind])
        assert any(line.endswith(lost) for line in gone), (lost, gone)
    assert any(".wqe_size" in value for value in lost_values(tool, release, "snapshots.txt"))


def main():
    found = {}
    for release in lines.RELEASES:
        tool = offline.Tool([TOOL], release)
        for kind, offered in offline.of_build(tool, TOP, SYMVERS).items():
            found[f"{kind} of {release.name}"] = functools.partial(keeps, release, kind, offered)
        for file in offline.RECORD_FILES:
            check = functools.partial(opens_whole, tool, release, file)
            found[f"{file} of {release.name} opens whole"] = check
    found["losses are noticed"] = functools.partial(notices_losses, lines.RELEASES[0])
    checks.run("promises", found)


main()
