#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the user-space responder out here, where that is quick, and run ping.py in the lab.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

gcc -O2 -Wall -Werror -o "$LAB/tests/ping_responder" "$TOP/tests/bench/ping_responder.c"
LAB_ICOUNT=1 LAB_CPUS=1 exec "$TOP/scripts/lab/vm.sh" "$TOP/tests/bench/ping.py"
