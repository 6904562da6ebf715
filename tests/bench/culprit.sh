#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Count how often rdmadiag explain names the true culprit. Runs in the Debian root.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

PYTHONPATH=$TOP/tests exec python3 "$TOP/tests/bench/culprit.py" "$OUT/cargo/release/rdmadiag" "$@"
