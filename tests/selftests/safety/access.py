#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Users and containers can neither read nor clear what the modules hold, nor change a setting."""

import contextlib
import ctypes
import errno
import glob
import json
import os
import traceback

from lib import cost, ktap, lab, snap
from lib.ktap import case, cases, equal

NOBODY = 65534
PR_CAPBSET_DROP = 24
# What Docker leaves to a container's root.
CONTAINER_CAPABILITIES = 0xA80425FB
# The one file that is for every user of the host. It holds counts of pings.
PUBLIC = "/proc/driver/ib_pingd"
DENIED = errno.EACCES


def become_nobody():
    os.setgroups([])
    os.setresgid(NOBODY, NOBODY, NOBODY)
    os.setresuid(NOBODY, NOBODY, NOBODY)


def keep_capabilities(mask):
    """Also across an exec, which would give root its whole bounding set again."""
    libc = ctypes.CDLL(None)
    for capability in range(int(lab.read("/proc/sys/kernel/cap_last_cap")) + 1):
        if not mask >> capability & 1:
            equal(libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0), 0)
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)(mask, mask)
    equal(libc.capset(header, sets), 0)


def rootless_container():
    become_nobody()
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET)


def root_container():
    os.unshare(os.CLONE_NEWNET)
    keep_capabilities(CONTAINER_CAPABILITIES)


def host_network_container():
    os.unshare(os.CLONE_NEWPID)
    if pid := os.fork():
        os.waitpid(pid, 0)
        os._exit(0)
    keep_capabilities(CONTAINER_CAPABILITIES)


def full_root_in_peer():
    with open("/run/netns/peer") as namespace:
        os.setns(namespace)


UNPRIVILEGED = {
    "user": (become_nobody,),
    "rootless_container": (rootless_container,),
    # The rest keep the host's user ID 0, which owns the files.
    "user_and_network_namespace": (lambda: os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET),),
    "user_namespace": (lambda: os.unshare(os.CLONE_NEWUSER),),
    "root_container": (root_container,),
    "host_network_container": (host_network_container,),
}


def in_child(become, function):
    """Return what function returns in a child that has become someone else."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            become()
            os.write(writer, json.dumps(function()).encode())
        except Exception:  # noqa: BLE001 - the parent fails for want of an answer
            traceback.print_exc()
        os._exit(0)
    os.close(writer)
    with open(reader) as answer:
        text = answer.read()
    os.waitpid(pid, 0)
    return json.loads(text)


def errno_of(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return error.errno
    return 0


def files():
    """The ring's files show only in the initial network namespace, which is that of process 1."""
    found = glob.glob("/proc/driver/ib_*") + glob.glob("/proc/1/net/sdp*")
    assert {snap.FILE, PUBLIC, "/proc/driver/ib_madstat", "/proc/1/net/sdpprf"} <= set(found), found
    return found


def settings():
    """Return the parameters that root can change, with their values."""
    paths = [p for module in cost.MODULES for p in glob.glob(f"/sys/module/{module}/parameters/*")]
    equal([path for path in paths if os.stat(path).st_mode & 0o022], [])
    found = {path: lab.read(path) for path in paths if os.stat(path).st_mode & 0o200}
    assert f"{snap.PARAMETERS}/snapdump_dbg_lvl" in found, found
    return found


@contextlib.contextmanager
def something_to_lose():
    snap.clear()
    lab.fault("bad-lkey")
    yield


def nothing_is_lost():
    equal(snap.count(), 1)
    assert "LOC_PROT_ERR" in lab.read("/proc/net/sdpprf")


@cases(UNPRIVILEGED)
def cannot_open(name, become):
    paths, values = files(), settings()
    expected = {path: [0 if (path, name) == (PUBLIC, "user") else DENIED, DENIED] for path in paths}

    def use(path):
        return [errno_of(lab.read, path), errno_of(lab.write, path, "clear")]

    equal(in_child(become, lambda: {path: use(path) for path in paths}), expected)
    changes = in_child(become, lambda: {p: errno_of(lab.write, p, v) for p, v in values.items()})
    equal(changes, dict.fromkeys(values, DENIED))
    nothing_is_lost()


@cases(UNPRIVILEGED)
def cannot_use_an_inherited_descriptor(_, become):
    paths, values = [path for path in files() if path != PUBLIC], settings()
    opened = {path: os.open(path, os.O_RDWR) for path in [*paths, *values]}
    for descriptor in opened.values():
        ktap.defer(os.close, descriptor)
    # The rest of a piece that root has begun to read is already in the open file.
    equal(os.read(opened[snap.FILE], 6), b"status")

    def use():
        reads = {path: errno_of(os.read, opened[path], 64) for path in paths}
        texts = dict.fromkeys(paths, "clear") | values
        return reads, {p: errno_of(os.write, opened[p], text.encode()) for p, text in texts.items()}

    equal(in_child(become, use), [dict.fromkeys(paths, DENIED), dict.fromkeys(opened, DENIED)])
    nothing_is_lost()


@cases({"in_peer": (full_root_in_peer,), "without_capabilities": (lambda: keep_capabilities(0),)})
def root_can(_, become):
    paths, values = files(), settings()

    def use():
        reads = [errno_of(lab.read, path) for path in paths]
        writes = (values | {snap.FILE: "after 0"}).items()
        return reads + [errno_of(lab.write, path, text) for path, text in writes]

    equal(set(in_child(become, use)), {0})


@case
def the_tool_shows_a_container_nothing():
    equal(len(json.loads(lab.run("ip netns exec peer rdmadiag snap list --json"))), 1)
    for command in ("snap list", "snap clear", "snap level 0"):
        result = lab.attempt(f"rdmadiag {command}", preexec_fn=root_container)
        equal((result.returncode, result.stdout), (2, ""))
    equal(lab.rdmadiag("snap status")["level"], 1)
    nothing_is_lost()


ktap.main(lab.network(), cost.loaded(cost.MODULES), something_to_lose())
