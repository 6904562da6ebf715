#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run overhead.py in the lab, after a guest with the model of a ConnectX.

# shellcheck source=tests/bench/lib.sh
. "$(dirname "$0")/lib.sh"

on_mlx5 busy
LAB_ICOUNT=1 LAB_CPUS=1 exec "$TOP/scripts/lab/vm.sh" "$TOP/tests/bench/overhead.py" "$mlx5"
