# SPDX-License-Identifier: GPL-2.0
"""Programs whose two ends meet over TCP."""

from lib import lab
from lib.ktap import wait_for

TCP_LISTEN = "0A"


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
