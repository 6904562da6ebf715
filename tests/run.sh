#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run the selftests and report in KTAP. Needs root, and a kernel that you can lose.
#
# usage: run.sh [FILE[:CASE]]...

set -u
cd "$(dirname "$0")" || exit
# shellcheck source=tests/lib/ktap.sh
. lib/ktap.sh

tests=("$@")
[ $# != 0 ] || mapfile -t tests < <(default_tests)
report run_test "${tests[@]}"
