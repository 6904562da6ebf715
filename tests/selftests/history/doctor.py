#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""rdmadiag doctor on real devices. The host's tests have GPUs and PCIe, in a copy of sysfs."""

import json

from lib import explain, ktap, lab, ring, series, snap
from lib.ktap import case, defer, equal, holds, wait_for

AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


def checks(status, prefix=""):
    found = json.loads(lab.run(f"{prefix} rdmadiag doctor --json", status))
    for one in found:
        equal(list(one), ["check", "status", "detail", "fix"])
        equal(one["fix"] is None, one["status"] == "ok")
    return found


def problem(check, prefix="", after=()):
    """Return the one check that did not pass, but for those that it comes after."""
    found = [one for one in checks(1, prefix) if one["status"] in ("warn", "fail")]
    assert [one["check"] for one in found] == [*after, check], found
    return found[-1]


def second_interface(mtu=1500):
    commands = f"link add spare mtu {mtu} up type dummy\naddress add 192.0.2.5/24 dev spare"
    lab.run("ip -batch -", input=commands)
    defer(lab.run, "ip link delete spare")


@case
def healthy_host_is_quiet_and_unchanged():
    found = checks(0)
    details = " ".join(one["detail"] for one in found)
    gids = "/sys/class/infiniband/rxe0/ports/1/gids"
    (index,) = (at for at in range(8) if "ffff:c000:0201" in lab.read(f"{gids}/{at}"))
    assert f"On rxe0 port 1, choose GID index {index}: 192.0.2.1" in details, details
    assert "rxe0 is recorded by the rxe back end" in details, details
    skipped = [one for one in found if one["status"] == "skipped"]
    equal([one["check"] for one in skipped], ["mtu", "arp"])
    assert all("rxe1" in one["detail"] for one in skipped), skipped
    lines = lab.run("rdmadiag doctor").splitlines()
    assert lines[-1].endswith("0 problems found; 2 could not be made.") and len(lines) == 5, lines
    equal((snap.records(), ring.lines(), explain.notes("refusal")), ([], [], []))


@case
def missing_recorder():
    lab.unload("ib_qpsnap")
    defer(lab.load, "ib_qpsnap")
    holds(problem("modules"), fix="modprobe ib_qpsnap")


@case
def low_memlock_of_a_user_who_cannot_ask_the_recorder():
    for node in ("/dev/infiniband/uverbs0", "/dev/infiniband/uverbs1"):
        lab.run(f"chmod 666 {node}")
        defer(lab.run, f"chmod 600 {node}")
    prefix = f"prlimit --memlock=65536 {AS_NOBODY}"
    found = problem("memlock", prefix)
    assert "64 KiB" in found["detail"] and "limits.d" in found["fix"], found
    assert ("backend", "skipped") in [(one["check"], one["status"]) for one in checks(1, prefix)]


@case
def arp_on_two_interfaces_of_one_subnet():
    second_interface()
    fix = problem("arp")["fix"].split("sysctl -w ")[1]
    for setting in fix.split():
        name, value = setting.split("=")
        path = "/proc/sys/" + name.replace(".", "/")
        defer(lab.write, path, lab.read(path))
        lab.write(path, value)
    checks(0)


@case
def mtus_that_differ_in_one_subnet():
    second_interface(9000)
    lab.run("rdma link add spare type rxe netdev spare")
    defer(lab.run, "rdma link delete spare")
    (found,) = (one for one in checks(1) if (one["check"], one["status"]) == ("mtu", "warn"))
    assert "MTU 9000" in found["detail"] and "MTU 1500" in found["detail"], found


@case
def port_with_no_address_and_then_no_link():
    lab.run("ip link add bare up type dummy")
    defer(lab.run, "ip link delete bare")
    lab.run("rdma link add bare type rxe netdev bare")
    defer(lab.run, "rdma link delete bare")
    holds(problem("gid"), fix="Give bare an IP address.")
    lab.run("ip link set bare down")
    wait_for(lambda: "DOWN" in lab.read("/sys/class/infiniband/bare/ports/1/state"))
    # Built in, ib_pingd is there too, and tells that QP1 has failed.
    deaf = lab.built_in("ib_pingd") and series.RXE_FAILS_WITH_LINK
    holds(problem("port", after=["modules"] * deaf), status="fail", detail="bare port 1 is down.")


ktap.main(*explain.modules(), before_each=explain.clear)
