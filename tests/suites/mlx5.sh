#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Check the model of a ConnectX, and the mlx5 back end on it, under the real driver.
# Runs in the Debian root, after build/lab.sh.
#
# usage: mlx5.sh [CASE]...

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

export LAB_NIC=mlx5 LAB_RESUMABLE=1 LAB_TIMEOUT=${LAB_TIMEOUT:-2400}
rdma_core=$OUT/mlx5-rdma-core
failed=0

[ $# != 0 ] || verdict "mlx5: the model's own tests" "$OUT/mlx5-tests.log" \
	cargo test --manifest-path "$TOP/tests/fixtures/mlx5/Cargo.toml" --locked --release

rm -rf "$rdma_core"
mkdir -p "$rdma_core"
cp -r /usr/share/doc/rdma-core/tests "$rdma_core/"
gunzip -r "$rdma_core"
# It imports every test, and both that and compiling are slow under emulation.
rm "$rdma_core/tests/__init__.py"
python3 -m compileall -qq "$rdma_core"

"$TOP/scripts/lab/vm.sh" "$TOP/tests/suites/mlx5/guest.py" "$rdma_core" "$@" || failed=1
exit "$failed"
