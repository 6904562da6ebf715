#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""A running host still offers what each release did. suites/promises has the rest."""

import contextlib
import functools

from lib import ktap, lab, ring, snap
from lib.ktap import case, cases, equal, wait_for
from lib.modules import FILES
from lib.surface import lines, live

RELEASES = {release.name: [release] for release in lines.RELEASES}
HOST = contextlib.ExitStack()


@functools.cache
def busy():
    """Load the modules and give them work, for all the cases that follow."""
    return HOST.enter_context(live.busy_host())


@functools.cache
def page():
    busy()
    return live.scrape()


def keeps(kind, offered):
    for release in lines.RELEASES:
        lines.check(release, kind, offered)


@case
def modules_load_alone_with_their_parameters():
    keeps("parameters", {line for module in FILES for line in live.parameters(module)})


@case
def json_keys():
    keeps("live_json", live.live_json(busy()))


@case
def metrics():
    keeps("metrics", live.metrics(page()))


@case
def proc_formats():
    page()
    keeps("proc_formats", live.proc_formats())


@case
def a_lost_label_field_or_command_is_noticed():
    release = lines.RELEASES[0]
    spoiled = page().replace('{stat="', '{statistic="').replace(',stat="', ',statistic="')
    gone = lines.broken(release, "metrics", live.metrics(spoiled))
    assert "rdmadiag_peer_rtt_seconds stat: median" in gone, gone
    spoiled = lab.read(snap.FILE).replace(" dest_qpn=", " peer_qpn=")
    gone = lines.broken(release, "proc_formats", live.fields(snap.FILE, spoiled))
    assert f"{snap.FILE} snapshot dest_qpn: number" in gone, gone
    assert f"{snap.FILE} snapshot qpn: number" not in gone, gone
    equal(live.accepted(snap.FILE, "erase"), set())


@case
def proc_commands():
    busy()
    keeps("proc_commands", live.proc_commands() | live.resets_json())


def logs(release, module):
    """Load one of a release's modules, and see it log what it did then."""
    busy()
    ring.switch("posts=0 completions=0 mads=0")
    ring.clear()
    expected = (release / "modules" / f"{module.removesuffix('_released')}.log").read_text()

    def logged():
        own = (line for line in ring.lines() if line.message.startswith("released "))
        return [f"{line.message} {line.ports}" for line in own]

    with lab.loaded(f"release_{release.name}_{module}"):
        wait_for(lambda: len(logged()) >= expected.count("\n"))
    equal(logged(), expected.splitlines())


@cases(RELEASES)
def c_module_with_the_released_header(_, release):
    logs(release, "c_released")


@cases(RELEASES)
def c_module_with_todays_header(_, release):
    logs(release, "c")


@cases(RELEASES)
def rust_module_that_logs(_, release):
    logs(release, "prf")


@cases(RELEASES)
def rust_module_that_uses_rdma(_, release):
    logs(release, "rdma")


ktap.main(lab.network(), HOST)
