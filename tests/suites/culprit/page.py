# SPDX-License-Identifier: GPL-2.0
"""The page of rdmadiag explain --html, as someone would use it.

usage: page.py RDMADIAG SAMPLES CHROMIUM FOLDER
"""

import functools
import json
import os
import pathlib
import subprocess
import sys
import tempfile

from browser import browser
from lib import checks
from lib.cluster import bundles
from lib.cluster.world import plain
from lib.ktap import equal, note

TOOL, SAMPLES, CHROMIUM, FOLDER = sys.argv[1:]
PAIR = [f"{SAMPLES}/bundle-v1/{name}.tar.gz" for name in ("alpha", "bravo")]
HOSTILE = "</script><img src=x onerror=alert(1)><!--\u202e"
CHECKS = []


def explain(*arguments, status=1):
    result = subprocess.run([TOOL, "explain", *arguments], capture_output=True, check=False)
    equal(result.returncode, status)
    return result


def made(name, paths, status=1):
    """Write a page, and return its path and the JSON of the same run."""
    path = f"{FOLDER}/{name}.html"
    return path, json.loads(explain("--json", "--html", path, *paths, status=status).stdout)


def of_world(title, world, status=1, **options):
    with tempfile.TemporaryDirectory() as folder:
        return made(title, bundles.write(world, folder, **options), status)


@functools.cache
def thousand():
    return of_world("thousand", plain(hosts=1000, fault="rebooted", skewed=0.05, missing=0.02))


def visit(path, whole):
    PAGE.open(path)
    return whole


def shown():
    return int(PAGE.texts("#count")[0].split()[0])


def stayed_quiet():
    """Check that it asked for nothing but itself, and had no error."""
    equal(len(PAGE.seen("Network.requestWillBeSent")), 1)
    equal(
        PAGE.seen("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"), []
    )


@CHECKS.append
def two_hosts_have_their_verdict_matrix_and_evidence():
    whole = visit(*made("two", PAIR))
    equal(PAGE.texts("h1"), [whole["verdicts"][0]["text"]])
    equal(PAGE.texts("#matrix th[scope=row]"), ["◆ alpha", "◆ bravo"])
    equal(shown(), len(whole["findings"]))
    PAGE.click("#findings summary")
    (evidence,) = PAGE.texts("#findings details[open]")
    assert whole["findings"][0]["order"]["text"] in evidence, evidence
    assert "bravo rxe0 qp 17 destroyed" in evidence, evidence
    PAGE.picture(f"{FOLDER}/two.png")
    stayed_quiet()


@CHECKS.append
def a_thousand_hosts_fit_and_the_culprit_is_marked_without_colour():
    whole = visit(*thousand())
    note(f"drawn after {PAGE.value('performance.now()'):.0f} ms, with {shown()} findings")
    equal(PAGE.texts("#matrix th[scope=col]")[0], f"◆ {whole['culprits'][0]['host']}")
    assert PAGE.value("document.querySelectorAll('*').length") < 1500
    assert PAGE.value("document.documentElement.scrollWidth <= innerWidth")
    equal(sum(map(int, PAGE.texts("#matrix td.origin"))), len(whole["verdicts"][0]["findings"]))
    counts = "[...document.querySelectorAll('#timeline td[data-count]')].map(e => +e.dataset.count)"
    equal(sum(PAGE.value(counts)), len(whole["findings"]))
    PAGE.picture(f"{FOLDER}/thousand.png")
    stayed_quiet()


@CHECKS.append
def the_keyboard_reaches_one_connection_among_thousands():
    whole = visit(*thousand())
    # Past the search, the two filters and their button.
    PAGE.press(*["Tab"] * 5, "ArrowDown")
    for _ in range(3):
        count = int(PAGE.value("document.activeElement.innerText"))
        PAGE.press("Enter")
        equal(shown(), count)
    equal(count, 1)
    (host,) = PAGE.texts("#matrix th[scope=row]")
    PAGE.press("Tab", "Tab", "Enter")
    (evidence,) = PAGE.texts("#findings details[open]")
    assert host in evidence and "has rebooted since" in evidence, evidence
    PAGE.press("Escape")
    equal(shown(), len(whole["findings"]))
    stayed_quiet()


@CHECKS.append
def search_filters_and_the_timeline_narrow_the_findings():
    findings = visit(*thousand())["findings"]
    host = findings[100]["host"]
    PAGE.click("#search")
    PAGE.type(host.upper())
    equal(shown(), sum(any(end["host"] == host for end in [f, *f["ends"]]) for f in findings))
    PAGE.type(" nowhere")
    equal((shown(), PAGE.texts("#findings details")), (0, []))
    PAGE.press("Escape", "Tab", "ArrowDown")
    cause = PAGE.value("document.activeElement.value")
    equal(shown(), sum(finding["cause"] == cause for finding in findings))
    PAGE.click("button[type=reset]")
    PAGE.click("#more")
    equal(len(PAGE.texts("#findings details")), 40)
    count = PAGE.value("+document.querySelector('#timeline td[data-count]').dataset.count")
    PAGE.click("#timeline td[data-count]")
    assert count <= shown() < len(findings), (count, shown())
    stayed_quiet()


@CHECKS.append
def names_stay_text():
    world = plain(hosts=10, fault="died")
    visit(*of_world("hostile", world, name=lambda host: f"{HOSTILE}{host.index}"))
    PAGE.click("#findings summary")
    for selector in ("h1", "#matrix th[scope=row]", "#findings details[open] div:nth-of-type(2)"):
        (text, *_) = PAGE.texts(selector)
        assert HOSTILE.replace("\u202e", r"\u{202e}") in text, text
    equal(PAGE.texts("img"), [])
    stayed_quiet()


@CHECKS.append
def a_healthy_cluster_says_so():
    visit(*of_world("healthy", plain(hosts=10, fault="none"), status=0))
    equal(PAGE.texts("h1"), ["No failure is on record."])
    stayed_quiet()


@CHECKS.append
def the_file_is_private_and_replaces_no_bundle():
    with tempfile.TemporaryDirectory() as folder:
        page, bundle = pathlib.Path(folder, "page"), pathlib.Path(folder, "alpha.tar.gz")
        for _ in range(2):
            explain("--html", page, *PAIR)
        equal(os.stat(page).st_mode & 0o777, 0o600)
        equal(explain("--html", "-", *PAIR).stdout, page.read_bytes())
        bundle.write_bytes(packed := pathlib.Path(PAIR[0]).read_bytes())
        assert b"would be lost" in explain("--html", bundle, PAIR[1], status=2).stderr
        equal(bundle.read_bytes(), packed)


with open(f"{FOLDER}/chromium.log", "w") as log, browser(CHROMIUM, log) as PAGE:
    checks.run("page", {check.__name__: check for check in CHECKS})
