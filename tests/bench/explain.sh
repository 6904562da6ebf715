#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Time rdmadiag explain on up to 4,000 bundles, beside gunzip. Runs in the Debian root.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

PYTHONPATH=$TOP/tests exec python3 "$TOP/tests/bench/explain.py" "$OUT/cargo/release/rdmadiag" \
	"$TOP/tools/tests/samples/bundle-v1"
