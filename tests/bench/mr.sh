#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the program that mr.py runs, and run that in the lab.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

gcc -O2 -Wall -Werror -o "$LAB/tests/memory_regions" "$TOP/tests/bench/memory_regions.c" -libverbs
LAB_ICOUNT=1 LAB_CPUS=1 exec "$TOP/scripts/lab/vm.sh" "$TOP/tests/bench/mr.py"
