# SPDX-License-Identifier: GPL-2.0
"""Ping in a partition, and on ports that require a GRH. The test plays the subnet administrator."""

import contextlib
import ipaddress
import json

import model
from connection import SHORT_TIMEOUT, End
from lib import lab, pingd
from lib.ktap import case, defer, equal, holds
from lib.pingd import NAME, ping
from lib.umad import Server

# The default partition, in which these two cannot talk, and one in which they can.
LIMITED, STORAGE, ONLY_OURS = 0x7FFF, 0x8005, 0x8006
RECORD = 56
FROM_0 = "-d mlx5_0 -c 1 -W 10"


def gid(card):
    return ipaddress.ip_address(lab.read(f"/sys/class/infiniband/{card}/ports/1/gids/0").strip())


def restart(*controls):
    """The driver reads these when it starts."""
    lab.run("rmmod mlx5_ib")
    for control in controls:
        model.control(control)
    lab.load("mlx5_ib")


def configure(*controls):
    plain = [
        f"{verb} {card} {to}"
        for verb, to in (("pkeys", "ffff"), ("grh", "off"))
        for card in model.CARDS
    ]
    defer(restart, "sm 0", *plain)
    restart("sm 2", *controls)
    stack = contextlib.ExitStack()
    defer(stack.close)
    stack.enter_context(pingd.serving())


def ping_by_path_record(administrator, arguments, pkey):
    """Return the query's header and record, and what ping saw."""
    process = lab.start(f"rdmadiag ping --json {FROM_0} {arguments}")
    record = {8: gid("mlx5_1").packed, 40: (2).to_bytes(2), 50: pkey.to_bytes(2)}
    header, query = administrator.answer({RECORD + at: data for at, data in record.items()})
    return header, query[RECORD:], json.loads(process.communicate(timeout=120)[0])


def ping_like_a_qp(pkey_index, grh):
    near, far = End("mlx5_0"), End("mlx5_1")
    near.connect(far, SHORT_TIMEOUT, pkey_index, grh and gid("mlx5_1").exploded)
    record = lab.rdmadiag(f"snap take mlx5_0 {near.qpn}")
    seen = ping(f"-c 1 -W 10 --like {record['id']}")
    holds(seen, received=1, largest_ok=1024)
    holds(seen["like"], works=True)
    return seen


@case
def ping_in_a_partition():
    # Its index differs between the ports, and only the server is a full member of the default one.
    configure(
        f"pkeys mlx5_0 {ONLY_OURS:x} {LIMITED:x} {STORAGE:x}", f"pkeys mlx5_1 ffff {STORAGE:x}"
    )
    holds(ping("-d mlx5_0 -c 1 -W 1 2", 1), outcome="silence", pkey=ONLY_OURS)
    holds(ping(f"{FROM_0} --pkey 0x0005 2"), name=NAME, pkey=STORAGE)
    holds(ping(f"{FROM_0} --pkey 0xffff 2"), name=NAME, pkey=LIMITED)
    holds(ping(f"{FROM_0} --pkey {STORAGE:#x} --sweep-size 2"), largest_ok=4096)
    assert "not in the partition 0x8009" in lab.run(f"rdmadiag ping {FROM_0} --pkey 0x8009 2", 1)

    administrator = Server(0x03, 2, at=("mlx5_1", 1))
    target = gid("mlx5_1").exploded
    _, query, seen = ping_by_path_record(administrator, f"--sweep-size {target}", STORAGE)
    equal(query[50:52], bytes(2))
    holds(seen, name=NAME, pkey=STORAGE, largest_ok=4096)
    _, query, seen = ping_by_path_record(administrator, f"--pkey 5 {target}", STORAGE)
    equal(query[50:52], STORAGE.to_bytes(2))
    holds(seen, name=NAME, pkey=STORAGE)

    holds(ping_like_a_qp(2, grh=False), pkey=STORAGE)


@case
def ping_on_ports_that_require_a_grh():
    tables = [f"pkeys {card} ffff {STORAGE:x}" for card in model.CARDS]
    configure("grh mlx5_0 on", "grh mlx5_1 on", *tables)
    administrator = Server(0x03, 2, at=("mlx5_1", 1))
    for target in ("2", gid("mlx5_1").exploded):
        for pkey in (0xFFFF, STORAGE):
            header, _, seen = ping_by_path_record(administrator, f"--sweep-size {target}", pkey)
            assert header[32], "the query had no GRH"
            holds(seen, name=NAME, pkey=pkey, largest_ok=4096)
    holds(ping_like_a_qp(1, grh=True), pkey=STORAGE)
