# SPDX-License-Identifier: GPL-2.0
"""What can be seen of a build without loading it."""

import json
import re
import subprocess
import tempfile

from lib.surface.lines import keys

# They work, but no help lists them.
HIDDEN = ("generate", "prf analyse")
# Values that are parsed by name, though no help lists them.
MAD_CLASSES = """subnet sa perf baseboard device cm snmp device_admin boot boot_info congestion ping
    sysstat subnet_directed"""
RECORD_FILES = ("snapshots.txt", "snapshots.jsonl", "list.json")
RULES = "tools/prometheus/rdmadiag.rules.yml"
BUNDLES = ("lab.tar.gz", "alpha.tar.gz bravo.tar.gz")

_OPTION = re.compile(r"(?:(-\w)(?:, |$| (?=[<[ ])))?(--[\w-]+)?(?: ?(\[)?=?(<\S+>))?")
_ENTRY = re.compile(r"^ {2,6}(?=\S)", re.MULTILINE)


class Tool:
    """rdmadiag, run among a release's stored files. `argv` starts it."""

    def __init__(self, argv, release):
        self._argv, self._folder = argv, release / "stored"

    def run(self, arguments):
        argv = [*self._argv, *arguments.split()]
        return subprocess.run(argv, cwd=self._folder, capture_output=True, text=True, check=False)

    def json(self, arguments, status=0):
        """Return what it prints. Of records and bundles, a warning means that some were not read.

        The ring has true ones, of completions whose posts are not in it.
        """
        result = self.run(f"{arguments} --json")
        warnings = "" if arguments.startswith("prf") else result.stderr
        assert (result.returncode, warnings) == (status, ""), (arguments, result.stderr)
        return json.loads(result.stdout)


def _listed(title, entry):
    found = re.search(rf"\[{title}: (.*?)\]", " ".join(entry.split()))
    return found[1].split(", ") if found else []


def _values(entry):
    return _listed("possible values", entry) + re.findall(r"^ +- (\S+?):? ", entry, re.MULTILINE)


def _option(entry):
    """Yield each way to write an option."""
    short, long, optional, value = _OPTION.match(entry.splitlines()[0]).groups()
    name = long or short
    if optional or not value:
        yield name
    if value:
        yield f"{name} VALUE"
    yield from (f"{name} {value}" for value in _values(entry))
    for other in filter(None, [long and short, *_listed("alias(?:es)?", entry)]):
        yield f"{other if other[0] == '-' else '--' + other} is {name}"


def _command(tool, command):
    result = tool.run(f"{command} --help")
    if result.returncode != 0:
        return
    yield command
    sections = re.findall(r"^([A-Z][\w ]*):\n((?:(?: .*)?\n)+)", result.stdout, re.MULTILINE)
    for title, text in sections:
        for number, entry in enumerate(_ENTRY.split(text)[1:], 1):
            word = entry.split()[0]
            if title == "Commands":
                yield from _command(tool, f"{command} {word}") if word != "help" else ()
            elif title == "Arguments":
                forms = ["VALUE", *_values(entry)]
                forms += ["may be left out"] * word.startswith("[")
                forms += ["may be repeated"] * word.endswith("...")
                yield from (f"{command} argument {number} {form}" for form in forms)
            else:
                yield from (f"{command} {form}" for form in _option(entry))


def commands(tool):
    lines = [line for command in ("", *HIDDEN) for line in _command(tool, command)]
    # The arguments are parsed in order, so a wrong value is refused before the help is reached.
    for name in MAD_CLASSES.split():
        if tool.run(f"mad --class {name} --help").returncode == 0:
            lines.append(f"mad --class {name}")
    return {" ".join(["rdmadiag", *line.split()]) for line in lines}


def file_json(tool):
    """The keys of the commands that read files."""
    records = tool.json("snap list --file snapshots.jsonl")
    found = keys("snap list --file", records)
    for record in records:
        shown = tool.json(f"snap show {record['id']} --file snapshots.jsonl")
        found |= keys("snap show --file", shown)
    measure = "--per-event --from post_send --to completion"
    found |= keys("prf analyze", tool.json(f"prf analyze ring.txt {measure}"))
    found |= keys("prf export", tool.json("prf export ring.txt"))
    for bundles in BUNDLES:
        found |= keys("explain", tool.json(f"explain {bundles}", 1))
    with tempfile.TemporaryDirectory() as folder:
        found |= keys("prf export -o", tool.json(f"prf export ring.txt -o {folder}/trace"))
    return found


def contents(tool):
    """What the tool finds in the stored ring and bundles."""
    found = set()
    for name, measure in tool.json("prf analyze ring.txt").items():
        numbers = measure.items() if isinstance(measure, dict) else [("is", measure)]
        for key, number in numbers:
            if isinstance(number, int | float):
                found.add(f"ring.txt {name} {key} {number}")
            # 20f4679 rounded these two.
            if key in ("mean_us", "median_us") and number is not None:
                found.add(f"ring.txt {name} {key} {int(number + 0.5)}")
    for bundles in BUNDLES:
        explained = tool.json(f"explain {bundles}", 1)
        found.add(f"{bundles} refused {len(explained['refused'])}")
        for host in explained["hosts"]:
            counts = f"gaps {len(host['gaps'])} losses {len(host['losses'])}"
            found.add(f"{bundles} host {host['host']} {host['time']} {counts}")
        for finding in explained["findings"]:
            for end in (finding, *finding["ends"]):
                if end["cause"]:
                    found.add(
                        f"{bundles} {end['host']} {end['device']} {end['qpn']} {end['cause']}"
                    )
            found |= {f"{bundles} ring {line['message']}" for line in finding["timeline"]}
    return found


def exports(symvers):
    return {" ".join(line.split()[1:]) for line in symvers.splitlines()}


def targets(makefile):
    rules = re.findall(r"^([a-z][a-z0-9 -]*):(?!.*:=)", makefile, re.MULTILINE)
    return {f"make {target}" for rule in rules for target in rule.split()}


def variables(scripts):
    """The variables that the scripts take from their environment."""
    return set(re.findall(r"\$\{((?:LAB|RDMADIAG)_[A-Z]+):?[-=]", scripts))


def alerts(rules):
    return set(re.findall(r"- alert: (\w+)", rules))


def of_build(tool, top, symvers):
    """Return a function for each kind of promise."""

    def scripts():
        folders = (top / "scripts", top / "tests/suites")
        return "".join(path.read_text() for folder in folders for path in folder.rglob("*.sh"))

    return {
        "commands": lambda: commands(tool),
        "file_json": lambda: file_json(tool),
        "contents": lambda: contents(tool),
        "exports": lambda: exports(symvers.read_text()),
        "make": lambda: targets((top / "Makefile").read_text()) | variables(scripts()),
        "alerts": lambda: alerts((top / RULES).read_text()),
    }
