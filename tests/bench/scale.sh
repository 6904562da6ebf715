#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run scale.py in the lab. Instructions are counted on one CPU, so the memory that each
# further CPU takes comes from a guest of its own.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

gcc -O2 -Wall -Werror -o "$OUT/tests/scale_qps" "$TOP/tests/bench/scale_qps.c" -libverbs
export LAB_TIMEOUT=${LAB_TIMEOUT:-1800}
wide=$(LAB_CPUS=8 "$TOP/scripts/lab/vm.sh" "$TOP/tests/bench/scale.py" memory) || die "$wide"
LAB_ICOUNT=1 LAB_CPUS=1 exec "$TOP/scripts/lab/vm.sh" "$TOP/tests/bench/scale.py" all "$wide"
