#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Time rdmadiag explain on a hundred bundles, beside gunzip. Runs in the Debian root.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

exec python3 "$TOP/tests/bench/explain.py" "$OUT/cargo/release/rdmadiag" \
	"$TOP/tools/tests/samples/bundle-v1"
