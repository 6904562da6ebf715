#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Hold the build to what each release offered, as far as that needs no guest; the selftest
# "promises" does the rest. Runs in the Debian root, after build/lab.sh.
#
# usage: promises.sh [--record NAME]
#
# With --record, write down what this build offers, as tests/fixtures/releases/NAME.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

export PYTHONPATH=$TOP/tests
build=("$TOP" "$OUT/cargo/release/rdmadiag" "$STOCK_MODULES/Module.symvers")

if [ "${1-}" = --record ]; then
	releases=$TOP/tests/fixtures/releases
	"$TOP/scripts/lab/vm.sh" "$releases/record.py" "${2:?name the release}"
	"$TOP/tests/suites/pair.sh"
	cp "$OUT"/pair/{alpha,bravo}.tar.gz "$releases/$2/stored/"
	"$releases/record.py" "$2" "${build[@]}"
fi
exec python3 "$TOP/tests/suites/promises/check.py" "${build[@]}"
