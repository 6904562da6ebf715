#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The ring on the host, the analyser, and the ring in the kernel, each beside its baselines.
# The last line is the JSON of all three. Runs in the Debian root, after build/lab.sh.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

results=$(mktemp)
trap 'rm -f "$results"' EXIT

# part COMMAND...: show all but its last line, which is kept.
part() {
	local output

	output=$("$@") || die "$* failed: $output"
	head -n -1 <<<"$output"
	tail -n 1 <<<"$output" >>"$results"
}

part cargo run --quiet --release --locked --manifest-path "$TOP/rust/ring/Cargo.toml" --example scaling
part "$TOP/tests/bench/analyser.sh"
part env LAB_ICOUNT=1 LAB_CPUS=1 "$TOP/scripts/lab/vm.sh" "$TOP/tests/bench/ring.py"
python3 -c 'import json, sys
host, analyser, kernel = map(json.loads, sys.stdin)
print(json.dumps({"benchmark": "ring", **kernel, "host": host, "analyser": analyser}))' <"$results"
