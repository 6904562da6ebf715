#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fuzz the tool's parsers, with an "ok" or "not ok" line for each. Runs in the Debian root.
#
# usage: fuzz.sh [--runs N] [--seed N] [TARGET...]
#        fuzz.sh --replay TARGET FILE

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

WORK=$OUT/fuzz
FUZZER=$OUT/cargo/release/fuzz
CAPS=(-rss_limit_mb=512 -malloc_limit_mb=128 -timeout=10 -close_fd_mask=3)
# Each target, how many inputs it gets, and their greatest length.
TARGETS="ring 15000 8192
snapshots 10000 16384
journal 10000 16384
bundle 8000 32768
archive 30000 8192
replies 100000 296
counters 30000 4096
http 200000 9000
hosts 50000 1024
mask 100000 512
log 15000 4096"

# The wrapper instruments the tool's library and the fuzzer. Their dependencies are not built again.
# shellcheck disable=SC2317 # It is called by name.
build() {
	CXX=clang++ RUSTC_WORKSPACE_WRAPPER=$TOP/tools/fuzz/rustc.sh \
		cargo build --manifest-path "$TOP/tools/Cargo.toml" --locked --release \
		--bin fuzz --features fuzz,libfuzzer-sys/link_libfuzzer
}

# fuzz TARGET RUNS LENGTH
fuzz() {
	local corpus=$WORK/$1 log=$WORK/$1.log start=$SECONDS

	rm -rf "$corpus"
	mkdir -p "$corpus"
	if FUZZ_TARGET=$1 FUZZ_SEEDS=$corpus "$FUZZER" "${CAPS[@]}" -runs="$2" -seed="$seed" \
		-max_len="$3" -reload=0 -print_funcs=0 -artifact_prefix="$WORK/$1-" "$corpus" >"$log" 2>&1; then
		echo "ok - $1: $2 inputs in $((SECONDS - start)) s," \
			"$(sed -nE 's/.*DONE +cov: ([0-9]+).*rss: ([0-9]+).*/\1 edges, \2 MiB/p' "$log")"
	else
		grep -vE '^(#|INFO:|NOTE:|WARNING: Failed to find)' "$log" | tail -n 20 | cut -c1-300 >&2
		echo "not ok - $1"
		failed=1
	fi
}

runs='' seed=1 replay='' failed=0
while [[ ${1-} = --* ]]; do
	case $1 in
	--runs) runs=${2-} ;;
	--seed) seed=${2-} ;;
	--replay) replay=${2-} ;;
	*) die "$1 is not one of: --runs, --seed, --replay" ;;
	esac
	[[ $1 = --replay || ${2-} =~ ^[1-9][0-9]{0,8}$ ]] || die "$1 takes a number from 1 to 999999999"
	shift 2 || die "--replay takes a target and a file"
done
mapfile -t names < <(cut -d' ' -f1 <<<"$TARGETS")
[ -z "$replay" ] || [ -f "${1-}" ] || die "--replay takes a target and a file"
[ -z "$replay" ] && wanted=("$@") || wanted=("$replay")
for name in "${wanted[@]}"; do
	[[ " ${names[*]} " = *" $name "* ]] || die "$name is not one of: ${names[*]}"
done

lock "$WORK/lock"
progress "Building the fuzzer" "$WORK/build.log" build
[ -z "$replay" ] || FUZZ_TARGET=$replay exec "$FUZZER" "${CAPS[@]}" "$1"
while read -r name usual length; do
	[[ $# != 0 && " $* " != *" $name "* ]] || fuzz "$name" "${runs:-$usual}" "$length"
done <<<"$TARGETS"
exit "$failed"
