# SPDX-License-Identifier: GPL-2.0
"""What rdmadiag explain says of this host."""

import json

from lib import ktap, lab, prom, ring, snap
from lib.ktap import equal, wait_for

HISTORY = "/proc/driver/ib_qpsnap_history"
SCREEN = 24


def modules():
    return [lab.network(), lab.loaded("ib_qpsnap"), lab.loaded("sdpprf")]


def clear():
    snap.clear()
    ring.clear()


def findings(options=""):
    result = lab.attempt(f"rdmadiag explain --json --timeout {10 * ktap.PATIENCE} {options}")
    assert result.stdout, result
    explained = json.loads(result.stdout)
    # What was not collected in time may be why a later assertion fails.
    for gap in (gap for host in explained["hosts"] for gap in host["gaps"]):
        if gap["status"] in ("timed_out", "skipped"):
            ktap.note(f"explain went without {gap['source']}: {gap['detail']}")
    found = explained["findings"]
    equal(result.returncode, int(bool(found)))
    return found


def causes(*expected, options=""):
    """Return the findings, which must have just these causes, in this order."""
    found = findings(options)
    assert tuple(one["cause"] for one in found) == expected, (expected, found, lab.read(HISTORY))
    return found


def only(cause, *phrases, options=""):
    """Return the one finding. It must have the phrases."""
    (found,) = causes(cause, options=options)
    says(found, *phrases)
    return found


def says(found, *phrases):
    remarks = (remark["text"] for remark in found["root_causes"])
    text = " ".join([found["explanation"], *remarks, *found["next"]])
    for phrase in phrases:
        assert phrase in text, f"{phrase!r} is not in {found}"


def first_screen(*phrases):
    text = lab.run("rdmadiag explain", status=1)
    screen = " ".join(" ".join(text.splitlines()[:SCREEN]).split())
    for phrase in phrases:
        assert phrase in screen, f"{phrase!r} is not at the top of:\n{text}"


def seen(finding):
    """Return a finding's root causes by their names."""
    return {remark["what"]: remark for remark in finding["root_causes"]}


def guessed(finding):
    return {remark["what"]: remark for remark in finding["suggestions"]}


def notes(kind):
    """Return the history's notes of one kind, having checked that it gives no address away."""
    assert not snap.KERNEL_ADDRESS.search(lab.read(HISTORY))
    return [note for note in lab.rdmadiag("snap history")["notes"] if note["kind"] == kind]


def await_text(path, text, seconds=40):
    wait_for(lambda: text in lab.read(path), seconds)


def alarming():
    """Return the series that the alerts on QPs, processes and loss would fire on."""
    series = prom.series(lab.run("rdmadiag metrics"))
    return sorted(
        name
        for name, value in series.items()
        if value
        and name.startswith(("last_", "qp_last_", "qps_stuck", "processes_stopped"))
        and "teardown=" not in name
    )
