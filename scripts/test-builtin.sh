#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the debug kernel with our modules built in, and run the KUnit tests and the
# selftests on it. Runs in the Debian root.
#
# usage: test-builtin.sh [FILE[:CASE]]...

export LAB_KERNEL=builtin
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

"$TOP/scripts/build.sh" basics
exec "$TOP/scripts/vm.sh" "$TOP/tests/run.sh" "$@"
