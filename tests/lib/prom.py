# SPDX-License-Identifier: GPL-2.0
"""Reading Prometheus's text format, from servers on loopback."""

import http.client
import json


def get(port, path="/metrics"):
    """Return a page, or nothing while the server is not ready."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else ""
    except ConnectionRefusedError:
        return ""
    finally:
        connection.close()


def api(port, path):
    """Return the data of a call of Prometheus's API."""
    return json.loads(get(port, f"/api/v1/{path}") or "{}").get("data", {})


def series(text):
    """Return our series and their values, without the prefix and the labels' quotes."""
    lines = [line for line in text.splitlines() if line.startswith("rdmadiag_")]
    pairs = [line.removeprefix("rdmadiag_").replace('"', "").rsplit(" ", 1) for line in lines]
    return {name: float(value) for name, value in pairs}
