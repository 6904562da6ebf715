# SPDX-License-Identifier: GPL-2.0
"""Where the software drivers behave differently in the supported series."""

import os

_LATER = not os.uname().release.startswith("7.2.")

# rxe fails all its QPs when their interface goes down or away.
RXE_FAILS_WITH_LINK = _LATER
# An rxe device can go while a process has it open. Otherwise that waits for the process.
RXE_DISASSOCIATES = _LATER
# siw refuses to read a region that has no remote read access.
SIW_CHECKS_READS = _LATER
