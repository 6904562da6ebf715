#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the debug kernel with our modules built in, and run the KUnit tests and the
# selftests on it. Runs in the Debian root.
#
# usage: builtin.sh [FILE[:CASE]]...

export LAB_KERNEL=builtin
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

"$TOP/scripts/build/lab.sh" basics
exec "$TOP/scripts/lab/selftest.sh" "$@"
