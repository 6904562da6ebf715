# SPDX-License-Identifier: GPL-2.0
"""The programs of rdma-core and perftest, and our ping, from mlx5_0 to mlx5_1."""

import re

import model
from lib import jobs, lab, pingd
from lib.ktap import case, cases, equal

ITERATIONS = 50


@case
def both_ports_are_active():
    for card, lid in model.CARDS.items():
        shown = dict(re.findall(r"(\w+):\s+(\S+)", lab.run(f"ibv_devinfo -d {card}")))
        keys = ("vendor_part_id", "state", "port_lid", "link_layer", "active_mtu")
        equal([shown[key] for key in keys], ["4123", "PORT_ACTIVE", str(lid), "InfiniBand", "4096"])


PINGPONGS = {
    "rc": ("ibv_rc_pingpong -s 20000",),
    "rc-events": ("ibv_rc_pingpong -e",),
    "rc-new-post": ("ibv_rc_pingpong -e -N",),
    "ud": ("ibv_ud_pingpong -s 2048",),
    "ud-grh-events": ("ibv_ud_pingpong -g 0 -e",),
    "uc": ("ibv_uc_pingpong -e",),
    "srq": ("ibv_srq_pingpong -q 4 -e",),
}


@cases(PINGPONGS)
def pingpong(_, program):
    # With -c the server checks the data, but only complains.
    command = f"{program} -c -n {ITERATIONS}"
    for output in jobs.exchange(f"{command} -d mlx5_1", f"{command} -d mlx5_0 127.0.0.1"):
        assert f"{ITERATIONS} iters in" in output and "invalid data" not in output, output
        assert "LID 0x0001" in output and "LID 0x0002" in output, output


PERFTESTS = {
    "write_bw": ("", 65536),
    "read_bw": ("", 65536),
    "send_bw": ("", 65536),
    "atomic_bw": ("", 8),
    "write_lat": ("", 2),
    "read_lat": ("", 2),
    "send_lat": ("", 2),
    "send_bw-ud": ("-c UD -s 4096", 4096),
    "send_bw-srq": ("--use-srq", 65536),
    "write_bw-dc": ("-c DC", 65536),
}


@cases(PERFTESTS)
def perftest(name, options, size):
    command = f"ib_{name.split('-')[0]} -F -n {ITERATIONS} {options}"
    _, output = jobs.exchange(f"{command} -d mlx5_1", f"{command} -d mlx5_0 127.0.0.1")
    assert re.search(rf"^ {size} +{ITERATIONS} ", output, re.MULTILINE), output


@case
def ibping_reaches_ib_pingd():
    assert " 0 received" in lab.run("ibping -C mlx5_0 -f -c 1 2")
    with pingd.serving():
        for card, lid in (("mlx5_0", 2), ("mlx5_1", 1)):
            output = lab.run(f"ibping -C {card} -c 2 {lid}")
            equal(output.count(f"Pong from {pingd.NAME}"), 2)
