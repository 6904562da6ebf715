#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run scale.py in the lab. Instructions are counted on one CPU, so the memory that each
# further CPU takes comes from a guest of its own.

# shellcheck source=tests/bench/lib.sh
. "$(dirname "$0")/lib.sh"

on_mlx5 idle
wide=$(LAB_CPUS=8 "$TOP/scripts/lab/vm.sh" "$TOP/tests/bench/scale.py" memory) || die "$wide"
LAB_ICOUNT=1 LAB_CPUS=1 exec "$TOP/scripts/lab/vm.sh" "$TOP/tests/bench/scale.py" all "$wide" "$mlx5"
