# SPDX-License-Identifier: GPL-2.0
"""The lists in fixtures/releases: one file for each kind of promise, and one line for each promise.

A line "NAME: DETAIL" also offers the bare NAME, which is how a key that was null is listed.
"""

import pathlib

_FOLDER = pathlib.Path(__file__).resolve().parents[2] / "fixtures/releases"
RELEASES = sorted(stored.parent for stored in _FOLDER.glob("*/stored"))
assert RELEASES, f"{_FOLDER} has no release"

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


def leaves(value, path=""):
    """Yield the path and the value of everything in some JSON that holds nothing else."""
    if value and isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{path}.{key}")
    elif value and isinstance(value, list):
        for index, inner in enumerate(value):
            yield from leaves(inner, f"{path}[{index}]")
    else:
        yield path, value


def keys(label, value):
    """Return a line for each key of some JSON, with its type."""

    def walk(value, path):
        if isinstance(value, dict):
            yield f"{path}: object"
            for key, inner in value.items():
                yield from walk(inner, f"{path}.{key}")
        elif isinstance(value, list):
            yield f"{path}: array"
            for inner in value:
                yield from walk(inner, f"{path}[]")
        else:
            yield path if value is None else f"{path}: {_TYPES[type(value)]}"

    return set(walk(value, f"{label} $"))


def _names(lines):
    return {line.partition(": ")[0] for line in lines if ": " in line}


def save(release, kind, lines):
    (release / f"{kind}.txt").write_text("\n".join(sorted(lines - _names(lines))) + "\n")


def broken(release, kind, offered):
    """Return the promises of a release that are not among the offered lines."""
    promised = set((release / f"{kind}.txt").read_text().splitlines())
    assert promised, f"{release.name} lists no {kind}"
    return sorted(promised - offered - _names(offered))


def check(release, kind, offered):
    gone = broken(release, kind, offered)
    assert not gone, "\n  ".join([f"{release.name} offered these, which are gone:", *gone])
