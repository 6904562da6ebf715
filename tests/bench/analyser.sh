#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Time `rdmadiag prf analyze` beside Perl on a million lines. The last line is JSON.
# It fails if their results differ. Runs in the Debian root, after build/lab.sh.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

LINES_OF_LOG=1000000
ROUNDS=5

here=$TOP/tests/bench
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# measure NAME COMMAND...: keep its output, and note its user and system time.
measure() {
	local name=$1 TIMEFORMAT='%3U %3S'
	shift

	{ time "$@" "$work/log" >"$work/$name.json" 2>&3; } 3>&2 2>>"$work/$name.times"
}

say "Analysing $LINES_OF_LOG lines, $ROUNDS times each"
perl "$here/analyser.log.pl" "$LINES_OF_LOG" >"$work/log"
for _ in $(seq "$ROUNDS"); do
	measure ours "$OUT/cargo/release/rdmadiag" prf analyze --json
	measure perl perl "$here/analyser.baseline.pl" all
	measure perl_three perl "$here/analyser.baseline.pl" three
done

python3 - "$work" "$LINES_OF_LOG" <<'PYTHON'
import json, pathlib, sys

work, lines = pathlib.Path(sys.argv[1]), int(sys.argv[2])
names = ("ours", "perl", "perl_three")
ours, perl, perl_three = (json.loads((work / f"{name}.json").read_text()) for name in names)


def figures(stats):
    return [stats[key] for key in ("count", "median_us", "mean_us", "p99_us", "max_us")]


def best(name):
    runs = (work / f"{name}.times").read_text().splitlines()
    return round(min(sum(map(float, run.split())) for run in runs), 3)


three = {key: figures(ours[key]) for key in ("send_to_posted", "send_interval", "post_interval")}
rest = {f"{row['name']} {row['queue']}": figures(row) for row in ours["latency"]}
if (ours["events"], three, three | rest) != (lines, perl_three, perl):
    sys.exit(f"error: the results differ:\n{three | rest}\n{perl}\n{perl_three}")

result = {"lines": lines, "equal_measures": len(perl)} | {f"{name}_s": best(name) for name in names}
result["speedup"] = round(result["perl_s"] / result["ours_s"], 1)
result["speedup_three"] = round(result["perl_three_s"] / result["ours_s"], 1)
print(json.dumps(result))
PYTHON
