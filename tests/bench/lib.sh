# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What overhead.sh and scale.sh share.

# shellcheck source=scripts/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib.sh"

gcc -O2 -Wall -Werror -o "$LAB/tests/scale_qps" "$TOP/tests/bench/scale_qps.c" -libverbs
export LAB_TIMEOUT=${LAB_TIMEOUT:-1800}

# on_mlx5 PART: show the table of mlx5_cost.py, and leave its JSON in $mlx5.
on_mlx5() {
	mlx5=$(LAB_NIC=mlx5 LAB_ICOUNT=1 LAB_CPUS=1 "$TOP/scripts/lab/vm.sh" \
		"$TOP/tests/bench/mlx5_cost.py" "$1") || die "$mlx5"
	head -n -1 <<<"$mlx5"
	mlx5=$(tail -n 1 <<<"$mlx5")
}
