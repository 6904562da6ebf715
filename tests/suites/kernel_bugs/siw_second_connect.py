#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Makes siw leak an endpoint, with none of our modules loaded.

A send that fails closes the connection, but the QP stays in RTS and keeps its endpoint.
siw_connect() overwrites that reference. kmemleak can miss the leak, so this counts siw's messages.
"""

from lib import ktap, lab


@ktap.cases({"bad-lkey": (), "reconnect": ()})
def endpoints_are_freed(fault):
    log = ktap.KernelLog()
    with lab.siw():
        lab.write("/proc/dynamic_debug/control", 'module siw format " endpoint" +p')
        lab.fault(f"--siw {lab.SIW_ADDRESS} --realtime {fault}")
    messages = log.read()
    assert 0 < messages.count("new endpoint") == messages.count("free endpoint"), messages


ktap.main()
