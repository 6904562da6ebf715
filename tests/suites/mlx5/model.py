# SPDX-License-Identifier: GPL-2.0
"""Controlling the model, and starting programs on its two cards."""

import collections

from lib import lab
from lib.ktap import defer, wait_for

CARDS = {"mlx5_0": 1, "mlx5_1": 2}
TCP_LISTEN = "0A"


def control(command):
    return lab.run(f"lab-mlx5 {command}")


def inject(fault, cure):
    """Give the model a command, and another when the case ends."""
    defer(control, cure)
    control(fault)


def commands(card):
    """Return how many commands of each name a card's firmware has got."""
    return collections.Counter(lab.fields(control(f"commands {card}")))


def _listening():
    lines = (lab.read("/proc/net/tcp") + lab.read("/proc/net/tcp6")).splitlines()
    return any(line.split()[3] == TCP_LISTEN for line in lines)


def serve(command, **options):
    """Start a server, and wait until it listens for its client."""
    server = lab.start(command, **options)
    wait_for(lambda: _listening() or server.poll() is not None, 90)
    assert server.returncode is None, server.communicate()
    return server


def exchange(server_command, client_command, **options):
    """Run a server and its client, which must both succeed, and return what each printed."""
    server = serve(server_command, **options)
    client_output = lab.run(client_command, **options)
    output, errors = server.communicate()
    assert server.returncode == 0, output + errors
    return output, client_output
