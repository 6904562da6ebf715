#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Hold the verdicts of rdmadiag explain against clusters that are made up, and use its page in a
# browser. Runs in the Debian root, after build/lab.sh. Pictures of the page are left in the build
# folder, under page/.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

export PYTHONPATH=$TOP/tests
tool=$OUT/cargo/release/rdmadiag samples=$TOP/tools/tests/samples failed=0
python3 "$TOP/tests/suites/culprit/verdicts.py" "$tool" "$samples" || failed=1

"$TOP/scripts/setup/chromium.sh"
mkdir -p "$OUT/page"
python3 "$TOP/tests/suites/culprit/page.py" "$tool" "$samples" "$CACHE/chromium" "$OUT/page" || failed=1
exit "$failed"
